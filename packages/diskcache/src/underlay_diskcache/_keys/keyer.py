"""The key of a call: its arguments, the code that it reaches, and the state of its libraries."""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import repeat
from marshal import dumps
from typing import Any

from xxhash import xxh3_128_digest

from .arguments import Binder
from .bytecode import UNKNOWN_PYTHON
from .cached_helpers import outdated_helper, watch_helpers
from .definitions import Transparent
from .dependencies import PYTHON, Dependencies, Given
from .failures import is_visible
from .ignore import NOTHING, Paths
from .items import ItemWalker, Shared
from .planning import Planner
from .shortcut import Shortcut
from .tokens import ATOMS, BY_VALUE, Token, digest, flat_token, texts_in
from .walker import Details, Unfilled, Walker

_MAX_ALIASES = 4096


class Key:
    """A call's digest, and what went into it."""

    is_alias = False  # Whether the digest is that from before cached properties were filled in.

    def __init__(
        self,
        dependencies: Dependencies,
        arguments: list[tuple[str, Any, Paths]],
        code: bool,
        given: Given = None,
    ) -> None:
        self.dependencies, self._walker, self._code = dependencies, dependencies.walker, code
        # The function's live values and its arguments stand apart from the rest, the `context`,
        # so that a shortcut can give the same digest from them alone.
        self._values, dependencies.parts = dependencies.parts, []
        labels = []  # Or `ignore="a"` and `ignore="b"` would give one key to different calls.
        for label, value, skip in arguments:
            self._values.append((label, self._walker.variable(label, value, skip)))
            labels.append(label)
        self.context = digest((self._complete(dependencies, given), labels))
        self.digest = digest((self.context, [token for _, token in self._values]))
        self.blind_spot = dependencies.blind_spot

    def _complete(self, dependencies: Dependencies, given: Given = None) -> bytes:
        return dependencies.complete(True, given) if self._code else dependencies.complete_by_name()

    def contents(self) -> tuple[list[tuple[str, Token]], Details, list[tuple[str, str]]]:
        """Return the key's labelled tokens, the parts of those that have any, and the versions."""
        dependencies = self.dependencies
        fixed = [part for plan in dependencies.plans for part in plan.parts]
        versions = [("Python", PYTHON), *dependencies.versions()] if self._code else []
        details = self._walker.details.copy()
        for token, (kind, names, parts) in self._walker.details.items():
            if kind is object and names:  # A wrapped token has no parts, so a path ends there.
                kinds = ((type(p) is tuple and details.get(p, [None])[0]) or None for p in parts)
                shown = map(is_visible, names, kinds)
                parts = [p if is_shown else [p] for p, is_shown in zip(parts, shown, strict=True)]
                details[token] = (kind, names, parts)
        return [*fixed, *self._values, *dependencies.parts], details, versions

    def names(self) -> set[str]:
        """Return the arguments, variables and definitions that `ignore=` could name."""
        names = {label.partition(" ")[2] for label, _ in self._values}
        for plan in self.dependencies.plans:
            names |= plan.names
            for each in plan.definitions:
                names.update([each.__name__], getattr(each, "__globals__", vars(each)))
        return names

    def definitions(self) -> list[Any]:
        """Return the user's functions, classes and modules whose code is in the key."""
        return [each for plan in self.dependencies.plans for each in plan.definitions]

    def cached_helpers(self) -> list[Any]:
        """Return the user's helpers under `functools.cache` that the key reached."""
        return [helper for plan in self.dependencies.plans for helper, _ in plan.cached_helpers]

    def objects(self) -> list[Any]:
        """Return the objects in the arguments and variables, until `let_go`.

        Calls with equal keys list corresponding objects, unless one has an object twice where the
        other has two equal ones.
        """
        return self._walker.objects()

    def token_of(self, value: Any) -> Token:
        """Return the token of one of `objects`, which is the same in all calls with this key."""
        return self._walker.token(value, "")

    def texts(self) -> set[str]:
        """Return the texts in the arguments, the variables and the code, until `let_go`."""
        dependencies = self.dependencies
        found = set(texts_in([token for _, token in self._values + dependencies.parts], 0))
        found.update(texts_in(self.objects(), 1), *(plan.texts for plan in dependencies.plans))
        for _, _, parts in self._walker.details.values():
            found.update(texts_in(parts, 0))
        return found

    def outdated_helper(self) -> str | None:
        """Say which helper's answer this key may not cover, and what to do, if there is one.

        It remembers from before a change, or is a blind spot that only the call's imports showed.
        """
        return self.blind_spot or outdated_helper(self.dependencies)

    def let_go(self) -> None:
        """Release the values that were walked, and the copies made of them."""
        self._walker.let_go()

    def of_items(self, items: list[Any], name: str, skip: Paths, kind: Token) -> list[bytes]:
        """Return a digest for each item, which depends on `kind` and on no other item."""
        base, label = digest((self.digest, name, kind)), f"argument {name}"
        behind: dict[tuple[int, ...], tuple[bytes, list[Any]]] = {}  # By the ids of definitions.
        shared = Shared()

        def token(item: Any) -> Token:
            if not skip and (flat := flat_token(item)):
                return flat
            walker = ItemWalker(self._walker, shared)
            found = walker.variable(label, item, skip)
            walker.check()
            classes = tuple(map(id, walker.definitions))
            self.blind_spot = self.blind_spot or walker.blind_spot
            if classes not in behind:  # Items are mostly of one kind, whose code is followed once.
                dependencies = Dependencies(self.dependencies.planner, walker, self.dependencies)
                behind[classes] = (self._complete(dependencies), walker.definitions)
                self.blind_spot = self.blind_spot or dependencies.blind_spot
            return (found, behind[classes][0])

        tokens: Iterable[Token] = items
        if not ATOMS.issuperset(map(type, items)):
            tokens = (item if type(item) in ATOMS else token(item) for item in items)
        return list(map(xxh3_128_digest, map(dumps, zip(repeat(base), tokens), repeat(BY_VALUE))))


