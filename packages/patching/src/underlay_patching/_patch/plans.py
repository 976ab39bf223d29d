"""From what the user asked for to what would be stored, or to a refusal. Nothing changes here."""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType
from typing import Any

from .._apply import install
from .._apply.holders import reference_to
from .._apply.install import Entry
from .._apply.members import Member, declared, find, kind_problems, label, module_name, shadowing
from .._apply.slots import ABSENT, Attribute, Item, Slot, atomically, lock
from .._check import requirements
from .._check.calls import Call, Verdict, format_call, judge, lost_keywords, names_in
from .._check.fingerprint import fingerprint
from .._check.signatures import as_judged, name_of, shells
from .._errors import PatchError, describe
from .._libraries import torch
from .._libraries.cpython import is_installed
from .._verify.comparison import calls_in, disagreements
from .._verify.tolerance import Tolerance
from .imports import Missing, load, split
from .reports import PatchTargetReport, PatchVariantReport

_GENERIC = "builtins", "collections"

Variant = Callable[..., Any] | property
Variants = Variant | Sequence[Variant]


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
            self.examples = calls_in(self.examples or ())

    def unmet(self) -> list[str]:
        return [problem for text in self.requires if (problem := requirements.unmet(text))]


@dataclass
class Plan:
    """What a request would do. It has an `entry` unless it is refused."""

    request: Request
    report: PatchTargetReport
    entry: Entry | None = None
    cause: Exception | None = None  # the error of an import that failed
    warnings: tuple[str, ...] = ()


def plan_all(requests: Sequence[Request]) -> tuple[list[Plan], dict[Entry, Any]]:
    """The plans, and the holders that patches in force have gained, from one search of the heap."""
    plans = [_examine(request) for request in requests]
    with lock():  # or two searches would each follow the other's lists, as holders
        late = install.survey([plan.entry for plan in plans if plan.entry])
    for plan in plans:
        if plan.entry:
            report, (warnings, notes) = plan.report, _remarks(plan.entry)
            plan.warnings = tuple(f"{report.title}: {warning}" for warning in warnings)
            plan.report = replace(report, notes=(*warnings, *notes))
    return plans, late


def _examine(request: Request) -> Plan:
    name = f"[{request.name!r}]" if request.is_item else request.name
    report = PatchTargetReport(label(request.target), name, None, tuple(request.unmet()))
    try:
        target = load(request.target) if isinstance(request.target, str) else request.target
        base, now, slot, module = (_item if request.is_item else _attribute)(target, request)
    except (PatchError, Missing) as error:
        return Plan(request, replace(report, problems=(*report.problems, str(error))))
    except Exception as error:
        problem = f"importing it raises {describe(error)}"
        return Plan(request, replace(report, problems=(*report.problems, problem)), cause=error)
    if request.is_item:
        report = replace(report, target=f"{module}:{base.name.removesuffix(name)}")
    problems = (*report.problems, *_pin_problems(request, base))
    try:
        calls = () if problems else calls_in(request.examples)
    except Exception as error:
        problem = f"making the examples raises {describe(error)}"
        return Plan(request, replace(report, problems=(problem,)), cause=error)
    if callable(request.examples) and not (calls or problems):
        problems = ("the function that makes the examples gave none",)

    forms = [_judged(request, base, given) for given in request.variants]
    verdicts = [verdict for _, verdict in forms]
    order = [index for index, verdict in enumerate(verdicts) if verdict.ok]
    if request.force:
        order += [index for index, verdict in enumerate(verdicts) if not verdict.ok]
    entry = None
    for index in () if problems else order:
        given, with_receiver = request.variants[index], forms[index][0]
        tried = _tried(request, base, now, given, with_receiver, calls)
        if not isinstance(tried, Verdict):
            parts = tried[0], with_receiver, tried[1], request.aliases and not request.is_item
            entry = Entry(base, slot, *parts, module, request.variants)
            report = replace(report, chosen=name_of(given))
            break
        verdicts[index] = tried
    variants = tuple(
        PatchVariantReport(
            name_of(f), v.problems, v.example, v.example and format_call(name, v.example)
        )
        for f, v in zip(request.variants, verdicts, strict=True)
    )
    return Plan(request, replace(report, problems=problems, variants=variants), entry)


