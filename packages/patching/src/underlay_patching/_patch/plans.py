"""From what the user asked for to what would be stored, or to a refusal. Nothing changes here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType
from typing import Any

from .._apply import install
from .._apply.install import Plan
from .._apply.members import Member, declared, find, kind_problems, label, shadowing
from .._apply.slots import is_replacement, lock
from .._check import requirements
from .._check.calls import Verdict, format_call, judge, lost_keywords, names_in
from .._check.fingerprint import fingerprint
from .._check.signatures import as_judged, name_of, shells
from .._errors import PatchError, describe
from .._libraries import torch
from .._verify.examples import calls_in, disagreements
from .imports import Missing, load, split
from .reports import PatchTargetReport, PatchVariantReport

Variant = Callable[..., Any] | property
Variants = Variant | Sequence[Variant]


@dataclass
class Request:
    """The arguments of `patch`, checked and made uniform before any library is touched."""

    target: Any
    name: str
    variants: Any
    requires: Any = None
    pins: Any = None
    examples: Any = None
    allow: Any = ()
    aliases: bool = True
    compile: Any = None
    force: bool = False
    annotations: bool = False

    def __post_init__(self) -> None:
        name, given = self.name, self.variants
        if isinstance(self.target, str):
            split(self.target)
        if not isinstance(name, str):
            raise TypeError(f'expected an attribute name, such as "forward", got {name!r}')
        self.variants = tuple(given) if isinstance(given, (list, tuple)) else (given,)
        if not self.variants:
            raise ValueError(f"the list of replacements for {name!r} is empty")
        self.pins = None if self.pins is None else names_in(self.pins)
        if self.pins == ():
            raise ValueError("pin is empty; pass one or more values of fingerprint(), or None")
        self.requires, self.allow = names_in(self.requires or ()), names_in(self.allow)
        for text in self.requires:
            requirements.parse(text)
        if not isinstance(options := self.compile, Mapping | bool | None):
            raise TypeError(f"compile takes keywords, as in dict(fullgraph=True); got {options!r}")
        self.compile = {**options} if isinstance(options, Mapping) else {} if options else None
        self.examples = calls_in(self.examples or ())

    def unmet(self) -> list[str]:
        return [problem for text in self.requires if (problem := requirements.unmet(text))]


def make_plan(request: Request) -> Plan:
    report, plan, cause = examine(request)
    if plan is None:
        raise PatchError(str(report)) from cause
    return plan


def examine(request: Request) -> tuple[PatchTargetReport, Plan | None, Exception | None]:
    """The report; the plan, unless it is refused; and the error of an import that failed."""
    report = PatchTargetReport(label(request.target), request.name, None, tuple(request.unmet()))
    try:
        target = load(request.target) if isinstance(request.target, str) else request.target
        base, now = _found(target, request.name)
    except (PatchError, Missing) as error:
        return replace(report, problems=(*report.problems, str(error))), None, None
    except Exception as error:
        problem = f"importing it raises {describe(error)}"
        return replace(report, problems=(*report.problems, problem)), None, error
    problems = (*report.problems, *_pin_problems(request, base))

    forms = [_judged(request, base, given) for given in request.variants]
    verdicts = [verdict for _, verdict in forms]
    order = [index for index, verdict in enumerate(verdicts) if verdict.ok]
    if request.force:
        order += [index for index, verdict in enumerate(verdicts) if not verdict.ok]
    plan = None
    for index in () if problems else order:
        outcome = _tried(request, base, now, request.variants[index], forms[index][0])
        if isinstance(outcome, Plan):
            plan = outcome
            break
        verdicts[index] = outcome

    variants = tuple(
        PatchVariantReport(
            name_of(given),
            v.problems,
            v.example,
            v.example and format_call(request.name, v.example),
        )
        for given, v in zip(request.variants, verdicts, strict=True)
    )
    report = replace(report, problems=problems, variants=variants)
    if plan is None:
        return report, None, None
    warnings, notes = _remarks(plan)
    plan = replace(plan, warnings=tuple(f"{report.target}.{report.name}: {w}" for w in warnings))
    return replace(report, chosen=variants[index].name, notes=(*warnings, *notes)), plan, None


def _found(target: object, name: str) -> tuple[Member, Member]:
    base, now = find(target, name)
    with lock():
        if not is_replacement(base.stored):
            return base, now
        install.adopt_late_copies(base)  # the library's own may lie beneath it
    return find(target, name)


def _pin_problems(request: Request, base: Member) -> Iterator[str]:
    if not request.pins:
        return
    try:
        found = fingerprint(base.stored if base.kind == "property" else base.function)
    except ValueError as error:
        yield f"the pin cannot be checked: {error}"
    else:
        if found not in request.pins:
            yield (
                f"its source has the fingerprint {found!r}, and the pin is "
                f"{' or '.join(map(repr, request.pins))}; read what changed, then pin that too"
            )


def _judged(request: Request, base: Member, given: object) -> tuple[bool, Verdict]:
    """Whether the replacement takes the receiver, and the verdict on it.

    It is judged against the library's function and not the patch on top, which may be undone.
    """
    function = declared(given)[1]
    if problems := tuple(kind_problems(base, given)):
        return base.has_receiver, Verdict(problems)
    if isinstance(given, property) and isinstance(base.stored, property):
        for part, role in ("fset", "setter"), ("fdel", "deleter"):
            old, new = getattr(base.stored, part), getattr(given, part)
            if old and not (verdict := judge(old, new, request.annotations, request.allow, True)):
                return True, Verdict(tuple(f"in the {role}, {p}" for p in verdict.problems))
    forms = [base.has_receiver]
    if base.receiver and not isinstance(base.target, type) and not _names_receiver(function):
        # On an instance it may be written as in the class, or as it is called.
        forms = [True, False] if isinstance(function, FunctionType) else [False, True]
    outcomes = [
        (form, judge(base.callable(form), function, request.annotations, request.allow, form))
        for form in forms
    ]
    return next((outcome for outcome in outcomes if outcome[1].ok), outcomes[0])


def _names_receiver(function: object) -> bool:
    try:
        return list(as_judged(shells(function)).signature.parameters)[:1] in (["self"], ["cls"])
    except (TypeError, ValueError):
        return False


def _tried(
    request: Request, base: Member, now: Member, given: Any, with_receiver: bool
) -> Plan | Verdict:
    """Compile a variant and run the examples on it. `force` passes over neither."""
    if problems := tuple(kind_problems(base, given)):
        return Verdict(problems)
    written = function = declared(given)[1]
    if request.compile is not None:
        try:
            written = torch.uncompiled(written)
            function = torch.compiled(written, request.compile)
        except Exception as error:
            return Verdict((f"compiling it raises {describe(error)}",))
        _name_after(function, base)
    receiver = base.receiver if with_receiver else ()
    calls = [((*receiver, *args), kwargs) for args, kwargs in request.examples]
    if problems := tuple(disagreements(now.callable(with_receiver), function, calls)):
        return Verdict(problems)
    stored = base.dress(function, with_receiver, given)
    return Plan(
        request, base, given if isinstance(given, property) else written, with_receiver, stored
    )


def _name_after(compiled: Any, base: Member) -> None:
    """Pickle finds a function by its name, and the user's name leads to the uncompiled one."""
    if isinstance(compiled, FunctionType) and isinstance(base.target, (type, ModuleType)):
        compiled.__module__, _, owner = label(base.target).partition(":")
        compiled.__name__ = base.name
        compiled.__qualname__ = f"{owner}.{base.name}".lstrip(".")


def _remarks(plan: Plan) -> tuple[list[str], list[str]]:
    """What to warn of, and what only a report need say."""
    base = plan.base
    rejected, swallowed = (
        ", ".join(map(repr, names)) for names in lost_keywords(base.function, plan.replacement)
    )
    hidden = (
        "the original's decorators accept {}, which the replacement would {}; decorate it alike"
    )
    notes = [hidden.format(swallowed, "swallow")] if swallowed else []
    if isinstance(base.target, type) and (classes := shadowing(base.target, base.name)):
        notes.append(f"it would never run in {', '.join(cls.__qualname__ for cls in classes)}")
    return [hidden.format(rejected, "reject")] if rejected else [], notes
