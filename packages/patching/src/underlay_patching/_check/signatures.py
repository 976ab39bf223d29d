"""What a callable really accepts, seen through its decorators."""

import contextlib
import dis
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from types import FunctionType, MethodType
from typing import Any

from .._libraries import cpython, torch

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_MAX_WRAPPERS = 200


class Callee:
    """One function that a call passes through, and where its signature sends each argument.

    Not `Signature.bind`, which in some releases mistakes a keyword that shares its name with a
    positional-only parameter, and which would make the check cubic in the number of parameters.
    """

    def __init__(self, function: Any, signature: Signature) -> None:
        self.function, self.signature = function, signature
        self.parameters = list(signature.parameters.values())
        self.named = {p.name: p for p in self.parameters if p.kind not in _VARIADIC}
        self.positional = [p for p in self.parameters if p.kind in _POSITIONAL]
        self.position = {p.name: index for index, p in enumerate(self.positional)}
        self.args = next((p for p in self.parameters if p.kind is p.VAR_POSITIONAL), None)
        self.kwargs = next((p for p in self.parameters if p.kind is p.VAR_KEYWORD), None)
        self.takes_anything = bool(self.args and self.kwargs)
        # It is `(*args, **kwargs)`, at most with the likes of `self` in front.
        self.only_forwards = self.takes_anything and all(
            p.kind in _POSITIONAL and p.default is p.empty for p in self.named.values()
        )

    def at(self, index: int) -> Parameter | None:
        return self.positional[index] if index < len(self.positional) else self.args

    def keyword(self, name: str) -> Parameter | None:
        parameter = self.named.get(name)
        if parameter is None or parameter.kind is parameter.POSITIONAL_ONLY:
            return self.kwargs
        return parameter

    def filled(self, parameter: Parameter, count: int) -> bool:
        return self.position.get(parameter.name, count) < count

    def required(self, count: int) -> dict[str, Parameter]:
        """What a call with `count` positional arguments has yet to give."""
        left = (p for p in self.named.values() if not self.filled(p, count))
        return {p.name: p for p in left if p.default is p.empty}


def name_of(function: object) -> str:
    """The name that a callable was written under, not one that `functools.wraps` lent it."""
    inner = function
    for _ in range(_MAX_WRAPPERS):
        if not isinstance(inner, FunctionType):
            break
        name, wrapped = inner.__code__.co_qualname, getattr(inner, "__wrapped__", None)
        if wrapped is None or "<locals>" not in name or not _own(inner).takes_anything:
            return name.rpartition("<locals>.")[2]
        inner = wrapped
    if isinstance(function, property):
        return name_of(function.fget)
    name = getattr(function, "__qualname__", None) or f"{type(function).__qualname__} object"
    return name.rpartition("<locals>.")[2]


def callees(function: Any, depth: int = 0) -> list[Callee]:
    """The functions that a call passes through, outermost first, each with its own signature.

    It ends at the first that does not take `*args` and `**kwargs`. `ValueError` if one of them
    has no signature.
    """
    if depth > _MAX_WRAPPERS:
        raise ValueError(f"it has more than {_MAX_WRAPPERS} wrappers, or wraps itself")
    inside = functools.partial(callees, depth=depth + 1)
    if isinstance(function, MethodType):
        return _bound(inside(function.__func__), lambda stub: MethodType(stub, object()))
    if isinstance(function, functools.partial):
        args, kwargs = function.args, function.keywords
        return _bound(inside(function.func), lambda stub: functools.partial(stub, *args, **kwargs))
    if torch.is_module(function):
        return inside(torch.uncompiled(function).forward)

    wrapped = None if isinstance(function, type) else getattr(function, "__wrapped__", None)
    if isinstance(function, FunctionType):
        chain = [_own(function)]
    elif not isinstance(function, type) and isinstance(type(function).__call__, FunctionType):
        chain = inside(MethodType(type(function).__call__, function))
    elif wrapped is not None:
        return inside(wrapped)  # written in C, as `lru_cache` is
    else:
        return [Callee(function, cpython.signature(function))]

    if not chain[-1].takes_anything:
        return chain
    declared = getattr(function, "__signature__", None)
    if isinstance(declared, Signature) and declared is not getattr(wrapped, "__signature__", None):
        return [*chain, Callee(inspect.unwrap(function), declared)]
    return chain if wrapped is None else chain + inside(wrapped)


