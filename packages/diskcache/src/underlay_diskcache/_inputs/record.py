"""A record: the inputs of one call, each with the state in which the call found it."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from threading import get_ident
from typing import Any, Self

from xxhash import xxh3_128_digest

from .._tiers.store import Store
from . import events as kinds
from .anchors import HOME, WORKING, Anchors, Odds, locate, places, to_check
from .code import code_state, source_state
from .environment import EVERY, UNSET, variable_state
from .events import Input, Stamp, pack_stamps, stamp_of
from .files import (
    BY_STAMP,
    FOLDER,
    MISSING,
    Hasher,
    is_settled,
    link_state,
    listing_state,
    names_in,
    text_state,
)
from .hooks import native_library
from .log import MUTED, OWNER, Muted, note, process

_VERSION = b"\x01"
_FILES = {"file": kinds.READ, "stat": kinds.LOOK, "output": kinds.WRITE}
PATHS = {*_FILES, "time", "folder", "link", "source"}
AS_GIVEN = "as given"  # The detail of a file whose absolute path is in the call's key.

Moves = dict[Input, dict[str, Odds]]  # The places of each input that may be elsewhere today.
_NO_MOVES: Moves = {}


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
        self._folders = tuple(folder for _, folder in self.anchors)
        self._stamps: dict[str, Stamp] | None = None  # With which files were last found right.
        # What tells whether they still have those stamps, and the other inputs.
        self._known: tuple[Callable[[], bool], Sequence[Input]] = (bool, self.inputs)
        self._moves: tuple[Any, Moves] = (self._folders, {})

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
            process.strays.note_caller(get_ident())
            with Muted():
                return self.holds(store)
        if self._stamps is None:
            self._recall(Hasher(store))
        moves = self._places() if self.anchors else _NO_MOVES
        is_unchanged, others = self._known
        if moves or not is_unchanged():
            others = self.inputs
        return not (others and self._examine(others, moves, Hasher(store), first_only=True))

    def _recall(self, hasher: Hasher) -> None:
        recalled = hasher.recall("stamps", self.id) if len(self.inputs) > 1 else None
        self._trust(recalled if isinstance(recalled, dict) else {})

    def changes(self, store: Store | None, hasher: Hasher | None = None) -> list[str]:
        """Say which inputs are not as the call found them."""
        hasher = hasher or Hasher(store)
        with Muted():
            if self._stamps is None:
                self._recall(hasher)
            found = self._examine(self.inputs, self._places(), hasher, first_only=False)
        return list(dict.fromkeys(found))

    def _places(self) -> Moves:
        moves = self._moves
        if self.anchors and (now := tuple([locate(name) for name, _ in self.anchors])) != moves[0]:
            movable = filter(_is_movable, self.inputs) if now != self._folders else ()
            moves = self._moves = (now, {i: places(i.name, self.anchors, now) for i in movable})
        return moves[1]

    def _examine(
        self,
        inputs: Sequence[Input],
        moves: Moves,
        hasher: Hasher,
        first_only: bool,
    ) -> list[str]:
        changes: list[str] = []
        learnt: dict[str, Stamp] = {}
        for each in inputs:
            paths = to_check(moves[each]) if each in moves else [each.name]
            if each.kind == "output" and each.name not in paths:  # The result may name it.
                paths.append(each.name)
            for path in paths:
                state = self._state(each, path, hasher, learnt)
                if state != each.state:
                    changes.append(_change(each, path, state))
            if changes and first_only:
                break
        if learnt and not changes:
            self.learn(learnt, hasher)
        hasher.save()
        return changes

    def learn(self, stamps: dict[str, Stamp], hasher: Hasher) -> None:
        """Note the stamps with which files are as recorded, for later hits on this machine."""
        stamps = {**(self._stamps or {}), **stamps}
        states: dict[str, str] = {}
        for kind, name, state, _ in self.inputs:
            if kind in _FILES and states.setdefault(name, state) != state:
                stamps.pop(name, None)  # It was seen in two states, and cannot be in both.
        self._trust(stamps)
        if stamps and len(self.inputs) > 1:
            hasher.remember(stamps, "stamps", self.id)

    def _trust(self, stamps: dict[str, Stamp]) -> None:
        files = {
            name: stamps[name]
            for kind, name, *_ in self.inputs
            if kind in _FILES and name in stamps
        }
        others = [each for each in self.inputs if each.kind not in _FILES or each.name not in files]
        if native := native_library():
            is_unchanged = partial(native.unchanged, pack_stamps(files))
        else:
            is_unchanged = partial(_unchanged, files)
        self._stamps, self._known = stamps, (is_unchanged, others)

    def _state(self, each: Input, path: str, hasher: Hasher, learnt: dict[str, Stamp]) -> str:
        kind = each.kind
        if kind in _FILES:
            stamp = stamp_of(path)
            if stamp and self._stamps and stamp == self._stamps.get(path):
                return each.state
            settled = stamp and is_settled(stamp)
            hashed = not each.state.startswith(BY_STAMP) and each.state not in (MISSING, FOLDER)
            state = hasher.state(os.path.abspath(path) if stamp else path, stamp, hashed)
            if stamp and settled and state == each.state != FOLDER:
                learnt[path] = stamp
            return state
        if kind == "time":
            return str(stamp[4]) if (stamp := stamp_of(path)) else MISSING
        if kind == "folder":
            return listing_state(names_in(path, each.detail))
        if kind == "anchor":
            return text_state(locate(path) or "")
        if kind == "variable":
            return variable_state(path, each.detail)
        if kind in ("function", "global"):
            return code_state(path, each.detail)
        return link_state(path) if kind == "link" else source_state(path)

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

    def _events(self) -> Iterator[tuple[Any, ...]]:
        moves = self._places()
        if WORKING in dict(self.anchors):
            yield kinds.LOOK, os.curdir, stamp_of(os.curdir)  # As asking where it is does.
        for each in self.inputs:
            for path in to_check(moves[each]) if each in moves else [each.name]:
                if each.kind in _FILES:
                    yield _FILES[each.kind], path, stamp_of(path)
                elif each.kind == "folder":
                    yield kinds.LIST, path, None, (each.detail, names_in(path, each.detail), True)
                else:
                    yield kinds.FOUND, "", None, (each.kind, path, each.state, each.detail)


def _unchanged(files: dict[str, Stamp]) -> bool:
    return list(map(stamp_of, files)) == list(files.values())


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
    noun = "folder" if each.state == FOLDER else "file" if kind in _FILES else kind
    noun = {"time": "the time of", "source": "the code in"}.get(noun, noun)
    if each.state == MISSING and path is None:
        return f"missing {noun} `{name}`"
    return f"{'written ' * (kind == 'output')}{noun} `{name}`"


def _change(each: Input, path: str, state: str) -> str:
    verbs = {MISSING: ("has appeared", "is gone"), UNSET: ("is now set", "is no longer set")}
    verb = verbs[each.state][0] if each.state in verbs else verbs.get(state, ("", "changed"))[1]
    return f"{_label(each, path)} {verb}"


NO_INPUTS = Record()
