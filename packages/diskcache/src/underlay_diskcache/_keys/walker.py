"""Digesting a graph of values, of any depth and with any cycles, in one pass.

A value's token is the digest of its parts' tokens, so equal values agree whether or not they are
the same object. Cycles are found as in Tarjan's algorithm: within one, a value already met is told
by its distance on the stack of unfinished values; afterwards, by its distance from where the cycle
was entered. Code counts by name only, and is listed in `definitions` for the caller to follow.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

from .._libraries.protocol import UNCACHED, Fields, Unkeyable
from .definitions import is_definition, name_in_key, name_of
from .ignore import NOTHING, WHOLE, Paths, below
from .overrides import frozen
from .tokens import ATOMS, Token, digest, digest_parts, flat_token, in_order
from .values import cached_properties, describe, has_identity

MAX_DEPTH = 100_000
_DETAILED = 1000  # `explain` names the members of containers up to this size.

Details: TypeAlias = dict[Token, tuple[type, Sequence[Any] | None, Sequence[Token]]]
"""By a value's token: its kind (`list`, `dict` or `object`), its parts' names, and their tokens."""

Unfilled: TypeAlias = dict[int, tuple[Any, frozenset[str]]]
"""By id: an object, and the cached properties that it had not computed when it was first met."""


class _Visit:
    """A value that is being digested or, once it has a token, has been."""

    __slots__ = (
        "children",
        "head",
        "kind",
        "low",
        "names",
        "parts",
        "position",
        "skip",
        "token",
        "value",
    )

    def __init__(self, value: Any, position: int, skip: Paths) -> None:
        self.value = value  # Held, so that its id stays its own.
        self.position = self.low = position
        self.skip = skip
        self.parts: list[Token] = []
        self.token: Token | None = None
        self.kind: type = list
        self.head: Token = None
        self.names: Sequence[Any] | None = None
        self.children: Iterator[Any]

    def next_name(self) -> Any:
        """Return the name of the part that is digested next."""
        return str(len(self.parts)) if self.names is None else self.names[len(self.parts)]


def step(kind: type, name: Any) -> str:
    """Return how a path spells the way to a part."""
    if kind is object:
        return "" if name.startswith("<") else f".{name}"
    return f"[{name!r}]" if kind is dict else f"[{name}]" if kind is list else ""


class Walker:
    """Digests the values of one key, each of them once."""

    def __init__(self, base: Self | None = None, unfilled: Unfilled | None = None) -> None:
        """With a `base`, go on from where that walker is, and leave it as it was.

        What an earlier walker found `unfilled` is left out, if it has been filled in since.
        """
        self.unfilled: Unfilled = base.unfilled if base else unfilled or {}
        self.definitions: list[Any] = []
        self.details: Details = {}
        self.blind_spot: str | None = None  # Why a value that was met forbids caching.
        self.home: str | None = None  # A folder that holds this file is not listed.
        self._base = base
        self._seen: dict[int, _Visit] = {}
        self._counts: dict[Token, int] = {}
        self._frozen = frozen

    def token(self, value: Any, label: str, skip: Paths = NOTHING) -> Token:
        """Return the token of `value`, without the parts in `skip`. `label` is for errors."""
        if type(value) in ATOMS:
            return value
        visit = _Visit(None, -1, frozenset(("0", *path) for path in skip) if skip else NOTHING)
        visit.children = iter((value,))
        trail, unfinished, pruned = [visit], list[_Visit](), list[_Visit]()
        try:
            while True:
                visit = trail[-1]
                if entered := self._advance(visit, len(unfinished)):
                    trail.append(entered)
                    unfinished.append(entered)
                    if entered.skip:
                        pruned.append(entered)
                    if len(trail) > MAX_DEPTH:
                        del trail[8:]
                        raise Unkeyable(f"it is nested more than {MAX_DEPTH:,} deep")
                elif len(trail) == 1:
                    for each in pruned:  # Under another name, the same value counts whole.
                        del self._seen[id(each.value)]
                    return visit.parts[0]
                else:
                    trail.pop()
                    self._finish(visit, trail[-1], unfinished)
        except Unkeyable as error:
            raise TypeError(_complaint(label, trail[1:], error)) from error.__cause__

    def objects(self) -> list[Any]:
        """Return the values that were met, in an order that equal keys share. None is an atom."""
        return [visit.value for visit in self._seen.values()]

    def let_go(self) -> None:
        """Release all values. Nothing more can be walked, here or from here."""
        self._seen.clear()

    def _advance(self, visit: _Visit, position: int) -> _Visit | None:
        """Take the tokens of a value's parts, up to one that must be entered."""
        parts, seen = visit.parts, self._seen
        for child in visit.children:
            if type(child) in ATOMS:
                parts.append(child)
            elif met := seen.get(id(child)) or (self._base and self._base._met(child)):
                if met.token is None:
                    parts.append(("again", met.position - visit.position))
                    visit.low = min(visit.low, met.position)
                else:
                    parts.append(met.token)
            else:
                skip = _skipped(visit) if visit.skip else NOTHING
                met = seen[id(child)] = _Visit(child, position, skip)
                if not self._open(met):
                    return met
                parts.append(met.token)
        return None

    def _met(self, value: Any) -> _Visit | None:
        return self._seen.get(id(value)) or (self._base._met(value) if self._base else None)

    def _open(self, visit: _Visit) -> bool:
        """Give a visit its children or, if that takes no walk, its token. Tell if it has one."""
        value, skip = visit.value, visit.skip
        cls = type(value)
        if id(value) in self._frozen and not is_definition(value):
            visit.token = self._recall(value, skip)
        elif not skip and (flat := flat_token(value)):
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
            visit.kind, visit.head, visit.children = (
                set,
                cls.__name__,
                iter(sorted(value, key=_hint)),
            )
        elif is_definition(value):
            self.definitions.append(value)
            name = name_in_key(value)
            visit.token = ("definition", *name, self._count(name))
        else:
            visit.kind = object
            _take(visit, self._fields(value))
        return visit.token is not None

    def _fields(self, value: Any) -> Fields:
        cls: Any = type(value)
        fields = describe(value, self.home)
        if UNCACHED in fields:
            self.blind_spot = self.blind_spot or fields[UNCACHED]
            return {}
        if not (cached := cached_properties(cls)):
            return fields
        _, absent = self.unfilled.setdefault(id(value), (value, cached.difference(fields)))
        return {name: part for name, part in fields.items() if name not in absent}

    def _finish(self, visit: _Visit, parent: _Visit, unfinished: list[_Visit]) -> None:
        parts = in_order(visit.parts) if visit.kind is set else visit.parts
        found = digest_parts(visit.head, parts)
        if visit.low < visit.position:  # It leads back to a value further out.
            token: Token = (found, visit.position - parent.position)
            parent.low = min(parent.low, visit.low)
        else:
            token = visit.token = self._numbered(visit.value, (found,))
            for member in unfinished[visit.position + 1 :]:
                member.token = (digest((token, member.position - visit.position)),)
            del unfinished[visit.position :]
        if visit.kind in (object, dict, list) and len(parts) <= _DETAILED:
            self.details[token] = (visit.kind, visit.names, parts)
        parent.parts.append(token)

    def _numbered(self, value: Any, token: Token) -> Token:
        """Tell apart equal objects that compare by identity, such as two sentinels."""
        cls: Any = type(value)
        twins = self._count(token) if has_identity(cls) else 0
        return (*token, "twin", twins) if twins else token

    def _count(self, token: Token) -> int:
        """Return how often `token` was counted before."""
        walker: Walker | None = self
        while walker and token not in walker._counts:
            walker = walker._base
        count = walker._counts[token] if walker else 0
        self._counts[token] = count + 1
        return count

    def _recall(self, value: Any, skip: Paths) -> Token:
        """Return the token of a frozen value, which is walked the first time only."""
        notes = self._frozen[id(value)][1]
        variant = (skip, isinstance(value, Path) and self.home)
        if variant not in notes:
            alone = Walker()
            alone._frozen, alone.home = {}, self.home
            token = alone.token(value, f"frozen {type(value).__name__}", skip)
            names = [alone.token(each, "") for each in alone.definitions]
            notes[variant] = (token, alone.definitions, names, alone.details)
        token, definitions, names, details = notes[variant]
        self.details.update(details)
        here = [self.token(each, "") for each in definitions]
        return self._numbered(value, token if here == names else (digest((token, here)),))


def _take(visit: _Visit, parts: dict[Any, Any]) -> None:
    if visit.skip:
        parts = {name: part for name, part in parts.items() if (name,) not in visit.skip}
    visit.names = list(parts)
    visit.head = (visit.head, visit.kind.__name__, visit.names)
    visit.children = iter(parts.values())


def _skipped(visit: _Visit) -> Paths:
    name = visit.next_name()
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


def _complaint(label: str, trail: list[_Visit], error: Unkeyable) -> str:
    kind, _, path = label.partition(" ")
    dotted = path
    can_ignore = True
    for visit in trail:
        name = visit.next_name()
        path += step(visit.kind, name)
        can_ignore &= visit.kind in (object, dict, list) and isinstance(name, str)
        if can_ignore and (name.isidentifier() or name.isdigit()):
            dotted += f".{name}"
        else:
            can_ignore &= str(name).startswith("<")
    ways = "give its class a `__cache_key__()` method, or call `register_key(cls, fn)`"
    if kind in ("argument", "global", "closure", "attribute"):
        ways = f"leave it out with `ignore={dotted!r}`, {ways}"
    return f"cannot key {kind} `{path}`: {error}. To cache this, {ways}."
