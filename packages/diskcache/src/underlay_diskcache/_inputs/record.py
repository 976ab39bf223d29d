"""A record: the inputs of one call, each with the state in which the call found it."""

import json
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from threading import get_ident
from typing import Any, Self

from xxhash import xxh3_128_digest

from .._tiers.store import Store
from . import events as kinds
from . import files
from .anchors import AS_GIVEN, HOME, WORKING, Anchors, Places, locate, places, to_check
from .code import code_state, source_state
from .environment import EVERY, UNSET, variable
from .events import FILES, PATHS, Input
from .files import FOLDER, MISSING, Hasher, Stamp, names_in, stamp_of
from .hooks import native_library
from .log import MUTED, OWNER, Muted, note, note_caller, process

_VERSION = b"\x01"


class Record:
    """It is false if the call had no inputs. It can be pickled, and `bytes` gives it as stored."""

    def __init__(
        self,
        inputs: Iterable[Input] = (),
        anchors: Anchors = (),
        is_native: bool = True,
        refusal: str | None = None,
    ) -> None:
        self.inputs = tuple(sorted(inputs))
        self.anchors = anchors if any(map(_is_movable, self.inputs)) else ()
        self.is_native = is_native
        """Whether the native library was there to see compiled readers."""
        self.refusal = refusal
        """Why the call's result must not be stored, as a clause for the warning."""
        self.id = xxh3_128_digest(bytes(self))
        self._stamps: dict[str, Stamp] | None = None  # With which files were last found right.
        # What tells whether they still have those stamps, and the other inputs.
        self._known: tuple[Callable[[], bool], Sequence[Input]] = (bool, self.inputs)
        # Where the anchors last were, and the places of the inputs that may have moved with them.
        self._then = tuple(folder for _, folder in self.anchors)
        self._moves: tuple[Any, dict[Input, Places]] = (self._then, {})

    def __bool__(self) -> bool:
        return bool(self.inputs)

    def __bytes__(self) -> bytes:
        return _VERSION + json.dumps([self.inputs, self.anchors, self.is_native]).encode()

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self.inputs, self.anchors, self.is_native, self.refusal)

    @classmethod
    def parse(cls, stored: bytes) -> Self | None:
        """Return a stored record, or `None` if it is damaged or of another version."""
        try:
            inputs, anchors, is_native = json.loads(stored[1:])
            texts = (type(text) is str for each in inputs + anchors for text in each)
            if stored[:1] == _VERSION and all(texts):
                return cls([Input(*each) for each in inputs], tuple(map(tuple, anchors)), is_native)
        except (ValueError, TypeError, RecursionError):
            pass
        return None

    def holds(self, store: Store | None) -> bool:
        """Tell whether every input is as the call found it."""
        if (process.logs or process.parent) and OWNER.get() is not MUTED:
            note_caller(get_ident())
            with Muted():
                return self.holds(store)
        if self._stamps is None:
            self._recall(store)
        is_unchanged, others = self._known
        if (self.anchors and self._moved()) or not is_unchanged():
            others = self.inputs
        return not (others and self._examine(others, store, first_only=True))

    def changes(self, store: Store | None) -> list[str]:
        """Say which inputs are not as the call found them."""
        with Muted():
            if self._stamps is None:
                self._recall(store)
            return list(dict.fromkeys(self._examine(self.inputs, store, first_only=False)))

    def describe(self) -> list[str]:
        """Name the inputs."""
        return list(dict.fromkeys(map(_label, self.inputs)))

    def pass_up(self) -> None:
        """Add the inputs to those of the memoized call that is running here, if there is one."""
        if (process.logs or process.parent) and OWNER.get() not in (None, MUTED):
            with Muted():
                events = list(self._events())
            for event in events:
                note(*event)

    def learn(self, stamps: dict[str, Stamp], hasher: Hasher) -> None:
        """Note the stamps with which files are as recorded, for later hits on this machine."""
        stamps = {**(self._stamps or {}), **stamps}
        states: dict[str, str] = {}
        for kind, name, state, _ in self.inputs:
            if kind in FILES and states.setdefault(name, state) != state:
                stamps.pop(name, None)  # It was seen in two states, and cannot be in both.
        self._trust(stamps)
        if stamps and len(self.inputs) > 1:
            hasher.remember(stamps, "stamps", self.id)

    def _recall(self, store: Store | None) -> None:
        recalled = Hasher(store).recall("stamps", self.id) if len(self.inputs) > 1 else None
        self._trust(recalled if isinstance(recalled, dict) else {})

    def _trust(self, stamps: dict[str, Stamp]) -> None:
        names = (name for kind, name, _, _ in self.inputs if kind in FILES)
        known = {name: stamps[name] for name in names if name in stamps}
        others = [each for each in self.inputs if each.kind not in FILES or each.name not in known]
        self._stamps, self._known = stamps, (_test_of(known), others)

    def _moved(self) -> dict[Input, Places]:
        moves = self._moves
        if (now := tuple([locate(name) for name, _ in self.anchors])) != moves[0]:
            movable = filter(_is_movable, self.inputs) if now != self._then else ()
            moves = self._moves = (now, {i: places(i.name, self.anchors, now) for i in movable})
        return moves[1]

    def _located(self, inputs: Iterable[Input]) -> Iterator[tuple[Input, str]]:
        """Yield each input with each of the names under which it counts today."""
        moved = self._moved() if self.anchors else {}
        for each in inputs:
            names = to_check(moved[each]) if each in moved else [each.name]
            if each.kind == "output" and each.name not in names:  # The result may name it.
                names.append(each.name)
            for name in names:
                yield each, name

    def _examine(self, inputs: Iterable[Input], store: Store | None, first_only: bool) -> list[str]:
        hasher = Hasher(store)
        changes: list[str] = []
        learnt: dict[str, Stamp] = {}
        for each, name in self._located(inputs):
            if each.kind in FILES:
                state = self._file_state(each, name, hasher, learnt)
            else:
                state = _state(each.kind, name, each.detail)
            if state != each.state:
                changes.append(_change(each, name, state))
                if first_only:
                    break
        if learnt and not changes:
            self.learn(learnt, hasher)
        hasher.save()
        return changes

    def _file_state(self, each: Input, path: str, hasher: Hasher, learnt: dict[str, Stamp]) -> str:
        if not (stamp := stamp_of(path)):
            return MISSING
        if self._stamps and stamp == self._stamps.get(path):
            return each.state
        settled = files.is_settled(stamp)
        hashed = not each.state.startswith(files.BY_STAMP) and each.state not in (MISSING, FOLDER)
        state = hasher.state(os.path.abspath(path), stamp, hashed)
        if settled and state == each.state != FOLDER:
            learnt[path] = stamp
        return state

    def _events(self) -> Iterator[tuple[Any, ...]]:
        if WORKING in dict(self.anchors):
            yield kinds.LOOK, os.curdir, stamp_of(os.curdir)  # As asking where it is does.
        for (kind, _, state, detail), name in self._located(self.inputs):
            if kind in FILES:
                yield FILES[kind], name, stamp_of(name)
            elif kind == "folder":
                yield kinds.LIST, name, None, (detail, names_in(name, detail), True)
            else:
                yield kinds.FOUND, "", None, (kind, name, state, detail)


