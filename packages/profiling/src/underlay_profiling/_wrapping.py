"""Running a context manager around the whole of a call, whatever kind of function makes it."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def name_of(function: object) -> str:
    """Return the `__qualname__` of a function, of a partial's function or of an object's class."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__qualname__)


def around(function: F, context: Callable[[], AbstractContextManager[object]]) -> F:
    """Wrap `function` in a new `context()` for each call.

    The context lasts until a coroutine returns or a generator ends, and the wrapper is the same
    kind of function as `function`.
    """
    if isinstance(function, staticmethod | classmethod):
        return cast(F, type(function)(around(function.__func__, context)))
    if not callable(function):
        raise TypeError(f"expected a function to decorate, got {type(function).__name__}")

    def call(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    async def wait(*args: Any, **kwargs: Any) -> Any:
        with context():
            return await function(*args, **kwargs)

    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with context():
            return (yield from function(*args, **kwargs))

    async def stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with context():
            # `yield from`, which asynchronous generators lack.
            generator = function(*args, **kwargs)
            step = generator.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = generator.asend((yield item))
                except GeneratorExit:
                    await generator.aclose()
                    raise
                except BaseException as error:
                    step = generator.athrow(error)

    wrapper: Callable[..., Any] = call
    if is_coroutine(function):
        wrapper = wait
    elif inspect.isgeneratorfunction(function):
        wrapper = iterate
    elif inspect.isasyncgenfunction(function):
        wrapper = stream
    return cast(F, like(function, wrapper))


def is_coroutine(function: object) -> bool:
    """Tell whether calling `function`, which may be any callable object, gives a coroutine."""
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def like(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Give `wrapper` the name, documentation and signature of `function`."""
    # The attributes of a callable object are its state, and a copy of them would go stale.
    updated = functools.WRAPPER_UPDATES if inspect.isfunction(function) else ()
    return functools.update_wrapper(wrapper, function, updated=updated)