def _attribute(target: object, request: Request) -> tuple[Member, Member, Slot, str]:
    """The library's own function, the one there now, the slot, and the module that owns it."""
    base, now = find(target, request.name, install.storing)
    if isinstance(target, ModuleType) and _adopted(base.stored):
        base, now = find(target, request.name, install.storing)
    return base, now, Attribute.of(target, request.name), module_name(target)


def _adopted(value: object) -> bool:
    """A replacement that was copied here while in force has the library's own beneath it."""
    if entries := install.storing(value):
        atomically(lambda journal: install.adopt(journal, install.survey(live=entries)))
    return bool(entries)


def _item(registry: Any, request: Request) -> tuple[Member, Member, Slot, str]:
    key, kind = request.name, type(registry)
    if not (hasattr(kind, "__getitem__") and hasattr(kind, "__setitem__")):
        raise PatchError(f"it is a {kind.__name__}, not a mapping that can be changed")
    slot = Item.of(registry, key)
    if slot.read() is ABSENT:
        known = reprlib.repr(list(registry.keys())) if hasattr(registry, "keys") else "others"
        raise PatchError(f"there is no such entry; the keys are {known}")
    if not slot.layers and _adopted(slot.read()):
        slot = slot.current()
    original, now = slot.unpatched(), slot.read()
    if not callable(original):
        raise PatchError(f"it is a {type(original).__name__}, not a function or a class")
    # Cache keys count the patch for the library that owns the registry.
    makers = [str(getattr(each, "__module__", "builtins")) for each in (kind, original)]
    makers = [module for module in makers if module.partition(".")[0] not in _GENERIC]
    given = request.target if isinstance(request.target, str) else None
    reference = given or reference_to(registry)
    module, _, path = (reference or "").partition(":")
    if not is_installed(module):
        module = next(filter(is_installed, makers), module or next(iter(makers), "builtins"))
    base = Member(registry, f"{path or kind.__name__}[{key!r}]", original, "function", original)
    return base, replace(base, stored=now, function=now), slot, module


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
    request: Request,
    base: Member,
    now: Member,
    given: Any,
    with_receiver: bool,
    calls: Sequence[Call],
) -> tuple[Any, Any] | Verdict:
    """Compile a variant and run the examples on it; `force` passes over neither. Returns the
    variant as it was written and as it would be stored."""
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
    calls = [((*receiver, *args), kwargs) for args, kwargs in calls]
    original = now.callable(with_receiver)
    if problems := tuple(disagreements(original, function, calls, request.tolerance)):
        return Verdict(problems)
    stored = base.dress(function, with_receiver, given)
    return given if isinstance(given, property) else written, stored


def _name_after(compiled: Any, base: Member) -> None:
    """Pickle finds a function by its name, and the user's name leads to the uncompiled one."""
    if isinstance(compiled, FunctionType) and isinstance(base.target, (type, ModuleType)):
        compiled.__module__, _, owner = label(base.target).partition(":")
        compiled.__name__ = base.name
        compiled.__qualname__ = f"{owner}.{base.name}".lstrip(".")


def _remarks(entry: Entry) -> tuple[list[str], list[str]]:
    """What to warn of, and what only a report need say."""
    base, warnings, notes = entry.base, list[str](), list[str]()
    rejected, swallowed = lost_keywords(base.function, entry.replacement)
    for names, verb, remarks in (rejected, "reject", warnings), (swallowed, "swallow", notes):
        if names:
            remarks.append(
                f"the original's decorators accept {', '.join(map(repr, names))}, which the "
                f"replacement would {verb}; decorate it alike"
            )
    holders, routes = install.unreached(entry)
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
