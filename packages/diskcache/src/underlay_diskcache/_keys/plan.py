"""A plan: all that one function, class or module reaches, read once and then only checked.

What cannot change in place (code, numbers, strings, tuples of them) goes into the plan's digest,
under a guard that the same object is still there. Everything else is *live*: the plan only says
where to find it, and the walker digests it on each call.
"""

import re
import sys
from collections import Counter, deque
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType, GenericAlias, UnionType
from typing import Any

from .dataflow import Call, Flow
from .definitions import Transparent, is_definition, is_opaque, name_in_key, name_of, see_through
from .ignore import NOTHING, WHOLE, Paths
from .installed import Library, library_named, spec_of
from .tokens import ATOMS, Token, digest, flat_token, in_order, texts_in

_VARIES: Token = object()
_IMMUTABLE = (tuple, frozenset, staticmethod, classmethod, property)
_NESTING = 16


class Plan:
    """What a definition adds to a key. A label is a kind and a name, such as `global SCALE`."""

    digest: bytes
    read: Callable[[], tuple[Any, ...] | None]  # Gives the live values, or `None` if out of date.

    def __init__(self, root: Any) -> None:
        self.root = root  # A definition, or a tuple of them.
        self.parts: list[tuple[str, Token]] = []
        self.live: list[tuple[str, Paths]] = []  # Each live value's label, and what to skip in it.
        self.libraries: frozenset[Library] = frozenset()
        self.names: set[str] = set()  # That the user's code mentions.
        self.texts: set[str] = set()  # The constants in that code, and those that it reads.
        self.definitions: list[Any] = []  # The user's.
        self.identities: set[int] = set()  # Their ids.
        self.cached_helpers: list[tuple[Any, Paths]] = []  # Under `functools.cache`, with scopes.
        self.blind_spot: str | None = None  # Why no key can cover this code.
        self.held: list[tuple[str, Any]] = []  # Definitions that are values, by variable.
        self.flows: list[tuple[FunctionType, Flow]] = []
        self.lists_attributes = False  # Whether any of the flows does.
        self.queries: list[tuple[FunctionType, Call]] = []  # Calls that may read their globals.


class Guards:
    """The conditions under which a plan holds, and its live values, compiled into one function.

    A check such as `c0['clean'] is c1` costs tens of nanoseconds; reading code costs microseconds.
    Only variable names of our own and `repr`s of strings reach the source.
    """

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._constants: dict[str, Any] = {}
        self._conditions: dict[str, None] = {}
        self._reads: list[str] = []

    def name(self, value: object) -> str:
        """Return the name by which expressions can refer to `value`."""
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def item(self, mapping: object, key: str) -> str:
        """Return the expression that reads an entry of a namespace."""
        return f"{self.name(mapping)}[{str.__repr__(key)}]"

    def require(self, condition: str) -> None:
        """Add a condition. One that raises has failed."""
        self._conditions[condition] = None

    def same(self, expression: str, value: object) -> None:
        """Require that `expression` still gives this very object."""
        self.require(f"{expression} is {'None' if value is None else self.name(value)}")

    def lacks(self, mapping: object, key: str) -> None:
        """Require that a namespace still has no such entry."""
        self.require(f"{str.__repr__(key)} not in {self.name(mapping)}")

    def read(self, expression: str) -> None:
        """Add a value to those that the compiled function returns."""
        self._reads.append(expression)

    def compile(self) -> Callable[[], tuple[Any, ...] | None]:
        """Return a function that gives the values, or `None` once a condition fails."""
        conditions = " and ".join(self._conditions) or "True"
        code = _compile(conditions, "".join(f"{each}, " for each in self._reads))
        return FunctionType(code, self._constants)


@lru_cache(maxsize=256)
def _compile(conditions: str, reads: str) -> CodeType:
    source = f"def check():\n try:\n  if {conditions}: return ({reads})\n except Exception: pass"
    module = compile(source, "<underlay guards>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


class Draft:
    """Writes a plan, one definition at a time."""

    def __init__(self, root: Any) -> None:
        self.plan = Plan(root)
        self.scope = NOTHING  # What the memoized functions on the way to this definition ignore.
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

    def _constant(self, value: Any, definitions: list[Any], depth: int = 0) -> Token:
        """Return the token of a value that cannot change in place, or else `_VARIES`."""
        cls = type(value)
        if cls in ATOMS:
            return value
        if is_definition(value):
            definitions.append(value)
            return self.refer(value, self.scope)
        if cls in (bytes, tuple, frozenset) and (flat := flat_token(value)):
            return flat
        if depth >= _NESTING or (members := _members(value)) is None:
            return _VARIES
        tokens = []
        for member in members:
            tokens.append(self._constant(member, definitions, depth + 1))
            if tokens[-1] is _VARIES:
                return _VARIES
        return (cls.__name__, digest(in_order(tokens) if cls is frozenset else tokens))

    def add(self, label: str, value: Any, at: str | None = None, skip: Paths = NOTHING) -> None:
        """Put a value in the key. `at` is the expression that reads it, if it can be rebound."""
        if WHOLE in skip:
            return
        definitions: list[Any] = []
        token = self._constant(value, definitions)
        if at and (token is not _VARIES or type(value) in _IMMUTABLE):
            self.guards.same(at, value)
        elif at:  # Not its identity, or we would keep alive a tensor that the user has let go.
            self.guards.same(f"type({at})", type(value))
        if token is _VARIES:
            self.add_live(label, value, at or self.guards.name(value), skip)
        else:
            self.plan.parts.append((label, token))
            self.plan.texts.update(texts_in([value]))
            if not label.startswith("class "):
                self.plan.held += ((variable_of(label), each) for each in definitions)

    def add_live(self, label: str, value: Any, at: str, skip: Paths = NOTHING) -> None:
        """Put in the key whatever the expression `at` gives on each call."""
        self.guards.read(at)
        self.plan.live.append((label, skip))
        self.values.append(value)

    def use(self, library: Library | None) -> None:
        """Put a library's version in the key."""
        if library is None or library.top == "builtins" or library in self.plan.libraries:
            return
        self.plan.libraries |= {library}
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
        return plan


def variable_of(label: str) -> str:
    """Return the name by which code reads what a label stands for."""
    return re.split(r"[ .(]", label.rstrip(")"))[-1]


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
        return tuple(value)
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
