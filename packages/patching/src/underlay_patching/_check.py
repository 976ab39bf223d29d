"""Whether one callable can take the place of another."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from ._annotations import canonical, namespace_of, same_type
from ._probes import Call, Comparison, Routes
from ._signatures import Shell, as_called, as_judged, flavour, hidden_keywords, shells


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


def _changed_types(old: Shell, new: Shell, match: Comparison) -> Iterator[str]:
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
