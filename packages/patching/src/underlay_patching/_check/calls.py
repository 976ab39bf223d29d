"""Whether one callable accepts every call of another, decided by a finite set of probe calls."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from .annotations import canonical, namespace_of, same_type
from .signatures import (
    POSITIONAL,
    VARIADIC,
    Shell,
    as_called,
    as_judged,
    flavour,
    hidden_keywords,
    shells,
)
from .values import same_value

Call = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Verdict:
    """The answer of `check`; true when the replacement is compatible.

    Attributes:
        problems: A sentence for each reason to refuse.
        example: The `(args, kwargs)` of a call that works today and would break or be misrouted,
            or `None` where no call shows the problem. Each value is a string that names the
            parameter it is meant for.
    """

    problems: tuple[str, ...] = ()
    example: Call | None = None

    @property
    def ok(self) -> bool:
        """Whether there is no problem."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = list(self.problems)
        if self.example:
            lines.append(f"breaking call: {format_call('f', self.example)}")
        return "\n".join(lines) or "compatible"


def format_call(name: str, call: Call) -> str:
    args, kwargs = call
    return f"{name}({', '.join([*args, *(f'{key}={value}' for key, value in kwargs.items())])})"


def names_in(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name, or several, as a tuple."""
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"expected a string or several, got {names!r}")
    return found


def check(
    original: Callable[..., Any],
    replacement: Callable[..., Any],
    *,
    annotations: bool = False,
    allow: str | Iterable[str] = (),
) -> Verdict:
    """Judge whether every call that `original` accepts would mean the same to `replacement`.

    Neither is called. The replacement must accept each such call, receive each argument in the
    parameter that it was meant for, keep the defaults, and stay plain, async or a generator. It
    may not swallow a parameter in `*args` or `**kwargs` while it names one that the original
    lacks, which is how a rename looks.

    Args:
        annotations: Also compare types, where both sides have one.
        allow: Parameters that are new, or have another default, on purpose.

    >>> def forward(x, cache=None, **kwargs): ...
    >>> def stale(x, *args, past_key_values=None, **kwargs): ...
    >>> verdict = check(forward, stale)
    >>> verdict.ok, verdict.example
    (False, ((), {'x': '<x>', 'cache': '<cache>'}))
    """
    return judge(original, replacement, annotations, names_in(allow), method=False)


def judge(
    original: object, replacement: object, annotations: bool, allow: tuple[str, ...], method: bool
) -> Verdict:
    sides = []
    for role, function in ("original", original), ("replacement", replacement):
        if not callable(function):
            return Verdict((f"the {role} is not callable: it is a {type(function).__name__}",))
        try:
            sides.append(shells(function))
        except (TypeError, ValueError) as error:
            advice = "force=True patches without the check"
            return Verdict((f"the {role} has no signature to check ({error}); {advice}",))
    old, new = sides

    ours, theirs = as_called(old), as_judged(new)
    match = Comparison(ours.signature, theirs.signature, allow, method)
    probes = match.problems()
    problems = list(probes)
    if annotations:
        problems += _changed_types(ours, theirs, match)
    if flavour(old) != flavour(new):
        problems.append(f"the original is {flavour(old)}, and the replacement {flavour(new)}")
    return Verdict(tuple(problems), next(map(match.old.call, probes.values()), None))


def _changed_types(old: Shell, new: Shell, match: "Comparison") -> Iterator[str]:
    parameters = [(match.old.named[name], partner) for name, partner in match.partner.items()]
    pairs = [
        (repr(ours.name), ours.annotation, theirs.annotation)
        for ours, theirs in (
            *parameters,
            (match.old.args, match.new.args),
            (match.old.kwargs, match.new.kwargs),
        )
        if ours and theirs
    ]
    pairs.append(("the result", old.signature.return_annotation, new.signature.return_annotation))
    scopes = namespace_of(old.function), namespace_of(new.function)
    for what, before, after in pairs:
        if before is Parameter.empty or after is Parameter.empty:
            continue
        if not same_type(canonical(before, scopes[0]), canonical(after, scopes[1])):
            before, after = map(inspect.formatannotation, (before, after))
            yield f"the type of {what} is {before}, and {after} in the replacement"


def lost_keywords(original: object, replacement: object) -> tuple[list[str], list[str]]:
    """Of the keywords that only the original's decorators know: those that the replacement would
    reject, and those that it would swallow although it does not just pass its arguments on."""
    try:
        old, new = shells(original), shells(replacement)
    except (TypeError, ValueError):
        return [], []
    routes = Routes(new[-1].signature)
    lost = sorted(hidden_keywords(old) - hidden_keywords(new) - routes.named.keys())
    if routes.kwargs is None:
        return lost, []
    return [], [] if new[-1].only_forwards else lost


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
            if not same_value(old, new):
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
