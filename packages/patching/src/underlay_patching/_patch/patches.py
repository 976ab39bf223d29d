"""`patch`, the handle that it returns, and the list of patches in force."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

from .._apply import install
from .._apply.install import Override
from .._apply.members import label, module_name, shadowing
from .._apply.slots import Journal
from .._check.signatures import name_of
from .._errors import PatchError, caller, describe, warn
from .._verify.recorder import VerifyReport, recording
from .._verify.tolerance import Tolerance
from . import imports
from .plans import Examples, Plan, Request, Variants, approved
from .reports import PatchTargetReport

_active: "tuple[Patch, ...]" = ()


class Patch:
    """One replaced attribute or entry, as `patch` returns it. A `with` block undoes it at the end.

    Attributes:
        target: The module, class, instance or registry; while pending, the string that names it.
        name: The attribute; for an entry, the registry's name and the key, as `"LOSSES['lm']"`.
        module: The name of the module that defines the target, or an instance's class.
        replacement: The chosen variant, as it was written; `None` while pending.
        original: The layer now beneath this one, which takes the same arguments as the
            replacement; for a property, its getter. `None` while pending.
        state: `"pending"` until the module is imported, then `"active"` or `"refused"`; at last,
            `"undone"`.
        error: The `PatchError` of a pending patch that was refused, or `None`.
        aliases: Whether other holders of the original follow it.
        applied_by: The name of its `PatchSet`, or else of the module that called `patch`.
        applied_at: The `file:line` of that call.
    """

    # These are on the class, as an older pickle lacks them.
    aliases: bool = True
    _override: Override | None = None
    _applied_to: str | None = None

    def __init__(self, asked: Request, applied_by: str | None = None) -> None:
        frame = caller()[0]
        self.target: Any = asked.target
        self.name: str = asked.name
        is_named = isinstance(asked.target, str)
        self.module: str = imports.split(asked.target)[0] if is_named else module_name(asked.target)
        self.replacement: Any = None
        self.original: Any = None
        self.state: Literal["pending", "active", "refused", "undone"] = "pending"
        self.aliases = asked.aliases
        self.error: PatchError | None = None
        self.applied_by: str = applied_by or frame.f_globals.get("__name__", "?")
        self.applied_at: str = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        self._request = asked

    @property
    def shadowed_by(self) -> list[type]:
        """The subclasses, as of now, whose own method means that the patch never runs there."""
        return shadowing(self.target, self.name) if isinstance(self.target, type) else []

    def undo(self) -> None:
        """Take this patch out, whatever lies above or beneath it. A second call does nothing.

        An attribute that someone else has changed since is left as it is, with a `PatchWarning`.
        """
        withdraw([self])

    @contextlib.contextmanager
    def verify(
        self, rtol: float | None = None, atol: float | None = None, *, calls: int = 3
    ) -> Iterator[VerifyReport]:
        """Compare the replacement with the original on the real calls of a `with` block.

        The first few calls run both versions from the same state, and compare their outputs, their
        gradients and what each did to its arguments. The program goes on as if only the
        replacement had run. A patch that has been undone is applied again for the block.

        Args:
            rtol: With `atol`, the error to allow. By default both follow the type, and 16-bit
                results are judged against the original in float32.
            calls: How many calls of each kind to compare. Calls are of one kind if their
                arguments have the same types, and tensors the same axes of size 1.

        Raises:
            PatchError: On leaving the block, if the patch never ran or differed.

        >>> class Mean:
        ...     def of(self, xs): return sum(xs) / len(xs)
        >>> with patch(Mean, "of", lambda self, xs: sum(xs) / 2) as p, p.verify():
        ...     Mean().of([1, 2]), Mean().of([1, 2, 6])
        Traceback (most recent call last):
        underlay_patching._errors.PatchError: ...on call 2, ... expected 3.0, got 4.5
        """
        tolerance = Tolerance(rtol, atol)
        if self.state == "pending":
            imports.load(self.module)
        if self.error:
            raise self.error
        with contextlib.ExitStack() as stack:
            if self.state == "undone":
                apply(stack.enter_context(self), "undone")
            yield stack.enter_context(recording("patch", overrides_of([self]), tolerance, calls))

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
            f"<Patch of {self._title}{chosen}, {self.state}, "
            f"by {self.applied_by} at {self.applied_at}>"
        )

    @property
    def _title(self) -> str:
        return self._applied_to or f"{label(self.target)}.{self.name}"

    def _imported(self) -> None:
        try:
            apply(self)
        except PatchError as error:
            # Raising would fail someone else's import, of a library that works unpatched.
            self.state, self.error = "refused", error
            warn(f"the patch from {self.applied_at} was not applied:\n{error}")


def overrides_of(handles: Iterable[Patch]) -> dict[Override, str]:
    """Of those that are active, each with its title."""
    return {handle._override: handle._title for handle in handles if handle._override}


def apply(handle: Patch, state: str = "pending") -> None:
    """Apply a patch, unless another thread takes it out of `state` first."""
    planned = {handle: approved([handle._request])[0]}
    Journal().commit(lambda journal: activate(journal, planned if handle.state == state else {}))


def activate(journal: Journal, planned: dict[Patch, Plan]) -> None:
    for handle, plan in planned.items():
        override, report = plan.override, plan.report
        assert override
        base, override.handle = override.base, handle
        # Ready before the first call can come, from any thread.
        journal.assign(handle, original=base.callable(override.with_receiver))
        try:
            install.install(journal, override)
        except (AttributeError, TypeError, ValueError, KeyError) as error:
            problem = f"it cannot be assigned ({describe(error)})"
            refusal = PatchTargetReport(report.target, report.name, problems=(problem,))
            raise PatchError(str(refusal)) from error
        journal.assign(handle, target=base.target, name=base.name, module=override.module)
        journal.assign(handle, replacement=override.replacement, state="active")
        journal.assign(handle, _override=override, _applied_to=report.title)
    if planned:
        journal.put(globals(), "_active", (*_active, *planned))


def deactivate(journal: Journal, handles: Sequence[Patch]) -> list[str]:
    """Undo patches, the last first. Returns a sentence for each thing that had to stay."""
    overrides = list(overrides_of(handles))
    left = install.remove_all(journal, overrides) if overrides else []
    for handle in handles:
        imports.cancel(handle._imported)
        if handle.state != "refused":
            journal.assign(handle, state="undone", _override=None)
    if overrides:
        journal.put(globals(), "_active", tuple(each for each in _active if each._override))
    return left


def withdraw(handles: Sequence[Patch]) -> bool:
    """Undo patches. False if something had to stay."""
    return Journal().insist(lambda journal: deactivate(journal, handles))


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
    examples: Examples | None = None,
    rtol: float | None = None,
    atol: float | None = None,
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
        examples: `(args, kwargs)` for `target.name`, on which the two are compared as in
            `Patch.verify`; or a function that returns such a list when it is needed.
        rtol: With `atol`, the error to allow on the examples. By default both follow the type.
        allow: Parameters that are new, or have another default, on purpose.
        aliases: Also change the other holders of the original: copies made by `from module import
            name`, the registries, partials and defaults of its package, and the bound methods
            that hooks keep. Those through which the replacement calls the original stay.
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
    options = requires, pin, examples, allow, aliases, compile, force
    asked = Request(target, name, replacement, *options, tolerance=Tolerance(rtol, atol))
    del replacement  # a reference that nothing accounts for would cost a search of the heap
    return start(asked)


class ItemOptions(TypedDict, total=False):
    requires: str | Iterable[str] | None
    pin: str | Iterable[str] | None
    examples: Examples | None
    rtol: float | None
    atol: float | None
    allow: str | Iterable[str]
    compile: Mapping[str, Any] | bool | None
    force: bool


def item_request(
    mapping: object, key: object, replacement: Variants, given: ItemOptions
) -> Request:
    options: dict[str, Any] = {**given}
    if unknown := options.keys() - ItemOptions.__optional_keys__:
        known = ", ".join(ItemOptions.__annotations__)
        raise TypeError(f"unexpected keyword {min(unknown)!r}; an entry's patch takes {known}")
    tolerance = Tolerance(options.pop("rtol", None), options.pop("atol", None))
    pins = options.pop("pin", None)
    return Request(
        mapping, key, replacement, pins=pins, tolerance=tolerance, is_item=True, **options
    )


def patch_item(
    mapping: object, key: object, replacement: Variants, **options: Unpack[ItemOptions]
) -> Patch:
    """Replace one entry of a registry, with the checks and the keywords of `patch`.

    Args:
        mapping: A dict or anything else that takes `mapping[key] = value`, or a string
            `"module:NAME"`, which is imported at once.
        key: An entry that exists. No other holder of its function changes.

    Raises:
        PatchError: It was refused, and nothing has changed.

    >>> LOSSES = {"l1": lambda a, b: abs(a - b)}
    >>> with patch_item(LOSSES, "l1", lambda a, b: max(a - b, b - a), examples=[((1, 3), {})]):
    ...     LOSSES["l1"](5, 2)
    3
    """
    return start(item_request(mapping, key, replacement, options), wait=False)


def start(asked: Request, wait: bool = True) -> Patch:
    """Apply a request now, or with `wait` when its module is imported."""
    handle = Patch(asked)
    try:
        if not (wait and isinstance(asked.target, str) and _postponed(handle, asked)):
            apply(handle)
        return handle
    except BaseException:  # the caller will have no handle to undo it with
        handle.undo()
        raise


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