def _own(function: FunctionType) -> Callee:
    bare = cpython.duplicate(function)
    vars(bare).clear()
    return Callee(function, inspect.signature(bare))


def _bound(chain: list[Callee], bind: Callable[[Any], Callable[..., Any]]) -> list[Callee]:
    def narrowed(callee: Callee) -> Callee:
        def stub() -> None: ...

        stub.__signature__ = callee.signature  # type: ignore[attr-defined]
        return Callee(callee.function, inspect.signature(bind(stub)))

    return list(map(narrowed, chain))


def as_called(chain: list[Callee]) -> Callee:
    """The innermost callee, behind the leading parameters that its wrappers name for themselves."""
    *wrappers, inner = chain
    for wrapper in reversed(wrappers):
        leading = wrapper.positional[:]
        covered = inner.positional[: len(leading)]
        for index, parameter in enumerate(covered):
            leading[index] = leading[index].replace(annotation=parameter.annotation)
        parameters = leading + inner.parameters[len(covered) :]
        with contextlib.suppress(ValueError):  # they do not line up: the wrapper does not forward
            inner = Callee(inner.function, inner.signature.replace(parameters=parameters))
    return inner


def as_judged(chain: list[Callee]) -> Callee:
    """A replacement's own signature, or what it wraps while it only forwards."""
    end = next((i for i, callee in enumerate(chain) if not callee.only_forwards), len(chain))
    return as_called(chain[: end + 1])


def function_kind(chain: list[Callee]) -> str:
    """What a call gives back. A plain wrapper hands on the coroutine or generator within it."""
    for callee in chain:
        if inspect.isasyncgenfunction(callee.function):
            return "an async generator"
        if inspect.iscoroutinefunction(callee.function):
            return "an async function"
        if inspect.isgeneratorfunction(callee.function):
            return "a generator"
        code = getattr(callee.function, "__code__", None)
        if code and code.co_qualname.endswith("contextmanager.<locals>.helper"):
            break
    return "a plain function"


def lost_keywords(original: object, replacement: object) -> tuple[list[str], bool]:
    """The keywords that only the original's decorators take, unless the replacement just passes
    its arguments on; and whether it would swallow them rather than reject them."""
    try:
        old, new = callees(original), callees(replacement)
    except (TypeError, ValueError):
        return [], False
    lost = _hidden_keywords(old) - _hidden_keywords(new) - new[-1].named.keys()
    return [] if new[-1].only_forwards else sorted(lost), bool(new[-1].kwargs)


def _hidden_keywords(chain: list[Callee]) -> set[str]:
    """Keywords that the decorators take for themselves, which the signature does not show."""
    names = {name for wrapper in chain[:-1] for name in _taken_keywords(wrapper)}
    return names - chain[-1].signature.parameters.keys()


def _taken_keywords(wrapper: Callee) -> Iterator[str]:
    """Its keyword-only parameters, and each `name` in its `kwargs.pop(name)`."""
    yield from wrapper.named.keys() - wrapper.position
    if not isinstance(function := wrapper.function, FunctionType):
        return
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    free = {name: held for name, cell in cells for held in gc.get_referents(cell)}
    steps = [step for step in dis.get_instructions(function) if step.opname != "EXTENDED_ARG"]
    for owner, method, key in zip(steps, steps[1:], steps[2:], strict=False):
        # From 3.13, one instruction may name two variables; the last is on top of the stack.
        loaded = owner.argval[-1:] if isinstance(owner.argval, tuple) else (owner.argval,)
        if loaded == (wrapper.parameters[-1].name,) and method.argval == "pop":
            name = key.argval if key.opname == "LOAD_CONST" else free.get(key.argval)
            if isinstance(name, str):
                yield name
