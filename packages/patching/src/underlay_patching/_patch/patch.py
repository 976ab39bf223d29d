"""`patch`, the handle that it returns, and the list of patches in force."""

from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, Literal, Self

from .._apply import install
from .._apply.members import label, shadowing
from .._apply.slots import lock
from .._check.signatures import name_of
from .._errors import PatchError, caller, describe, warn
from .._verify.examples import Example
from . import imports
from .imports import split
from .plans import Plan, Request, Variants, make_plan
from .reports import PatchTargetReport

_active: "tuple[Patch, ...]" = ()


class Patch:
    """One replaced attribute, as `patch` returns it. A `with` block undoes it at the end.

    Attributes:
        target: The module, class or instance; while pending, the string that names it.
        name: The attribute.
        module: The name of the module that defines the target, or an instance's class.
        replacement: The chosen variant, as it was written; `None` while pending.
        original: The layer now beneath this one, which takes the same arguments as the
            replacement; for a property, its getter. `None` while pending.
        state: `"pending"` until the module is imported, then `"active"` or `"refused"`; at last,
            `"undone"`.
        error: The `PatchError` of a pending patch that was refused, or `None`.
        applied_by: The name of its `PatchSet`, or else of the module that called `patch`.
        applied_at: The `file:line` of that call.
    """

    def __init__(self, asked: Request, applied_by: str | None = None) -> None:
        frame = caller()[0]
        self.target: Any = asked.target
        self.name: str = asked.name
        self.module: str = _module_of(asked.target)
        self.replacement: Any = None
        self.original: Any = None
        self.state: Literal["pending", "active", "refused", "undone"] = "pending"
        self.error: PatchError | None = None
        self.applied_by: str = applied_by or frame.f_globals.get("__name__", "?")
        self.applied_at: str = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        self._request = asked
        self._entry: install.Entry | None = None

    @property
    def shadowed_by(self) -> list[type]:
        """The subclasses, as of now, whose own method means that the patch never runs there."""
        return shadowing(self.target, self.name) if isinstance(self.target, type) else []

    def undo(self) -> None:
        """Take this patch out, whatever lies above or beneath it. A second call does nothing.

        An attribute that someone else has changed since is left as it is, with a `PatchWarning`.
        """
        withdraw([self])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __cache_key__(self) -> tuple[object, ...]:
        """For underlay-diskcache: a replacement holds its patch only to call the original."""
        return self.module, self.name, self.original

    def __repr__(self) -> str:
        chosen = "" if self.replacement is None else f" with {name_of(self.replacement)}"
        return (
            f"<Patch of {label(self.target)}.{self.name}{chosen}, {self.state}, "
            f"by {self.applied_by} at {self.applied_at}>"
        )

    def _imported(self, module: ModuleType) -> None:
        try:
            commit([(self, make_plan(self._request))])
        except PatchError as error:
            # Raising would fail someone else's import, of a library that works unpatched.
            self.state, self.error = "refused", error
            warn(f"the patch from {self.applied_at} was not applied:\n{error}")


def _module_of(target: object) -> str:
    if isinstance(target, str):
        return split(target)[0]
    if isinstance(target, ModuleType):
        return target.__name__
    return (target if isinstance(target, type) else type(target)).__module__


def commit(planned: Sequence[tuple[Patch, Plan]]) -> None:
    """Put plans in force, all or none."""
    for _, plan in planned:
        for message in plan.warnings:
            warn(message)  # first, as a filter may turn it into an error
    with lock():
        done: list[Patch] = []
        try:
            for handle, plan in planned:
                if handle.state == "pending":  # or another thread has undone it meanwhile
                    _activate(handle, plan)
                    done.append(handle)
        except BaseException:
            withdraw(done)
            raise


def _activate(handle: Patch, plan: Plan) -> None:
    target = plan.base.target
    # Ready before the first call can come, from any thread.
    handle.original = plan.base.callable(plan.with_receiver)
    try:
        handle._entry = install.install(plan)
    except (AttributeError, TypeError) as error:
        problem = f"it cannot be assigned ({describe(error)})"
        report = PatchTargetReport(label(target), handle.name, problems=(problem,))
        raise PatchError(str(report)) from error
    handle.target, handle.module = target, _module_of(target)
    handle.replacement, handle.state = plan.replacement, "active"
    _publish((*_active, handle), handle._entry)


