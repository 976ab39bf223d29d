"""The finite set of calls that decides whether one signature can stand in for another."""

import reprlib
from collections.abc import Collection, Iterator
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from ._signatures import POSITIONAL, VARIADIC
from ._values import difference

Call = tuple[tuple[Any, ...], dict[str, Any]]


class Probe(NamedTuple):
    """A call, as its number of positional arguments and the names of its keywords."""

    positional: int
    keywords: tuple[str, ...]


class Routes:
    """Where a signature sends each argument.

    Not `Signature.bind`, which in some releases mistakes a keyword that shares its name with a
    positional-only parameter, and which would make the probes cubic in the number of parameters.
    """

    def __init__(self, signature: Signature) -> None:
        parameters = signature.parameters.values()
        self.named = {p.name: p for p in parameters if p.kind not in VARIADIC}
        self.positional = [p for p in parameters if p.kind in POSITIONAL]
        self.position = {p.name: index for index, p in enumerate(self.positional)}
        self.args = next((p for p in parameters if p.kind is p.VAR_POSITIONAL), None)
        self.kwargs = next((p for p in parameters if p.kind is p.VAR_KEYWORD), None)

    def at(self, index: int) -> Parameter | None:
        return self.positional[index] if index < len(self.positional) else self.args

    def keyword(self, name: str) -> Parameter | None:
        parameter = self.named.get(name)
        if parameter is None or parameter.kind is parameter.POSITIONAL_ONLY:
            return self.kwargs
        return parameter

    def filled(self, parameter: Parameter, count: int) -> bool:
        return self.position.get(parameter.name, count) < count

    def required(self, count: int) -> list[Parameter]:
        """What a call with `count` positional arguments has yet to give."""
        return [
            p for p in self.named.values() if p.default is p.empty and not self.filled(p, count)
        ]

    def call(self, probe: Probe) -> Call:
        """The probe as a real call, whose every argument says what it is meant for."""
        extra = len(self.positional)
        args = [p.name for p in self.positional[: probe.positional]]
        args += [f"args[{index}]" for index in range(probe.positional - extra)]
        kwargs = {
            name: f"<kwargs[{name}]>" if self.keyword(name) is self.kwargs else f"<{name}>"
            for name in probe.keywords
        }
        return tuple(f"<{name}>" for name in args), kwargs


class Comparison:
    """The problems of `new` as a stand-in for `old`, each with a probe that shows it.

    With `method`, every call passes the receiver by position, so that its name is free.
    """

    def __init__(
        self, old: Signature, new: Signature, allow: Collection[str], method: bool
    ) -> None:
        self.old, self.new, self.allow, self.method = Routes(old), Routes(new), allow, method
        # The replacement's parameter for each of the original's.
        self.partner = {name: self.new.named.get(name) for name in self.old.named}
        pairs = zip(self.old.positional, self.new.positional, strict=False)
        for index, (ours, theirs) in enumerate(pairs):
            unnamed = ours.kind is ours.POSITIONAL_ONLY or (method and index == 0)
            if unnamed and theirs.name not in self.old.named:
                self.partner[ours.name] = theirs

    def problems(self) -> dict[str, Probe]:
        bases = list(self._bases())
        found = dict(self._renames(bases))
        for base in bases:
            for problem, probe in self._probe(base):
                found.setdefault(problem, probe)
        if bases:
            found.update((problem, bases[0]) for problem in self._defaults())
        return found

    def _bases(self) -> Iterator[Probe]:
        """For each count of positional arguments that works today, the required keywords."""
        most = len(self.old.positional)
        if self.old.args:
            most = max(most, len(self.new.positional)) + 1
        for count in range(self.method, most + 1):
            required = self.old.required(count)
            if all(p.kind is not p.POSITIONAL_ONLY for p in required):
                yield Probe(count, tuple(p.name for p in required))

    def _probe(self, base: Probe) -> Iterator[tuple[str, Probe]]:
        count, given = base.positional, set(base.keywords)
        for index in range(count):
            if problem := self._by_position(index):
                yield problem, base
        for needed in self.new.required(count):
            if needed.name not in given or needed.kind is needed.POSITIONAL_ONLY:
                how = " by position" if needed.name in given else ""
                yield f"the replacement requires {needed.name!r}{how}; the original does not", base
        fresh = "other"
        while fresh in self.old.named or fresh in self.new.named:
            fresh += "_"
        for name in (*self.old.named | self.new.named, fresh):
            meant = self.old.keyword(name)
            if meant is None or self.old.filled(meant, count):
                continue
            if problem := self._by_keyword(name, meant, count):
                yield problem, base if name in given else Probe(count, (*base.keywords, name))

    def _by_position(self, index: int) -> str | None:
        meant, reached = self.old.at(index), self.new.at(index)
        assert meant is not None
        what = f"*{meant.name}" if meant is self.old.args else repr(meant.name)
        if reached is None:
            return f"the replacement does not take {what} by position"
        if reached is (self.partner.get(meant.name) or self.new.args):
            return None
        if reached is self.new.args:
            return f"{what}, passed by position, lands in *{reached.name} and misses its parameter"
        return f"{what}, passed by position, lands in {reached.name!r}"

    def _by_keyword(self, name: str, meant: Parameter, count: int) -> str | None:
        reached, is_extra = self.new.keyword(name), meant is self.old.kwargs
        if reached is None and is_extra:
            return f"the replacement has no **{meant.name} for further keywords"
        if reached is None:
            return f"the replacement does not take {name!r} as a keyword"
        if self.new.filled(reached, count):
            return f"the keyword {name!r} collides with a positional argument in the replacement"
        if reached is self.new.kwargs and not is_extra and name in self.new.named:
            return f"the keyword {name!r} lands in **{reached.name} and misses its parameter"
        return None

    def _defaults(self) -> Iterator[str]:
        for name, theirs in self.partner.items():
            if theirs is None or name in self.allow or theirs.name in self.allow:
                continue
            old, new = self.old.named[name].default, theirs.default
            if old is Parameter.empty or new is Parameter.empty:
                continue
            if difference(old, new, exact=True):
                yield (
                    f"the default of {name!r} is {reprlib.repr(old)}, and {reprlib.repr(new)} in "
                    f"the replacement; if that is meant, pass allow=({name!r},)"
                )

    def _renames(self, bases: list[Probe]) -> Iterator[tuple[str, Probe]]:
        known = {*self.old.named, *self.allow, *(p.name for p in self.partner.values() if p)}
        added = tuple(name for name in self.new.named if name not in known)
        if not added:
            return
        swallowed = {
            name: probe
            for name, partner in self.partner.items()
            if partner is None and (probe := self._swallowing(self.old.named[name], bases))
        }
        if swallowed:
            yield (
                f"the replacement swallows {', '.join(map(repr, swallowed))} and names "
                f"{', '.join(map(repr, added))}, which the original lacks: this looks like a "
                f"rename; if it is not, pass allow={added!r}",
                next(iter(swallowed.values())),
            )

    def _swallowing(self, parameter: Parameter, bases: list[Probe]) -> Probe | None:
        """A call whose argument for `parameter` falls into `*args` or `**kwargs`."""
        name = parameter.name
        for base in bases:
            if self.old.filled(parameter, base.positional):
                if self.new.args and self.new.at(self.old.position[name]) is self.new.args:
                    return base
            elif self.new.kwargs and parameter.kind is not parameter.POSITIONAL_ONLY:
                return Probe(base.positional, tuple(dict.fromkeys((*base.keywords, name))))
        return None