def _state(kind: str, name: str, detail: str) -> str:
    if kind == "time":
        return str(stamp[files.MODIFIED]) if (stamp := stamp_of(name)) else MISSING
    if kind == "folder":
        return files.listing_state(names_in(name, detail))
    if kind == "anchor":
        return files.text_state(locate(name) or "")
    if kind == "variable":
        return variable(name, detail).state
    if kind in ("function", "global"):
        return code_state(name, detail)
    return files.link_state(name) if kind == "link" else source_state(name)


def _test_of(stamps: dict[str, Stamp]) -> Callable[[], bool]:
    """Return the quickest way to tell whether files still have these stamps."""
    if not (native := native_library()):
        return lambda: list(map(stamp_of, stamps)) == list(stamps.values())
    packed = (
        struct.pack("=6Q", *(each % 2**64 for each in stamp)) + os.fsencode(name) + b"\0"
        for name, stamp in stamps.items()
    )
    return partial(native.unchanged, b"".join(packed))


def _is_movable(each: Input) -> bool:
    return each.kind in PATHS and each.detail != AS_GIVEN and os.path.isabs(each.name)


def _label(each: Input, path: str | None = None) -> str:
    kind, name = each.kind, path or each.name
    if kind == "variable":
        return "the environment" if name == EVERY else f"environment variable `{name}`"
    if kind == "anchor":
        name = name.partition(" ")[0]
        place = {WORKING: "working", HOME: "home"}.get(name, f"`{name}` module's")
        return f"the {place} folder (which the result names)"
    if kind in ("function", "global"):
        return f"{kind} `{name.replace(':', '.').removeprefix('__main__.')}`"
    if kind == "folder" and each.detail:
        return f"folder `{name}` ({', '.join(each.detail.split(chr(0)))})"
    noun = "folder" if each.state == FOLDER else "file" if kind in FILES else kind
    noun = {"time": "the time of", "source": "the code in"}.get(noun, noun)
    if each.state == MISSING and path is None:
        return f"missing {noun} `{name}`"
    return f"{'written ' * (kind == 'output')}{noun} `{name}`"


def _change(each: Input, path: str, state: str) -> str:
    verbs = {MISSING: ("has appeared", "is gone"), UNSET: ("is now set", "is no longer set")}
    verb = verbs[each.state][0] if each.state in verbs else verbs.get(state, ("", "changed"))[1]
    return f"{_label(each, path)} {verb}"


NO_INPUTS = Record()