def withdraw(handles: Sequence[Patch]) -> bool:
    """Undo patches, the last first. False if a change by someone else had to stay."""
    left = []
    with lock():
        for handle in reversed(handles):
            imports.cancel(handle._imported)
            entry, handle._entry = handle._entry, None
            if handle.state != "refused":
                handle.state = "undone"
            if entry:
                left += install.remove(entry)
                _publish(tuple(other for other in _active if other is not handle), entry)
    if left:
        warn(f"someone else changed {', '.join(left)} after it was patched; that change stays")
    return not left


def _publish(patches: tuple[Patch, ...], changed: install.Entry) -> None:
    # `original` is a plain attribute, kept up to date here, because replacements read it on
    # every call, under `torch.compile` too.
    global _active
    names = {stack.name for stack in changed.stacks}  # not the stacks: a subclass has its own
    for handle in patches:
        if handle._entry and handle.name in names:
            handle.original = handle._entry.beneath()
    _active = patches


def active_patches() -> tuple[Patch, ...]:
    """The patches in force, in the order applied: the very same tuple until one changes.

    >>> import textwrap
    >>> with patch(textwrap, "dedent", lambda text: text):
    ...     print(active_patches()[-1])
    <Patch of textwrap.dedent with <lambda>, active, by ... at ...>
    """
    return _active


def patch(
    target: object,
    name: str,
    replacement: Variants,
    *,
    requires: str | Iterable[str] | None = None,
    pin: str | Iterable[str] | None = None,
    examples: Iterable[Example] | None = None,
    allow: str | Iterable[str] = (),
    aliases: bool = True,
    compile: Mapping[str, Any] | bool | None = None,
    force: bool = False,
) -> Patch:
    """Replace `target.name`, for the whole process, if the replacement passes `check`.

    Args:
        target: A module, class or instance, or a string `"module"` or `"module:Class"`. A module
            that is not imported yet is patched when it is; a refusal then is a `PatchWarning`.
        name: A function, method, static or class method, property or callable object there.
        replacement: A callable, or a list of which the first that fits is used.
        requires: A requirement, such as `"transformers>=4.53"`, that must be met.
        pin: One or more values of `fingerprint`, of which the original must have one.
        examples: `(args, kwargs)` for `target.name`, on which the two must give the same result;
            floats and tensors within tolerance.
        allow: Parameters that are new, or have another default, on purpose.
        aliases: Also rebind the copies that `from module import name` has made, except those
            through which the replacement reaches the original.
        compile: Keywords for `torch.compile`, to pass the replacement through it.
        force: Go ahead although no signature fits. `requires`, `pin` and `examples` still hold.

    Raises:
        PatchError: It was refused, and nothing has changed.

    >>> class Greeter:
    ...     def greet(self, name): return f"Hello, {name}"
    >>> with patch(Greeter, "greet", lambda self, name: p.original(self, name) + "!") as p:
    ...     Greeter().greet("Ada")
    'Hello, Ada!'
    >>> Greeter().greet("Ada")
    'Hello, Ada'
    """
    asked = Request(
        target, name, replacement, requires, pin, examples, allow, aliases, compile, force
    )
    handle = Patch(asked)
    if isinstance(target, str) and _postponed(handle, asked):
        return handle
    commit([(handle, make_plan(asked))])
    return handle


def _postponed(handle: Patch, asked: Request) -> bool:
    """Leave a patch for the import of its module, having refused now what can be known now."""
    module = handle.module
    problems, missing = asked.unmet(), imports.first_missing(module)
    parent, _, last = (missing or "").rpartition(".")
    if missing and not parent:
        problems.append(f"no module named {missing!r} is installed")
    elif last[:1].isupper():
        problems.append(f'there is no such module; for a class, write "{parent}:{last}"')
    if problems:
        raise PatchError(str(PatchTargetReport(asked.target, asked.name, None, tuple(problems))))
    if missing:  # its package may yet provide it by other means
        warn(f"there is no file for the module {missing!r}, so this patch may never apply")
    return imports.when_imported(module, handle._imported)
