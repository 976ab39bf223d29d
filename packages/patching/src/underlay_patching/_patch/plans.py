"""From what the user asked for to what would be stored, or to a refusal. Nothing changes here."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType, ModuleType
from typing import Any

from .._apply import install
from .._apply.install import Override
from .._apply.members import Member, declared, kind_problems, label, shadowing
from .._apply.slots import lock
from .._apply.targets import Site, find_attribute, find_item
from .._check import requirements
from .._check.calls import Call, Verdict, format_call, judge, names_in
from .._check.fingerprint import fingerprint
from .._check.signatures import as_judged, callees, lost_keywords, name_of
from .._errors import PatchError, describe, warn
from .._libraries import torch
from .._verify.comparison import compare
from .._verify.tolerance import Tolerance
from .imports import Missing, load, split
from .reports import PatchSetReport, PatchTargetReport, PatchVariantReport

Variant = Callable[..., Any] | property
Variants = Variant | Sequence[Variant]
Example = tuple[Sequence[Any], Mapping[str, Any]]
Examples = Iterable[Example] | Callable[[], Iterable[Example]]


class _Variants(tuple[Any, ...]):
    """A tuple of our own, which a search for the holders of a replacement passes over."""


@dataclass
class Request:
    """The arguments of `patch`, checked and made uniform before any library is touched."""

    target: Any
    name: Any  # or, for an item, its key
    variants: Any
    requires: Any = None
    pins: Any = None
    examples: Any = None
    allow: Any = ()
    aliases: bool = True
    compile: Any = None
    force: bool = False
    annotations: bool = False
    tolerance: Tolerance = Tolerance()  # noqa: RUF009 (it is frozen)
    is_item: bool = False

    def __post_init__(self) -> None:
        name, given = self.name, self.variants
        if isinstance(self.target, str):
            split(self.target)
        if self.is_item:
            hash(name)
        elif not isinstance(name, str):
            raise TypeError(f'expected an attribute name, such as "forward", got {name!r}')
        self.variants = _Variants(given if isinstance(given, (list, tuple)) else [given])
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
        if not callable(self.examples):
            self.examples = _calls_in(self.examples or ())

    def unmet(self) -> list[str]:
        return [problem for text in self.requires if (problem := requirements.unmet(text))]


def _calls_in(examples: Examples) -> tuple[Call, ...]:
    calls = []
    for example in examples() if callable(examples) else examples:
        match example:
            case [[*args], {**kwargs}]:
                calls.append((tuple(args), kwargs))
            case _:
                raise TypeError(
                    "examples must be a list of (args, kwargs), such as [((1, 2), {})]; "
                    f"one item is a {type(example).__name__} of another form"
                )
    return tuple(calls)


@dataclass
class Plan:
    """What a request would do. It has an `override` unless it is refused."""

    report: PatchTargetReport
    override: Override | None = None
    cause: Exception | None = None  # the error of an import, or of making the examples
    warnings: list[str] = field(default_factory=list)


def plan_all(requests: Sequence[Request]) -> list[Plan]:
    plans = [_examine(request) for request in requests]
    with lock():  # or two searches would each follow the other's lists, as holders
        install.survey([plan.override for plan in plans if plan.override])
    for plan in plans:
        if plan.override:
            plan.warnings, notes = _remarks(plan.override)
            plan.report = replace(plan.report, notes=(*plan.warnings, *notes))
    return plans


def approved(requests: Sequence[Request], set_name: str | None = None) -> list[Plan]:
    """The plans, having given their warnings; or `PatchError`, if one is refused."""
    plans = plan_all(requests)
    report = PatchSetReport(set_name or "", tuple(plan.report for plan in plans))
    if not report.ok:
        message = str(plans[0].report) if set_name is None else f"nothing was applied; {report}"
        raise PatchError(message) from next((plan.cause for plan in plans if plan.cause), None)
    for plan in plans:
        for warning in plan.warnings:  # before any change, as a filter may make it an error
            warn(f"{plan.report.title}: {warning}")
    return plans


def _examine(request: Request) -> Plan:
    name = f"[{request.name!r}]" if request.is_item else request.name
    owner, problems = label(request.target), request.unmet()

    def refused(problem: str, cause: Exception | None = None) -> Plan:
        return Plan(PatchTargetReport(owner, name, None, (*problems, problem)), cause=cause)

    try:
        reference = request.target if isinstance(request.target, str) else None
        target = load(reference) if reference else request.target
        if request.is_item:
            base, _, module = site = find_item(target, request.name, reference)
            owner = f"{module}:{base.name.removesuffix(name)}"
        else:
            base, *_ = site = find_attribute(target, name)
    except (PatchError, Missing) as error:
        return refused(str(error))
    except Exception as error:
        return refused(f"importing it raises {describe(error)}", error)
    problems += _pin_problems(request, base)
    try:
        calls = () if problems else _calls_in(request.examples)
    except Exception as error:
        return refused(f"making the examples raises {describe(error)}", error)
    if callable(request.examples) and not (calls or problems):
        problems.append("the function that makes the examples gave none")

    judged = [_judged(request, base, given) for given in request.variants]
    verdicts = [verdict for _, verdict in judged]
    order = [index for index, verdict in enumerate(verdicts) if verdict.ok]
    if request.force:
        order += [index for index, verdict in enumerate(verdicts) if not verdict.ok]
    override = chosen = None
    for index in () if problems else order:
        given, with_receiver = request.variants[index], judged[index][0]
        tried = _tried(request, site, given, with_receiver, calls)
        if isinstance(tried, Override):
            override, chosen = tried, name_of(given)
            break
        verdicts[index] = tried
    variants = tuple(
        PatchVariantReport(
            name_of(f), v.problems, v.example, v.example and format_call(name, v.example)
        )
        for f, v in zip(request.variants, verdicts, strict=True)
    )
    return Plan(PatchTargetReport(owner, name, chosen, tuple(problems), variants), override)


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
    with contextlib.suppress(TypeError, ValueError, IndexError):
        return as_judged(callees(function)).parameters[0].name in ("self", "cls")
    return False


def _tried(
    request: Request, site: Site, given: Any, with_receiver: bool, calls: Sequence[Call]
) -> Override | Verdict:
    """Compile a variant and run the examples on it; `force` passes over neither."""
    base = site[0]
    if problems := tuple(kind_problems(base, given)):
        return Verdict(problems)
    written = function = declared(given)[1]
    if request.compile is not None:
        try:
            written = torch.uncompiled(written)
            function = torch.compiled(written, request.compile)
        except Exception as error:
            return Verdict((f"compiling it raises {describe(error)}",))
        # Pickle finds a function by its name, and the user's name leads to the uncompiled one.
        if isinstance(function, FunctionType) and isinstance(base.target, (type, ModuleType)):
            function.__module__, _, owner = label(base.target).partition(":")
            function.__name__, function.__qualname__ = base.name, f"{owner}.{base.name}".lstrip(".")
    replacement = given if isinstance(given, property) else written
    stored = base.as_stored(function, with_receiver, given)
    aliases = request.aliases and not request.is_item
    override = Override(*site, replacement, with_receiver, stored, aliases, request.variants)
    with lock():
        original = override.beneath().callable(with_receiver)
    receiver = base.receiver if with_receiver else ()
    for index, (args, kwargs) in enumerate(calls):
        outcome = compare(original, function, ((*receiver, *args), kwargs), request.tolerance)
        # Two equal errors are no agreement: a mistyped example would prove nothing.
        raised = [f"the original raises {describe(outcome.error)}"] if outcome.error else []
        problems += tuple(f"on examples[{index}], {each}" for each in outcome.problems or raised)
    return Verdict(problems) if problems else override


def _remarks(override: Override) -> tuple[list[str], list[str]]:
    """What to warn of, and what only a report need say."""
    base, warnings, notes = override.base, list[str](), list[str]()
    lost, is_swallowed = lost_keywords(base.function, override.replacement)
    if lost:
        (notes if is_swallowed else warnings).append(
            f"the original's decorators accept {', '.join(map(repr, lost))}, which the "
            f"replacement would {'swallow' if is_swallowed else 'reject'}; decorate it alike"
        )
    holders, routes = install.unreached(override)
    if holders:
        warnings.append(
            f"the patch cannot reach the original in {', '.join(holders)}; any call from there "
            "still runs it. If there is one, patch that too, or apply this patch before it is made"
        )
    if routes:
        notes.append(
            f"the replacement uses the entry {', '.join(routes)}, which stays the original"
        )
    if isinstance(base.target, type) and (classes := shadowing(base.target, base.name)):
        notes.append(f"it would never run in {', '.join(cls.__qualname__ for cls in classes)}")
    return warnings, notes
