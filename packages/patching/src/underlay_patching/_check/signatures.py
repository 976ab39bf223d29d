"""What a callable really accepts, seen through its decorators."""

import contextlib
import dis
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from inspect import Parameter, Signature
from types import FunctionType, MethodType
from typing import Any

from .._libraries import cpython, torch

VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_MAX_WRAPPERS = 200


@dataclass(frozen=True)
class Shell:
    """One function that a call passes through."""

    function: Any
    signature: Signature

    @property
    def is_open(self) -> bool:
        """Whether it has both `*args` and `**kwargs`."""
        return sum(p.kind in VARIADIC for p in self.signature.parameters.values()) == 2

    @property
    def only_forwards(self) -> bool:
        """Whether it is `(*args, **kwargs)`, at most with the likes of `self` in front."""
        return self.is_open and all(
            p.kind in VARIADIC or (p.kind in POSITIONAL and p.default is p.empty)
            for p in self.signature.parameters.values()
        )


def name_of(function: object) -> str:
    """The name that a callable was written under, not one that `functools.wraps` lent it."""
    inner = function
    for _ in range(_MAX_WRAPPERS):
        if not isinstance(inner, FunctionType):
            break
        code = inner.__code__
        if not (hasattr(inner, "__wrapped__") and Shell(inner, _own_signature(inner)).is_open):
            return code.co_qualname.rpartition("<locals>.")[2]
        if "<locals>" not in code.co_qualname:
            return code.co_qualname
        inner = inner.__wrapped__
    if isinstance(function, property):
        return name_of(function.fget)
    name = getattr(function, "__qualname__", None) or f"{type(function).__qualname__} object"
    return name.rpartition("<locals>.")[2]


def shells(function: Any, depth: int = 0) -> list[Shell]:
    """The functions that a call passes through, outermost first, each with its own signature.

    It ends at the first that does not take `*args` and `**kwargs`. `ValueError` if one of them
    has no signature.
    """
    if depth > _MAX_WRAPPERS:
        raise ValueError(f"it has more than {_MAX_WRAPPERS} wrappers, or wraps itself")
    inside = functools.partial(shells, depth=depth + 1)
    if isinstance(function, MethodType):
        return _bound(inside(function.__func__), lambda stub: MethodType(stub, object()))
    if isinstance(function, functools.partial):
        args, kwargs = function.args, function.keywords
        return _bound(inside(function.func), lambda stub: functools.partial(stub, *args, **kwargs))
    if torch.is_module(function):
        return inside(torch.uncompiled(function).forward)

    wrapped = None if isinstance(function, type) else getattr(function, "__wrapped__", None)
    if isinstance(function, FunctionType):
        found = [Shell(function, _own_signature(function))]
    elif not isinstance(function, type) and isinstance(type(function).__call__, FunctionType):
        found = inside(MethodType(type(function).__call__, function))
    elif wrapped is not None:
        return inside(wrapped)  # written in C, as `lru_cache` is
    else:
        return [Shell(function, cpython.signature(function))]

    if not found[-1].is_open:
        return found
    declared = getattr(function, "__signature__", None)
    if isinstance(declared, Signature) and declared is not getattr(wrapped, "__signature__", None):
        return [*found, Shell(inspect.unwrap(function), declared)]
    return found if wrapped is None else found + inside(wrapped)


def _own_signature(function: FunctionType) -> Signature:
    bare = cpython.duplicate(function)
    vars(bare).clear()
    return inspect.signature(bare)


def _bound(found: list[Shell], bind: Callable[[Any], Callable[..., Any]]) -> list[Shell]:
    def narrowed(signature: Signature) -> Signature:
        def stub() -> None: ...

        stub.__signature__ = signature  # type: ignore[attr-defined]
        return inspect.signature(bind(stub))

    return [replace(shell, signature=narrowed(shell.signature)) for shell in found]


def as_called(found: list[Shell]) -> Shell:
    """The innermost shell, behind the leading parameters that its wrappers name for themselves."""
    signature = found[-1].signature
    for shell in reversed(found[:-1]):
        leading = [p for p in shell.signature.parameters.values() if p.kind in POSITIONAL]
        inner = list(signature.parameters.values())
        covered = [p for p in inner if p.kind in POSITIONAL][: len(leading)]
        for index, parameter in enumerate(covered):
            leading[index] = leading[index].replace(annotation=parameter.annotation)
        with contextlib.suppress(ValueError):  # they do not line up: the wrapper does not forward
            signature = signature.replace(parameters=leading + inner[len(covered) :])
    return replace(found[-1], signature=signature)


def as_judged(found: list[Shell]) -> Shell:
    """A replacement's own signature, or what it wraps while it only forwards."""
    end = next((i for i, shell in enumerate(found) if not shell.only_forwards), len(found))
    return as_called(found[: end + 1])


def flavour(found: list[Shell]) -> str:
    """What a call gives back. A plain wrapper hands on the coroutine or generator within it."""
    for shell in found:
        if inspect.isasyncgenfunction(shell.function):
            return "an async generator"
        if inspect.iscoroutinefunction(shell.function):
            return "an async function"
        if inspect.isgeneratorfunction(shell.function):
            return "a generator"
        code = getattr(shell.function, "__code__", None)
        if code and code.co_qualname.endswith("contextmanager.<locals>.helper"):
            break
    return "a plain function"


def hidden_keywords(found: list[Shell]) -> set[str]:
    """Keywords that the decorators take for themselves, which the signature does not show."""
    names = {name for shell in found[:-1] for name in _taken_keywords(shell)}
    return names - found[-1].signature.parameters.keys()


def _taken_keywords(shell: Shell) -> Iterator[str]:
    """The keyword-only parameters of a wrapper, and each `name` in its `kwargs.pop(name)`."""
    parameters = list(shell.signature.parameters.values())
    yield from (p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
    if not isinstance(shell.function, FunctionType):
        return
    cells = zip(shell.function.__code__.co_freevars, shell.function.__closure__ or (), strict=True)
    free = {name: held for name, cell in cells for held in gc.get_referents(cell)}
    steps = [s for s in dis.get_instructions(shell.function) if s.opname != "EXTENDED_ARG"]
    for owner, method, key in zip(steps, steps[1:], steps[2:], strict=False):
        # From 3.13, one instruction may name two variables; the last is on top of the stack.
        loaded = owner.argval[-1:] if isinstance(owner.argval, tuple) else (owner.argval,)
        if loaded == (parameters[-1].name,) and method.argval == "pop":
            name = key.argval if key.opname == "LOAD_CONST" else free.get(key.argval)
            if isinstance(name, str):
                yield name
