"""Digesting a graph of values, of any depth and with any cycles, in one pass.

A value's token is the digest of its parts' tokens, so equal values agree whether or not they are
the same object. Cycles are found as in Tarjan's algorithm: within one, a value already met is told
by its distance on the stack of unfinished values; afterwards, by its distance from where the cycle
was entered. Code counts by name only, and is listed in `definitions` for the caller to follow.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from .._libraries.protocol import COMPILED, UNCACHED, Fields, Unkeyable
from .cached_properties import Watch, cached_properties, watch
from .definitions import is_definition, name_in_key, name_of
from .failures import Failure, failure_message, locate
from .ignore import NOTHING, WHOLE, Paths, below
from .overrides import frozen
from .tokens import ATOMS, Token, digest, digest_parts, flat_token, in_order
from .values import describe, has_identity

MAX_DEPTH = 100_000
_FLAT = frozenset({bytes, list, tuple, dict, set, frozenset})
_NAMED = frozenset({object, dict, list})  # The kinds of value whose parts a path can name.
_MAX_FAILURES = 20
_DETAILED = 1000  # `explain` names the members of containers up to this size.

Details: TypeAlias = dict[Token, tuple[type, Sequence[Any] | None, Sequence[Token]]]
"""By a value's token: its kind (`list`, `dict` or `object`), its parts' names, and their tokens."""

Unfilled: TypeAlias = dict[int, tuple[Watch, frozenset[str]]]
"""By id: a watch on an object, and the cached properties that it lacked when it was first met."""

Variable: TypeAlias = tuple[str, Any, list[Any]]
"""An argument or a variable: its label, its value, and the definitions that are values in that."""


class Summary(NamedTuple):
    """The outcome of walking one value alone. It does not keep that value alive."""

    token: Token
    definitions: list[Any]
    names: list[Token]  # The tokens that the definitions had.
    held: list[Any]
    details: Details
    blind_spot: str | None


@dataclass(slots=True, eq=False)
class Visit:
    """A value that is being digested or, once it has a token, has been."""

    value: Any  # Held, so that its id stays its own.
    skip: Paths
    position: int  # On the stack of unfinished values.
    low: int  # The lowest position that its parts lead back to.
    parts: list[Token]
    children: Iterable[Any] = ()  # An iterator, which stops at each part that is entered.
    token: Token | None = None
    kind: type = list
    head: Token = None
    names: Sequence[Any] | None = None

    def next_name(self) -> Any:
        """Return the name of the part that is digested next."""
        return str(len(self.parts)) if self.names is None else self.names[len(self.parts)]


class Walker:
    """Digests the values of one key, each of them once."""

    def __init__(self, base: "Walker | None" = None, unfilled: Unfilled | None = None) -> None:
        """With a `base`, go on from where that walker is, and leave it as it was.

        What an earlier walker found `unfilled` is left out, if it has been filled in since.
        """
        self.unfilled: Unfilled = base.unfilled if base else {} if unfilled is None else unfilled
        self.definitions: list[Any] = []
        self.held: list[Any] = []  # The definitions, each time that one is a value itself.
        self.compiled: list[tuple[Any, int]] = []  # Jitted functions, and how often each has been.
        self.failures: list[Failure] = []
        self.details: Details = {}
        self.is_contextual = False  # Whether a token could differ among other values.
        self.blind_spot: str | None = None  # Why a value that was met forbids caching.
        self.home: str | None = None  # A folder that holds this file is not listed.
        self._base = base
        self._variables: list[Variable] = []
        self._seen: dict[int, Visit] = {}
        self._counts: dict[Token, int] = {}
        self._frozen = frozen

    def variable(self, label: str, value: Any, skip: Paths) -> Token:
        """Return the token of an argument or a variable, and note the definitions that it holds."""
        if type(value) in ATOMS:
            return value
        start = len(self.held)
        token = self.token(value, label, skip)
        self._variables.append((label, value, self.held[start:]))
        return token

    def variables(self) -> list[Variable]:
        """Return the arguments and variables that were walked, if any of them holds code."""
        earlier = self._base.variables() if self._base else []
        return earlier + self._variables if self.held else earlier

    def token(self, value: Any, label: str, skip: Paths = NOTHING) -> Token:
        """Return the token of `value`, less the parts in `skip`. It is void if `check` raises."""
        if type(value) in ATOMS:
            return value
        if (met := self._seen.get(id(value))) and met.token is not None:
            if met.kind is type:
                self.held.append(value)
            return met.token
        skip = skip and frozenset(("0", *path) for path in skip)
        trail = [Visit(None, skip, -1, -1, [], iter((value,)))]  # As if it were alone in a list.
        unfinished: list[Visit] = []
        pruned: list[Visit] = []
        failures, known = len(self.failures), len(self._seen)
        while True:
            visit = trail[-1]
            try:
                entered = self._advance(visit, len(unfinished))
            except Unkeyable as error:  # Go on, so that one error can name all that is in the way.
                self._fail(label, trail, error)
                self._seen.popitem()
                visit.parts.append(None)
                continue
            if entered:
                trail.append(entered)
                unfinished.append(entered)
                if entered.skip:
                    pruned.append(entered)
                if len(trail) > MAX_DEPTH:
                    too_deep = Unkeyable(f"it is nested more than {MAX_DEPTH:,} deep")
                    self._fail(label, trail[:8], too_deep)
                    self.check()
            elif len(trail) == 1:
                break
            else:
                trail.pop()
                self._finish(visit, trail[-1], unfinished)
        if len(self.failures) > failures:  # Another name for the value is in the way as well.
            pruned = list(self._seen.values())[known:]
        for each in pruned:  # Under another name, the same value counts whole.
            del self._seen[id(each.value)]
        return visit.parts[0]

    def _fail(self, label: str, trail: list[Visit], error: Unkeyable) -> None:
        way = [(visit.kind, visit.next_name(), visit.value) for visit in trail[1:]]
        self.failures.append(locate(label, way, error))
        if len(self.failures) >= _MAX_FAILURES:
            self.check()

    def check(self) -> None:
        """Raise the `TypeError` for the values that had no key, if there were any."""
        if self.failures:
            raise TypeError(failure_message(self.failures)) from self.failures[0].error.__cause__

    def can_key(self, value: Any, skip: Paths) -> bool:
        """Tell whether `value` has a key. This walker is of no more use."""
        try:
            return not self.summarize(value, skip).blind_spot
        except TypeError:
            return False

    def objects(self) -> list[Any]:
        """Return the values that were met, in an order that equal keys share. None is an atom."""
        return [visit.value for visit in self._seen.values()]

    def let_go(self) -> None:
        """Release all values. Nothing more can be walked, here or from here."""
        self._seen.clear()
        self._variables.clear()

    def _advance(self, visit: Visit, position: int) -> Visit | None:
        """Take the tokens of a value's parts, up to one that must be entered."""
        parts, seen = visit.parts, self._seen
        for child in visit.children:
            if type(child) in ATOMS:
                parts.append(child)
                continue
            met = seen.get(id(child)) or (self._base and self._base._met(child))
            if not met:
                skip = visit.skip and _skipped(visit, child)
                met = seen[id(child)] = Visit(child, skip, position, position, [])
                if not self._open(met):
                    return met
            if met.token is None:
                parts.append(("again", met.position - visit.position))
                visit.low, self.is_contextual = min(visit.low, met.position), True
            else:
                if met.kind is type and (parts or visit.kind is not object):  # Not as its class.
                    self.held.append(child)
                parts.append(met.token)
        return None

    def _met(self, value: Any) -> Visit | None:
        return self._seen.get(id(value)) or (self._base._met(value) if self._base else None)

    def _open(self, visit: Visit) -> bool:
        """Give a visit its children or, if that takes no walk, its token. Tell if it has one."""
        value, skip = visit.value, visit.skip
        cls = type(value)
        if id(value) in self._frozen and not is_definition(value):
            visit.token = self._recall(value, skip)
        elif not skip and cls in _FLAT and (flat := self._flat(value)):
            visit.token = flat
            if cls is dict and len(value) <= _DETAILED:
                self.details[flat] = (dict, list(value), list(value.values()))
        elif cls is list or cls is tuple:
            visit.head, visit.children = cls.__name__, iter(tuple(value))
            if skip:
                _take(visit, {str(index): item for index, item in enumerate(value)})
        elif cls is dict and ATOMS.issuperset(map(type, value)):
            visit.kind = dict
            _take(visit, value.copy())
        elif cls is dict:
            visit.kind, visit.head, visit.children = tuple, "items", iter([*value, *value.values()])
        elif cls is set or cls is frozenset:
            visit.kind, visit.head = set, cls.__name__
            visit.children = iter(sorted(value, key=_hint))
        elif is_definition(value):
            visit.kind = type
            self.definitions.append(value)
            name = name_in_key(value)
            visit.token = ("definition", *name, self._count(name))
        else:
            visit.kind = object
            _take(visit, self._fields(value))
        return visit.token is not None

    def _fields(self, value: Any) -> Fields:
        cls: Any = type(value)
        fields = self._describe(value)
        if UNCACHED in fields:
            self.blind_spot = self.blind_spot or fields[UNCACHED]
            return {}
        if COMPILED in fields:
            self.compiled.append((value, (fields := dict(fields)).pop(COMPILED)))
        if not (cached := cached_properties(cls)):
            return fields
        if id(value) not in self.unfilled:
            absent = frozenset(cached).difference(fields, getattr(value, "__dict__", ()))
            self.unfilled[id(value)] = (watch(value, cached.values(), _token_alone), absent)
        absent = self.unfilled[id(value)][1]
        return {name: part for name, part in fields.items() if name not in absent}

    def _flat(self, value: Any) -> Token:
        return flat_token(value)

    def _describe(self, value: Any) -> Fields:
        return describe(value, self.home, self._met)

    def _finish(self, visit: Visit, parent: Visit, unfinished: list[Visit]) -> None:
        parts = in_order(visit.parts) if visit.kind is set else visit.parts
        found = digest_parts(visit.head, parts)
        if visit.low < visit.position:  # It leads back to a value further out.
            token: Token = (found, visit.position - parent.position)
            parent.low = min(parent.low, visit.low)
        else:
            token = visit.token = self._numbered(visit.value, (found,))
            while (member := unfinished.pop()) is not visit:  # The rest of its cycle.
                member.token = (digest((token, member.position - visit.position)),)
        if visit.kind in _NAMED and len(parts) <= _DETAILED:
            self.details[token] = (visit.kind, visit.names, parts)
        parent.parts.append(token)

    def _numbered(self, value: Any, token: Token) -> Token:
        """Tell apart equal objects that compare by identity, such as two sentinels."""
        cls: Any = type(value)
        if not has_identity(cls):
            return token
        self.is_contextual, twins = True, self._count(token)
        return (*token, "twin", twins) if twins else token

    def _count(self, token: Token) -> int:
        """Return how often `token` was counted before."""
        walker: Walker | None = self
        while walker and token not in walker._counts:
            walker = walker._base
        count = walker._counts[token] if walker else 0
        self._counts[token] = count + 1
        return count

    def summarize(self, value: Any, skip: Paths = NOTHING) -> Summary:
        """Walk a value for the use of other walkers. This one is of no more use."""
        token = self.token(value, f"frozen {type(value).__name__}", skip)
        self.check()
        held, definitions = self.held.copy(), self.definitions
        names = [self.token(each, "") for each in definitions]
        return Summary(token, definitions, names, held, self.details, self.blind_spot)

    def _adopt(self, summary: Summary) -> list[Token]:
        """Take in the definitions of a value that was walked apart. Return their tokens here."""
        self.blind_spot = self.blind_spot or summary.blind_spot
        start = len(self.held)
        names = [self.token(each, "") for each in summary.definitions]
        self.held[start:] = summary.held
        return names

    def _recall(self, value: Any, skip: Paths) -> Token:
        """Return the token of a frozen value, which is walked the first time only."""
        notes = self._frozen[id(value)][1]
        variant = (skip, isinstance(value, Path) and self.home)
        if variant not in notes:
            alone = Walker()
            alone._frozen, alone.home = {}, self.home
            notes[variant] = alone.summarize(value, skip)
        summary = notes[variant]
        self.details.update(summary.details)
        token, names = summary.token, self._adopt(summary)
        return self._numbered(value, token if names == summary.names else (digest((token, names)),))


