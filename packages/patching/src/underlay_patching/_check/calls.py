"""Whether one callable accepts every call of another, decided by a finite set of probe calls."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from .annotations import canonical, namespace_of, same_type
from .signatures import Callee, as_called, as_judged, callees, function_kind
from .values import same_value

Call = tuple[tuple[Any, ...], dict[str, Any]]
# A call, as its number of positional arguments and its keywords beyond the required ones.
_Probe = tuple[int, *tuple[str, ...]]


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
    chains = []
    for role, function in ("original", original), ("replacement", replacement):
        if not callable(function):
            return Verdict((f"the {role} is not callable: it is a {type(function).__name__}",))
        try:
            chains.append(callees(function))
        except (TypeError, ValueError) as error:
            advice = "force=True patches without the check"
            return Verdict((f"the {role} has no signature to check ({error}); {advice}",))
    old, new = chains

    comparison = _Comparison(as_called(old), as_judged(new), allow, method)
    found = list(comparison.problems())
    problems = list(dict(found))
    if annotations:
        problems += comparison.changed_types()
    if (before := function_kind(old)) != (after := function_kind(new)):
        problems.append(f"the original is {before}, and the replacement {after}")
    return Verdict(tuple(problems), comparison.call(*found[0][1]) if found else None)


class _Comparison:
    """The problems of `new` as a stand-in for `old`.

    With `method`, every call passes the receiver by position, so that its name is free.
    """

    def __init__(self, old: Callee, new: Callee, allow: Collection[str], method: bool) -> None:
        self.old, self.new, self.allow = old, new, allow
        # The replacement's parameter for each of the original's.
        self.partner = {name: new.named.get(name) for name in old.named}
        for index, (ours, theirs) in enumerate(zip(old.positional, new.positional, strict=False)):
            unnamed = ours.kind is ours.POSITIONAL_ONLY or (method and index == 0)
            if unnamed and theirs.name not in old.named:
                self.partner[ours.name] = theirs
        most = len(old.positional)
        if old.args:
            most = max(most, len(new.positional)) + 1
        # The numbers of positional arguments that work today.
        self.counts = [
            count
            for count in range(method, most + 1)
            if all(p.kind is not p.POSITIONAL_ONLY for p in old.required(count).values())
        ]

    def call(self, count: int, *keywords: str) -> Call:
        """A probe as a real call, whose every argument says what it is meant for."""
        args = list(self.old.position)[:count]
        args += [f"args[{index}]" for index in range(count - len(args))]
        kwargs = {
            name: f"<kwargs[{name}]>" if self.old.keyword(name) is self.old.kwargs else f"<{name}>"
            for name in (*self.old.required(count), *keywords)
        }
        return tuple(f"<{name}>" for name in args), kwargs

    def problems(self) -> Iterator[tuple[str, _Probe]]:
        """Each with a probe that shows it."""
        yield from self._renames()
        unused = "other"
        while unused in self.old.named or unused in self.new.named:
            unused += "_"
        for count in self.counts:
            for problem in (*map(self._by_position, range(count)), *self._missing(count)):
                if problem:
                    yield problem, (count,)
            for name in (*self.old.named | self.new.named, unused):
                if problem := self._by_keyword(name, count):
                    yield problem, (count, name)
        if self.counts:
            yield from ((problem, (self.counts[0],)) for problem in self._changed_defaults())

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

    def _missing(self, count: int) -> Iterator[str]:
        given = self.old.required(count)
        for name, needed in self.new.required(count).items():
            if name not in given or needed.kind is needed.POSITIONAL_ONLY:
                how = " by position" if name in given else ""
                yield f"the replacement requires {name!r}{how}; the original does not"

    def _by_keyword(self, name: str, count: int) -> str | None:
        meant, reached = self.old.keyword(name), self.new.keyword(name)
        if meant is None or self.old.filled(meant, count):
            return None
        is_extra = meant is self.old.kwargs
        if reached is None and is_extra:
            return f"the replacement has no **{meant.name} for further keywords"
        if reached is None:
            return f"the replacement does not take {name!r} as a keyword"
        if self.new.filled(reached, count):
            return f"the keyword {name!r} collides with a positional argument in the replacement"
        if reached is self.new.kwargs and not is_extra and name in self.new.named:
            return f"the keyword {name!r} lands in **{reached.name} and misses its parameter"
        return None

    def _renames(self) -> Iterator[tuple[str, _Probe]]:
        known = {*self.old.named, *self.allow, *(p.name for p in self.partner.values() if p)}
        added = tuple(name for name in self.new.named if name not in known)
        lost = [name for name, partner in self.partner.items() if added and not partner]
        if swallowed := {name: probe for name in lost if (probe := self._swallowing(name))}:
            yield (
                f"the replacement swallows {', '.join(map(repr, swallowed))} and names "
                f"{', '.join(map(repr, added))}, which the original lacks: this looks like a "
                f"rename; if it is not, pass allow={added!r}",
                next(iter(swallowed.values())),
            )

    def _swallowing(self, name: str) -> _Probe | None:
        """A call whose argument for the parameter `name` falls into `*args` or `**kwargs`."""
        parameter = self.old.named[name]
        for count in self.counts:
            if self.old.filled(parameter, count):
                if self.new.args and self.new.at(self.old.position[name]) is self.new.args:
                    return (count,)
            elif self.new.kwargs and parameter.kind is not parameter.POSITIONAL_ONLY:
                return count, name
        return None

    def _changed_defaults(self) -> Iterator[str]:
        for name, theirs in self.partner.items():
            if theirs is None or name in self.allow or theirs.name in self.allow:
                continue
            old, new = self.old.named[name].default, theirs.default
            if not (old is Parameter.empty or new is Parameter.empty or same_value(old, new)):
                yield (
                    f"the default of {name!r} is {reprlib.repr(old)}, and {reprlib.repr(new)} in "
                    f"the replacement; if that is meant, pass allow=({name!r},)"
                )

    def changed_types(self) -> Iterator[str]:
        old, new = self.old, self.new
        named = zip(old.named.values(), self.partner.values(), strict=True)
        pairs = *named, (old.args, new.args), (old.kwargs, new.kwargs)
        types = {repr(p.name): (p.annotation, q.annotation) for p, q in pairs if p and q}
        types["the result"] = old.signature.return_annotation, new.signature.return_annotation
        scopes = namespace_of(old.function), namespace_of(new.function)
        for what, (before, after) in types.items():
            if before is Parameter.empty or after is Parameter.empty:
                continue
            if not same_type(canonical(before, scopes[0]), canonical(after, scopes[1])):
                before, after = map(inspect.formatannotation, (before, after))
                yield f"the type of {what} is {before}, and {after} in the replacement"
