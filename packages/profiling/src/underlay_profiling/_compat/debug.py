"""Printing what a function is called with, and what a module's weights look like."""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict, Unpack, cast, overload

from .._libraries.tensors import FEW_VALUES, describe, describe_array
from .._recording.decorate import is_coroutine, like, name_of
from .._recording.dynamo import F

_indent = contextvars.ContextVar("fdebug_indent", default="")
_ANY_ARGUMENTS = inspect.Signature(
    [
        inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL),
        inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD),
    ]
)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Functions written in C, torch's among them.
        return _ANY_ARGUMENTS


def _named_arguments(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[tuple[str, str, object]]:
    """Yield the parameter, the label and the value of each argument, defaults included."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:  # Show what came, and let the function itself say what is wrong with it.
        yield from ((p, p, value) for p, value in zip(signature.parameters, args, strict=False))
        yield from ((name, name, value) for name, value in kwargs.items())
        return
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            yield from ((name, f"{name}[{index}]", item) for index, item in enumerate(value))
        elif kind is inspect.Parameter.VAR_KEYWORD:
            yield from ((name, keyword, item) for keyword, item in value.items())
        else:
            yield name, name, value


def _say(line: str) -> None:
    print(f"{_indent.get()}{line}\n", end="", flush=True)  # One write, so threads keep lines whole.


def _traced(function: F, hidden: frozenset[str], print_input: bool, print_output: bool) -> F:
    if isinstance(function, staticmethod | classmethod):
        inner = _traced(function.__func__, hidden, print_input, print_output)
        return cast(F, type(function)(inner))
    if not callable(function):
        raise TypeError(
            f"fdebug decorates a function, got {type(function).__name__}; "
            "its options are keywords, as in @fdebug(exclude=['self'])"
        )
    name, signature = name_of(function), _signature(function)
    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    if (unknown := hidden - signature.parameters.keys()) and not takes_any_keyword:
        raise ValueError(
            f"cannot exclude {', '.join(sorted(unknown))}: "
            f"the parameters of {name} are {', '.join(signature.parameters) or 'none'}"
        )

    @contextlib.contextmanager
    def announced(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
        shown = (
            f"{label}={describe(value)}"
            for parameter, label, value in _named_arguments(signature, args, kwargs)
            if parameter not in hidden and label not in hidden
        )
        _say(f"{name}({', '.join(shown) if print_input else '...'})")
        outer = _indent.get()
        _indent.set(outer + "  ")
        try:
            yield
        except BaseException as error:
            _indent.set(outer)
            _say(f"{name} raised {type(error).__name__}: {error}")
            raise
        _indent.set(outer)

    def returned(result: Any) -> Any:
        if print_output:
            _say(f"{name} -> {describe(result)}")
        return result

    def call(*args: Any, **kwargs: Any) -> Any:
        with announced(args, kwargs):
            result = function(*args, **kwargs)
        return returned(result)

    async def wait(*args: Any, **kwargs: Any) -> Any:
        with announced(args, kwargs):
            result = await function(*args, **kwargs)
        return returned(result)

    return cast(F, like(function, wait if is_coroutine(function) else call))


class _Options(TypedDict, total=False):
    exclude: str | Iterable[str] | None
    print_input: bool
    print_output: bool


@overload
def fdebug(fn: F, **options: Unpack[_Options]) -> F: ...
@overload
def fdebug(*, func: F, **options: Unpack[_Options]) -> F: ...
@overload
def fdebug(fn: None = None, **options: Unpack[_Options]) -> Callable[[F], F]: ...
def fdebug(
    fn: F | None = None,
    *,
    func: F | None = None,
    exclude: str | Iterable[str] | None = None,
    print_input: bool = True,
    print_output: bool = True,
) -> F | Callable[[F], F]:
    """Print each call of a function or coroutine, and then its result or exception.

    Every argument is shown by name, defaults and `*args` too, except those named in `exclude`.
    Tensors and arrays are shown as type, shape and device, with their values when there are at
    most eight. Calls made inside a call are indented.

    >>> @fdebug(exclude=["token"])
    ... def scale(token, *values, by=2):
    ...     return [value * by for value in values]
    >>> _ = scale("secret", 1, 5)
    scale(values[0]=1, values[1]=5, by=2)
    scale -> [2, 10]
    """
    hidden = frozenset([exclude] if isinstance(exclude, str) else exclude or ())

    def decorate(function: F) -> F:
        return _traced(function, hidden, print_input, print_output)

    if fn is not None and func is not None:
        raise TypeError("fdebug takes one function, but got both fn and func")
    fn = func if fn is None else fn
    return decorate if fn is None else decorate(fn)


def _first_named(module: Any) -> tuple[str, Any]:
    if not hasattr(module, "named_parameters"):
        raise TypeError(f"expected a torch.nn.Module, got {type(module).__name__}")
    for name, parameter in module.named_parameters():
        return name, parameter
    raise ValueError(f"this {type(module).__name__} has no parameters")


def first_param(module: Any) -> Any:
    """Return the first parameter of a torch module, or raise `ValueError` if it has none.

    It is the quick way to a model's device and dtype: `first_param(model).device`.
    """
    return _first_named(module)[1]


def print_first_param(module: Any) -> None:
    """Print the name, type, shape, device and first values of a module's first parameter.

    Call it before and after a step, or on each rank, to see whether the weights move or agree.
    """
    name, parameter = _first_named(module)
    text = f"{name}: {describe_array(parameter, most=0)}"
    with contextlib.suppress(RuntimeError, ValueError):  # Meta and lazy parameters hold no values.
        values = parameter.detach().flatten()[:FEW_VALUES].tolist()
        more = ", ..." * (parameter.numel() > FEW_VALUES)
        text += f" = [{', '.join(f'{value:.6g}' for value in values)}{more}]"
    print(text)