def _token_alone(value: Any, unfilled: Unfilled) -> Token:
    """Return the token of a cached property's value, or something that equals no other."""
    try:
        return Walker(unfilled=unfilled).summarize(value).token
    except TypeError:
        return object()


def _take(visit: Visit, parts: dict[Any, Any]) -> None:
    if visit.skip:
        parts = {name: part for name, part in parts.items() if (name,) not in visit.skip}
    visit.names = list(parts)
    visit.head = (visit.head, visit.kind.__name__, visit.names)
    visit.children = iter(parts.values())


def _skipped(visit: Visit, child: Any) -> Paths:
    name = visit.next_name()
    if name == "<state>" and type(child) is tuple:  # A dict in it has the object's attributes.
        places = [str(index) for index, part in enumerate(child) if type(part) is dict]
        return visit.skip | {(place, *path) for place in places for path in visit.skip}
    unnamed = visit.kind is object and name.startswith("<")
    return (visit.skip if unnamed else below(visit.skip, name)) - {WHOLE}


def _hint(value: Any) -> bytes:
    """Order a set's members by what shows at a glance, as cycles and twins depend on that order."""
    if type(value) in ATOMS:
        return b""
    if is_definition(value):
        line = getattr(getattr(value, "__code__", None), "co_firstlineno", 0)
        return f"{name_of(value)}{line:09}".encode(errors="replace")
    parts = value if type(value) is tuple else getattr(value, "__dict__", {}).values()
    return digest((type(value).__name__, [part for part in parts if type(part) in ATOMS]))