class Keyer:
    """Makes the keys of one memoized function. Threads can share it, with no lock."""

    def __init__(self, memoized: Transparent, each: str | None) -> None:
        self._root, self._each = memoized, each
        source = getattr(inspect.unwrap(memoized.__wrapped__), "__code__", None)
        self._planner = Planner(memoized._scope, source and source.co_filename)
        self._simple: Shortcut | None = None
        self._aliases: dict[bytes, bytes] = {}
        self.shortcut: Callable[[Any, Any], bytes | None] = lambda args, kwargs: None
        """Gives the digest that `key` would if that is quickly done, and otherwise `None`."""

    def only_filled(
        self, before: Key, after: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> bool:
        """Tell whether a call changed no more than to fill in cached properties.

        If so, its key from now on is the one that it had before, which other processes start with.
        """
        unfilled = before.dependencies.walker.unfilled
        if not unfilled or self.key(args, kwargs, unfilled).digest != before.digest:
            return False
        if not all(watch.is_untouched(absent) for watch, absent in list(unfilled.values())):
            return False
        if len(self._aliases) >= _MAX_ALIASES:
            self._aliases.clear()
        self._aliases[after.digest] = before.digest
        return True

    def key(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], unfilled: Unfilled | None = None
    ) -> Key:
        """Return the key of a call, or raise the `TypeError` that says why there is none."""
        if UNKNOWN_PYTHON:
            nothing = Dependencies(self._planner, Walker())
            nothing.blind_spot = UNKNOWN_PYTHON
            return Key(nothing, [], code=False)
        plan, values = self._planner.current(self._root)
        simple = self._simple
        if simple is None or simple.plan is not plan:  # Its defaults may have changed.
            binder = Binder(self._root, self._root._ignore, self._each)
            simple = self._simple = Shortcut(plan, binder)
            self.shortcut = simple.digest
        arguments, given = simple.binder.arguments(args, kwargs), None
        if plan.queries and simple.binder.faithful:
            by_name = {label.partition(" ")[2]: value for label, value, _ in arguments}
            given = (inspect.unwrap(self._root.__wrapped__), by_name)
        dependencies = Dependencies(self._planner, Walker(None, unfilled))
        dependencies.add_plan(plan, values)
        key = Key(dependencies, arguments, self._root._code, given)
        watch_helpers(dependencies, key.digest)
        if alias := self._aliases.get(key.digest):
            key.digest, key.is_alias = alias, True
        if dependencies.is_fixed and not (key.blind_spot or self._each):
            simple.learn(dependencies, key.context)
        return key


_planner = lru_cache(maxsize=64)(Planner)


def digest_of(value: Any, scope: Paths = NOTHING) -> bytes:
    """Return 16 bytes that stand for `value` and the code in it, less the variables in `scope`."""
    dependencies = Dependencies(_planner(scope), Walker())
    token = dependencies.walker.token(value, "the key")
    return digest((token, dependencies.complete(ambient=False)))
