"""Running a context manager around a call, whatever kind of callable makes it."""

import functools
import inspect
import sys
import warnings
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType
from typing import Any, TypeAlias, cast

from .dynamo import F, is_compiling

Manager: TypeAlias = Callable[[], AbstractContextManager[object]]

_LAZY_TYPES = CoroutineType, GeneratorType, AsyncGeneratorType


def name_of(function: object) -> str:
    """The `__qualname__` of a function, of a partial's function or of an object's class."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__qualname__)


def is_coroutine(function: object) -> bool:
    return _is(inspect.iscoroutinefunction, function)


def _is(kind: Callable[[object], bool], function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return kind(function) or kind(type(function).__call__)


def _hides_lazy_function(function: Callable[..., Any]) -> bool:
    """Whether another decorator lies between us and a coroutine or generator function."""
    if is_compiling():
        return False
    code = getattr(inspect.unwrap(function), "__code__", None)
    lazy = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
    return isinstance(code, CodeType) and bool(code.co_flags & lazy)


def wrap(function: F, manager: Manager, *, whole: bool = False) -> F:
    """A function of the same kind that enters a new `manager()` for each call.

    For a generator that means each resumption, or with `whole`, its life from start to end.
    """
    if isinstance(function, staticmethod | classmethod):
        return cast(F, type(function)(wrap(function.__func__, manager, whole=whole)))
    if not callable(function):
        hint = "; put the decorator below @property" if isinstance(function, property) else ""
        raise TypeError(f"expected a function to decorate, got {type(function).__name__}{hint}")
    life: Manager = manager if whole else nullcontext
    step: Manager = nullcontext if whole else manager

    def call(*args: Any, **kwargs: Any) -> Any:
        with manager():
            return function(*args, **kwargs)

    def hand_over(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        if not is_compiling() and isinstance(result, _LAZY_TYPES):
            message = (
                f"{name_of(function)} returns its {type(result).__name__} through a plain wrapper, "
                "so this decorator covers only the making of it; put it directly above the def"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return result

    async def wait(*args: Any, **kwargs: Any) -> Any:
        with manager():
            return await function(*args, **kwargs)

    # Items pass through a list so that a suspended wrapper keeps no batch alive.
    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if is_compiling():  # where older releases of torch cannot `send`
            return (yield from function(*args, **kwargs))
        with life():
            generator = function(*args, **kwargs)
            resume = generator.send
            passing: list[Any] = [None]
            while True:
                with step():
                    try:
                        passing.append(resume(passing.pop()))
                    except StopIteration as stop:
                        return stop.value
                try:
                    passing.append((yield passing.pop()))
                    resume = generator.send
                except GeneratorExit:
                    with step():
                        generator.close()
                    raise
                except BaseException as error:
                    resume, passing = generator.throw, [error]

    async def stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with life():
            generator = function(*args, **kwargs)
            pending, passing = _first_step(generator), []
            while True:
                with step():
                    try:
                        passing.append(await pending)
                    except StopAsyncIteration:
                        return
                try:
                    pending = generator.asend((yield passing.pop()))
                except GeneratorExit:
                    with step():
                        await generator.aclose()
                    raise
                except BaseException as error:
                    pending = generator.athrow(error)

    wrapper: Callable[..., Any] = call
    if is_coroutine(function):
        wrapper = wait
    elif _is(inspect.isgeneratorfunction, function):
        wrapper = iterate
    elif _is(inspect.isasyncgenfunction, function):
        wrapper = stream
    elif _hides_lazy_function(function):
        wrapper = hand_over
    return cast(F, like(function, wrapper))


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Hide `generator` from the event loop, which would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def like(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Give `wrapper` the name, documentation and signature of `function`."""
    # torch.compile caches by code object, and gives up on one that many functions share.
    wrapper.__code__ = wrapper.__code__.replace()
    # The attributes of a callable object are its state, and a copy of them would go stale.
    updated = functools.WRAPPER_UPDATES if inspect.isfunction(function) else ()
    return functools.update_wrapper(wrapper, function, updated=updated)
