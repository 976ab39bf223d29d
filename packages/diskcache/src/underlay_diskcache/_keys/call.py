"""The key of a call: its arguments, the code that it reaches, and the state of its libraries."""

import inspect
from collections.abc import Callable, Iterable
from marshal import dumps
from typing import Any

from xxhash import xxh3_128_digest

from .arguments import Binder, signature_of
from .definitions import Transparent
from .ignore import NOTHING, Paths
from .plan import Plan
from .promises import frozen
from .reach import PYTHON, Planner, Reach
from .remembered import watch_helpers
from .siblings import surroundings
from .tokens import ATOMS, BY_VALUE, Token, digest, flat_token
from .walker import Details, Unfilled, Walker

_MAX_ALIASES = 4096

Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], bytes | None]


class Key:
    """A call's digest, and what went into it."""

    def __init__(self, reach: Reach, arguments: list[tuple[str, Any, Paths]]) -> None:
        self.reach = reach
        # The function's live values and its arguments stand apart from the rest, the `context`,
        # so that a shortcut can give the same digest from them alone.
        self.values, reach.parts = reach.parts, []
        for label, value, skip in arguments:
            self.values.append((label, reach.walker.token(value, label, skip)))
        # The labels, or `ignore="a"` and `ignore="b"` would give one key to different calls.
        self.context = digest((reach.complete(), [label for label, _, _ in arguments]))
        self.digest = digest((self.context, [token for _, token in self.values]))
        self.blind_spot = reach.blind_spot()

    def contents(self) -> tuple[list[tuple[str, Token]], Details, list[tuple[str, str]]]:
        """Return the key's labelled tokens, the parts of those that have any, and the versions."""
        reach = self.reach
        fixed = [part for plan in reach.plans for part in plan.parts]
        versions = [("Python", PYTHON), *reach.versions()]
        return [*fixed, *self.values, *reach.parts], reach.walker.details, versions

    def names(self) -> set[str]:
        """Return the arguments, variables and definitions that `ignore=` could name."""
        names = {label.partition(" ")[2] for label, _ in self.values}
        for plan in self.reach.plans:
            names |= plan.names
            for each in plan.definitions:
                names.update([each.__name__], getattr(each, "__globals__", vars(each)))
        return names

    def let_go(self) -> None:
        """Release the values that were walked, and the copies made of them."""
        self.reach.walker.let_go()

    def of_items(self, items: Iterable[Any], name: str, skip: Paths, kind: Token) -> list[bytes]:
        """Return a digest for each item, which depends on `kind` and on no other item."""
        base, label = digest((self.digest, name, kind)), f"argument {name}"
        behind: dict[tuple[int, ...], tuple[bytes, Reach]] = {}

        def token(item: Any) -> Token:
            if not skip and (flat := flat_token(item)):
                return flat
            walker = Walker(self.reach.walker)
            found = walker.token(item, label, skip)
            classes = tuple(map(id, walker.definitions))
            if classes not in behind:  # Items are mostly of one kind, whose code is followed once.
                reach = Reach(self.reach.planner, walker, self.reach)
                behind[classes] = (reach.complete(), reach)
                self.blind_spot = self.blind_spot or reach.blind_spot()
            return (found, behind[classes][0])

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
        self._bound: tuple[Plan, Binder] | None = None
        self._aliases: dict[bytes, bytes] = {}
        self.shortcut: Shortcut = lambda args, kwargs: None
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
        unfilled = before.reach.walker.unfilled
        if not unfilled or self.key(args, kwargs, unfilled).digest != before.digest:
            return False
        if len(self._aliases) >= _MAX_ALIASES:
            self._aliases.clear()
        self._aliases[after.digest] = before.digest
        return True

    def key(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], unfilled: Unfilled | None = None
    ) -> Key:
        """Return the key of a call, or raise the `TypeError` that says why there is none."""
        plan, values = self._planner.current(self._root)
        bound = self._bound
        if bound is None or bound[0] is not plan:  # Its defaults may have changed.
            bound = self._bound = (plan, Binder(self._root, self._root._ignore, self._each))
        binder = bound[1]
        arguments = binder.arguments(args, kwargs)
        reach = Reach(self._planner, Walker(unfilled=unfilled))
        reach.add_plan(plan, values)
        key = Key(reach, arguments)
        watch_helpers(reach)
        key.digest = self._aliases.get(key.digest, key.digest)
        is_bare = len(reach.plans) == 1 and not (
            reach.parts or reach.uses_torch() or key.blind_spot
        )
        skips = [*binder.skips, *(skip for _, skip in plan.live)]
        if is_bare and binder.faithful and not (any(skips) or self._each):
            self.shortcut = _shortcut(plan, binder, key.context, reach.surroundings)
        return key


def _shortcut(plan: Plan, binder: Binder, context: bytes, before: tuple[Any, Any]) -> Shortcut:
    """Key calls whose values are all flat, for as long as the plan holds."""
    read, bind, uses_libraries = plan.read, binder.bind, bool(plan.libraries)
    patches, settings = before

    def shortcut(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes | None:
        live = read()
        if live is None:
            return None
        if uses_libraries:
            now = surroundings()
            if now[0] is not patches or now[1] is not settings:
                return None
        tokens = []
        for value in live + bind(*args, **kwargs):
            if type(value) not in ATOMS:
                value = None if id(value) in frozen else flat_token(value)
                if value is None:
                    return None
            tokens.append(value)
        return xxh3_128_digest(dumps((context, tokens), BY_VALUE))

    return shortcut


_planner = Planner(NOTHING)


def digest_of(value: Any) -> bytes:
    """Return 16 bytes that stand for `value`, and for the code of the classes in it."""
    reach = Reach(_planner, Walker())
    token = reach.walker.token(value, "the key")
    return digest((token, reach.complete(ambient=False)))
