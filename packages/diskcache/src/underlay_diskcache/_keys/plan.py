"""A plan: all that one function, class or module reaches, read once and then only checked.

What cannot change in place (code, numbers, strings, tuples of them) goes into the plan's digest,
under a guard that the same object is still there. Everything else is *live*: the plan only says
where to find it, and the walker digests it on each call.
"""

import re
import sys
import typing
from collections import Counter, deque
from collections.abc import Callable
from types import FunctionType, GenericAlias, UnionType
from typing import Any

from .dataflow import GLOBALS, Flow
from .definitions import Transparent, is_definition, is_opaque, name_in_key, name_of, see_through
from .guards import Guards
from .ignore import NOTHING, WHOLE, Paths
from .installed import Library, library_named, spec_of
from .tokens import ATOMS, Token, digest, flat_token, in_order, texts_in

VARIES: Token = object()
_WRAPPERS = (staticmethod, classmethod, property)
_NESTING = 16


class Plan:
    """What a definition adds to a key. A label is a kind and a name, such as `global SCALE`."""

    digest: bytes
    read: Callable[[], tuple[Any, ...] | None]  # Gives the live values, or `None` if out of date.

    def __init__(self, root: Any) -> None:
        self.root = root  # A definition, or a tuple of them.
        self.parts: list[tuple[str, Token]] = []
        self.live: list[tuple[str, Paths]] = []  # Each live value's label, and what to skip in it.
        self.libraries: set[Library] = set()
        self.names: set[str] = set()  # That the user's code mentions.
        self.texts: set[str] = set()  # The constants in that code, and those that it reads.
        self.definitions: list[Any] = []  # The user's.
        self.identities: set[int] = set()  # Their ids.
        self.cached_helpers: list[tuple[Any, Paths]] = []  # Under `functools.cache`, with scopes.
        self.blind_spot: str | None = None  # Why no key can cover this code.
        self.held: list[tuple[str, Any]] = []  # Definitions that are values, by variable.
        self.flows: list[tuple[FunctionType, Flow]] = []
        self.lists_attributes = self.has_queries = False  # Whether any of the flows does.


class Draft:
    """Writes a plan. `scope` is what the memoized functions on the way here ignore."""

    def __init__(self, root: Any) -> None:
        self.plan = Plan(root)
        self.guards = Guards()
        self.values: list[Any] = []  # The live ones, as they are now.
        self.ignored_defaults: dict[int, Paths] = {}
        self.pending: deque[tuple[Any, Paths]] = deque()
        self._references: dict[tuple[int, Paths], Token] = {}
        self._namesakes: Counter[tuple[str, str]] = Counter()

    def refer(self, definition: Any, scope: Paths) -> Token:
        """Return a token that names a definition, and see to it that the definition is read."""
        known = self._references.get((id(definition), scope))
        if known is None:
            self.guards.name(definition)  # Keeps it alive, and so its id unique.
            self.pending.append((definition, scope))
            inner = see_through(definition)
            if inner is not None and is_definition(inner) and not is_opaque(definition):
                known = self.refer(inner, scope | scope_of(definition))
            else:
                name = name_in_key(definition)
                known = ["definition", *name, self._namesakes[name]]
                self._namesakes[name] += 1
            self._references[id(definition), scope] = known
        return known

    def constant(self, value: Any, scope: Paths, depth: int = 0) -> Token:
        """Return the token of a value that cannot change in place, or else `VARIES`."""
        cls = type(value)
        if cls in ATOMS:
            return value
        if is_definition(value):
            return self.refer(value, scope)
        if cls in (bytes, tuple, frozenset) and (flat := flat_token(value)):
            return flat
        members = _members(value) if depth < _NESTING else None
        if members is None:
            return VARIES
        tokens = []
        for member in members:
            tokens.append(self.constant(member, scope, depth + 1))
            if tokens[-1] is VARIES:
                return VARIES
        return (cls.__name__, digest(in_order(tokens) if cls is frozenset else tokens))

    def add(
        self, label: str, value: Any, scope: Paths, at: str | None = None, skip: Paths = NOTHING
    ) -> None:
        """Put a value in the key. `at` is the expression that reads it, if it can be rebound."""
        if WHOLE in skip:
            return
        token = self.constant(value, scope)
        if at and (token is not VARIES or type(value) in (tuple, frozenset, *_WRAPPERS)):
            self.guards.same(at, value)
        elif at:  # Not its identity, or we would keep alive a tensor that the user has let go.
            self.guards.same(f"type({at})", type(value))
        if token is VARIES:
            self.add_live(label, value, at or self.guards.name(value), skip)
        else:
            self.plan.parts.append((label, token))
            self.plan.texts.update(texts_in([value]))
            if not label.startswith("class "):
                self.plan.held += ((variable_of(label), each) for each in _definitions_in(value))

    def add_live(self, label: str, value: Any, at: str, skip: Paths = NOTHING) -> None:
        """Put in the key whatever the expression `at` gives on each call."""
        self.guards.read(at)
        self.plan.live.append((label, skip))
        self.values.append(value)

    def use(self, library: Library | None) -> None:
        """Put a library's version in the key."""
        if library is None or library.top == "builtins" or library in self.plan.libraries:
            return
        self.plan.libraries.add(library)
        if not library.standard:
            module = f"{self.guards.name(sys.modules)}.get({library.top!r})"
            self.guards.same(f"getattr({module}, '__spec__', None)", spec_of(library.top))

    def finish(self) -> Plan:
        """Return the plan. The kinds in labels are only wording, and stay out of its digest."""
        plan = self.plan
        named = [(label.partition(" ")[2], token) for label, token in plan.parts]
        plan.digest = digest((named, [label for label, _ in plan.live]))
        plan.read = self.guards.compile()
        plan.identities.update(map(id, plan.definitions))
        for _, flow in plan.flows:
            plan.lists_attributes |= flow.lists_attributes or GLOBALS in flow.passed
            plan.has_queries |= bool(flow.calls)
        return plan


def variable_of(label: str) -> str:
    """Return the name by which code reads what a label stands for."""
    return re.split(r"[ .(]", label.rstrip(")"))[-1]


def _definitions_in(constant: Any) -> list[Any]:
    if is_definition(constant):
        return [constant]
    if type(constant) in ATOMS or type(constant) is bytes or flat_token(constant):
        return []
    return [each for member in _members(constant) or () for each in _definitions_in(member)]


def scope_of(wrapper: Any) -> Paths:
    """Return what a memoized function adds to the scope; nothing for any other wrapper."""
    if not isinstance(wrapper, Transparent):
        return NOTHING
    # A definition is read once in each scope, so a mark that changes nothing is left off.
    return wrapper._scope if library_named(name_of(wrapper)[0]) else wrapper._ignore.variables


def _members(value: Any) -> tuple[Any, ...] | None:
    """Return the parts of an object that never changes."""
    cls = type(value)
    if cls is tuple:
        return typing.cast(tuple[Any, ...], value)
    if cls is frozenset:  # Functions in it would be numbered in the order of their addresses.
        return tuple(value) if all(map(flat_token, value)) else None
    if cls is staticmethod or cls is classmethod:
        return (value.__func__, *(each for each in vars(value).items() if each[0][:2] != "__"))
    if cls is property:
        return (value.fget, value.fset, value.fdel)
    if cls is re.Pattern:
        return (value.pattern, value.flags)
    if cls is GenericAlias or cls is UnionType:
        return (getattr(value, "__origin__", None), value.__args__)
    return None
