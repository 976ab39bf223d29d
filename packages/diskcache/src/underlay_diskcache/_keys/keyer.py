"""The key of a call: its arguments, the code that it reaches, and the state of its libraries."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from marshal import dumps
from typing import Any

from xxhash import xxh3_128_digest

from .arguments import Binder, signature_of
from .bytecode import UNKNOWN_PYTHON
from .cached_helpers import outdated_helper, watch_helpers
from .definitions import Transparent
from .dependencies import PYTHON, Dependencies, Planner
from .failures import is_visible
from .ignore import NOTHING, Paths
from .items import ItemWalker, Shared
from .shortcut import Shortcut
from .tokens import ATOMS, BY_VALUE, Token, digest, flat_token, texts_in
from .walker import Details, Unfilled, Walker

_MAX_ALIASES = 4096


class Key:
    """A call's digest, and what went into it."""

    def __init__(
        self, dependencies: Dependencies, arguments: list[tuple[str, Any, Paths]], code: bool
    ) -> None:
        self.code = code
        self.dependencies = dependencies
        # The function's live values and its arguments stand apart from the rest, the `context`,
        # so that a shortcut can give the same digest from them alone.
        self.values, dependencies.parts = dependencies.parts, []
        for label, value, skip in arguments:
            self.values.append((label, dependencies.token(label, value, skip)))
        # The labels, or `ignore="a"` and `ignore="b"` would give one key to different calls.
        self.context = digest((self._complete(dependencies), [label for label, _, _ in arguments]))
        self.digest = digest((self.context, [token for _, token in self.values]))
        self.blind_spot = dependencies.blind_spot()

    def _complete(self, dependencies: Dependencies) -> bytes:
        return dependencies.complete() if self.code else dependencies.complete_by_name()

    def contents(self) -> tuple[list[tuple[str, Token]], Details, list[tuple[str, str]]]:
        """Return the key's labelled tokens, the parts of those that have any, and the versions."""
        dependencies = self.dependencies
        fixed = [part for plan in dependencies.plans for part in plan.parts]
        versions = [("Python", PYTHON), *dependencies.versions()] if self.code else []
        details = dependencies.walker.details.copy()
        for token, (kind, names, parts) in dependencies.walker.details.items():
            if kind is object and names:  # A wrapped token has no parts, so a path ends there.
                kinds = ((type(p) is tuple and details.get(p, [None])[0]) or None for p in parts)
                shown = map(is_visible, names, kinds)
                parts = [p if is_shown else [p] for p, is_shown in zip(parts, shown, strict=True)]
                details[token] = (kind, names, parts)
        return [*fixed, *self.values, *dependencies.parts], details, versions

    def names(self) -> set[str]:
        """Return the arguments, variables and definitions that `ignore=` could name."""
        names = {label.partition(" ")[2] for label, _ in self.values}
        for plan in self.dependencies.plans:
            names |= plan.names
            for each in plan.definitions:
                names.update([each.__name__], getattr(each, "__globals__", vars(each)))
        return names

    @property
    def is_alias(self) -> bool:
        """Whether the digest is the one from before a call filled in cached properties."""
        return self.digest != digest((self.context, [token for _, token in self.values]))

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
        return self.dependencies.walker.objects()

    def token_of(self, value: Any) -> Token:
        """Return the token of one of `objects`, which is the same in all calls with this key."""
        return self.dependencies.walker.token(value, "")

    def texts(self) -> set[str]:
        """Return the texts in the arguments, the variables and the code, until `let_go`."""
        dependencies = self.dependencies
        found = set(texts_in([token for _, token in self.values + dependencies.parts], 0))
        found.update(texts_in(self.objects(), 1), *(plan.texts for plan in dependencies.plans))
        for _, _, parts in dependencies.walker.details.values():
            found.update(texts_in(parts, 0))
        return found

    def outdated_helper(self) -> str | None:
        """Say which helper's answer this key may not cover, and what to do, if there is one.

        It remembers from before a change, or is a blind spot that only the call's imports showed.
        """
        return self.blind_spot or outdated_helper(self.dependencies)

    def let_go(self) -> None:
        """Release the values that were walked, and the copies made of them."""
        self.dependencies.let_go()

    def of_items(self, items: list[Any], name: str, skip: Paths, kind: Token) -> list[bytes]:
        """Return a digest for each item, which depends on `kind` and on no other item."""
        base, label = digest((self.digest, name, kind)), f"argument {name}"
        behind: dict[tuple[int, ...], tuple[bytes, Dependencies]] = {}
        shared = Shared()

        def token(item: Any) -> Token:
            if not skip and (flat := flat_token(item)):
                return flat
            walker = ItemWalker(self.dependencies.walker, shared)
            found = walker.token(item, label, skip)
            walker.check()
            classes = tuple(map(id, walker.definitions))
            self.blind_spot = self.blind_spot or walker.blind_spot
            if classes not in behind:  # Items are mostly of one kind, whose code is followed once.
                dependencies = Dependencies(self.dependencies.planner, walker, self.dependencies)
                dependencies.note(label, item)
                behind[classes] = (self._complete(dependencies), dependencies)
                self.blind_spot = self.blind_spot or dependencies.blind_spot()
            return (found, behind[classes][0])

        # The bytes that `dumps` gives for text, in half its time: a head, a length, and UTF-8.
        head = dumps((base, ""), BY_VALUE)[:-4]
        head_for = cache(lambda size: head + size.to_bytes(4, "little"))
        with suppress(UnicodeEncodeError):  # A lone surrogate.
            if set(map(type, items)) == {str}:
                texts = map(str.encode, items)
                return [xxh3_128_digest(head_for(len(text)) + text) for text in texts]
        return [
            xxh3_128_digest(dumps((base, item if type(item) in ATOMS else token(item)), BY_VALUE))
            for item in items
        ]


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

    def signature(self) -> inspect.Signature:
        """Return the function's signature as it is now."""
        return signature_of(self._root)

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
            nothing.walker.blind_spot = UNKNOWN_PYTHON
            return Key(nothing, [], code=False)
        plan, values = self._planner.current(self._root)
        simple = self._simple
        if simple is None or simple.plan is not plan:  # Its defaults may have changed.
            simple = self._simple = Shortcut(
                plan, Binder(self._root, self._root._ignore, self._each)
            )
            self.shortcut = simple.digest
        binder = simple.binder
        arguments = binder.arguments(args, kwargs)
        dependencies = Dependencies(self._planner, Walker(unfilled=unfilled))
        dependencies.add_plan(plan, values)
        if plan.has_queries and binder.faithful:
            given = {label.partition(" ")[2]: value for label, value, _ in arguments}
            dependencies.arguments = (inspect.unwrap(self._root.__wrapped__), given)
        key = Key(dependencies, arguments, self._root._code)
        watch_helpers(dependencies, key.digest)
        key.digest = self._aliases.get(key.digest, key.digest)
        if dependencies.is_fixed and not (key.blind_spot or self._each):
            simple.learn(dependencies, key.context)
        return key


_planner = lru_cache(maxsize=64)(Planner)


def digest_of(value: Any, scope: Paths = NOTHING) -> bytes:
    """Return 16 bytes that stand for `value` and the code in it, less the variables in `scope`."""
    dependencies = Dependencies(_planner(scope), Walker())
    token = dependencies.walker.token(value, "the key")
    return digest((token, dependencies.complete(ambient=False)))
