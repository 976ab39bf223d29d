"""A quick way to the key of a call whose values are simple, since a hit is mostly its key.

A simple value is an atom, a built-in container of atoms, or a *record*: an instance of the user's
class that holds only simple values. Their tokens take no walk. The rest of the key, its *context*,
depends only on the classes of the records, and is kept from a call that was keyed in full.
"""

import operator
from collections.abc import Callable, Iterable
from marshal import dumps
from types import NotImplementedType
from typing import Any

from xxhash import xxh3_128_digest

from .._libraries.protocol import attributes
from .._runtime.scope import needed_scope
from .arguments import Binder
from .definitions import look_up, name_of
from .dependencies import Dependencies, patches_and_settings
from .overrides import frozen, registered
from .plan import Plan
from .tokens import ATOMS, BY_VALUE, Token, digest, digest_parts, flat_token
from .values import is_record

_MAX_CONTEXTS = 16


class Shortcut:
    """Keys the simple calls of one function, for as long as its plan holds."""

    def __init__(self, plan: Plan, binder: Binder) -> None:
        self.plan, self.binder = plan, binder
        self._read, self._bind = plan.read, binder.bind
        # By the classes of a call's records: its context, and what else must hold, if anything.
        self._contexts: dict[tuple[type, ...], tuple[bytes, Callable[[], bool] | None]] = {}
        self._names: dict[type, Token] = {}
        self._takes_records = True
        skips = [*binder.skips, *(skip for _, skip in plan.live)]
        self._takes_all = binder.faithful and not any(skips)  # Whether each value counts whole.

    def digest(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes | None:
        """Return the digest of the call's key, or `None` if that takes the full walk."""
        read, bind = self._read, self._bind
        if not self._contexts or (live := read()) is None:
            return None
        tokens = [*live, *(bind(*args, **kwargs) if kwargs else bind(*args))]
        classes: tuple[type, ...] = ()
        for value in tokens:
            if type(value) not in ATOMS:
                met: list[type] = []
                if (found := self._tokens(tokens, met)) is None:
                    return None
                tokens, classes = found, tuple(met)
                break
        try:
            context, holds = self._contexts[classes]
        except KeyError:
            return None
        if holds is not None and not holds():
            return None
        return xxh3_128_digest(dumps((context, tokens), BY_VALUE))

    def learn(self, dependencies: Dependencies, context: bytes) -> None:
        """Keep the context of a key, if the guards of its plans would show any change in it."""
        if needed_scope.get():  # The result holds an argument, so quick look-ups would be wasted.
            needed_scope.set(False)
            self._takes_records, self._contexts = False, {}
        if not self._takes_all:
            return
        walker, others = dependencies.walker, dependencies.plans[1:]
        classes: tuple[type, ...] = ()
        # Every definition must be there as the class of a record, and for no other reason.
        for cls in walker.definitions:
            if cls is not NotImplementedType:
                if walker.held or not (self._takes_records and is_record(cls)):
                    return
                classes += (cls,)
        if self._contexts.get(classes) == (context, None):
            return
        skips = [skip for plan in others for _, skip in plan.live]
        if any(skips) or len(dependencies.parts) != len(skips):
            return
        names = {cls: walker.token(cls, "") for cls in classes}
        if any(name[-1] or look_up(*name_of(cls)) is not cls for cls, name in names.items()):
            return  # A hit finds the classes in its result by their names.
        if len(self._contexts) >= _MAX_CONTEXTS:
            self._contexts, self._names = {}, {}
        self._names.update(names)
        needs_check = classes or others or dependencies.libraries
        check = self._check(dependencies, classes) if needs_check else None
        self._contexts[classes] = (context, check)

    def _check(self, dependencies: Dependencies, classes: tuple[type, ...]) -> Callable[[], bool]:
        """Return what tells that the classes' code, and the libraries' state, are as they were."""
        reads = [plan.read for plan in dependencies.plans[1:]]
        # The `__eq__` of every dataclass reads `NotImplemented`, whose guard is enough.
        tokens = [token for label, token in dependencies.parts if label != "global NotImplemented"]
        names, overrides = [(name_of(cls), cls) for cls in classes], len(registered)
        before = dependencies.patches_and_settings

        def holds() -> bool:
            live: list[Any] = []
            for read in reads:
                if (values := read()) is None:
                    return False
                live += [value for value in values if value is not NotImplemented]
            if (live or tokens) and digest(self._tokens(live, [])) != digest(tokens):
                return False
            for name, cls in names:
                if look_up(*name) is not cls or len(registered) != overrides:
                    return False
            return not before or all(map(operator.is_, before, patches_and_settings()))

        return holds

    def _tokens(self, values: Iterable[Any], met: list[type]) -> list[Token] | None:
        """Return what the walker would, if all are simple. List the classes of records in `met`."""
        tokens = []
        for value in values:
            cls = type(value)
            if cls in ATOMS:
                tokens.append(value)
            elif id(value) in frozen or cls in met:  # A second of a class could be a twin.
                return None
            elif name := self._names.get(cls):
                met.append(cls)
                fields = attributes(value)
                if (parts := self._tokens(fields.values(), met)) is None:
                    return None
                head = (None, "object", ["<class>", *fields])
                tokens.append((digest_parts(head, [name, *parts]),))
            elif flat := flat_token(value):
                tokens.append(flat)
            else:
                return None
        return tokens
