"""Holding a patch around each kind of callable.

cloudpickle sends a wrapper by value with the globals that it names, so wrappers name only
functions and classes, never the context variable. A cache keys a decorated function by the code of
its wrapper, so an edit to any `patched` below makes stored results miss.
"""

import functools
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ExitStack
from typing import Any

from .frames import Layer, fresh, lift, push

Function = Callable[..., Any]


def decorate(patch: Layer, target: Any) -> Any:
    import inspect

    if isinstance(target, (staticmethod, classmethod)):
        return type(target)(decorate(patch, target.__func__))
    if isinstance(target, type):
        return _test_case(patch, target)
    if not callable(target):
        raise TypeError(f"a patch decorates a function or a TestCase class, got {target!r}")
    for matches, wrap in (
        (inspect.iscoroutinefunction, _coroutine),
        (inspect.isgeneratorfunction, _generator),
        (inspect.isasyncgenfunction, _async_generator),
    ):
        if matches(target) or matches(type(target).__call__):
            return _named_after(target, wrap(patch, target))
    return _named_after(target, _function(patch, target))


def _named_after(target: Function, wrapper: Function) -> Function:
    # The attributes of a callable object, such as a model, are its state and not its metadata.
    updated = ("__dict__",) if hasattr(target, "__name__") else ()
    return functools.update_wrapper(wrapper, target, updated=updated)


def _function(patch: Layer, function: Function) -> Function:
    def patched(*args: Any, **kwargs: Any) -> Any:
        with patch:
            return function(*args, **kwargs)

    return patched


class _Resumable:
    """A patch that is put down at each pause, with any that the paused code began on top of it."""

    def __init__(self, patch: Layer) -> None:
        self._changes = patch._changes.copy()  # Apart from other uses of the same patch.
        self._layers = [fresh(self._changes)]

    def __enter__(self) -> None:
        push(self._layers)

    def __exit__(self, *_: object) -> None:
        self._layers = lift(self._changes)


def _steps(running: _Resumable, steps: Any) -> Generator[Any, Any, Any]:
    """`yield from steps`, with `running` active only while `steps` runs."""
    resume, argument = steps.send, None
    while True:
        try:
            with running:
                item = resume(argument)
        except StopIteration as stop:
            return stop.value
        try:
            resume, argument = steps.send, (yield item)
        except BaseException as error:  # GeneratorExit too, so that `finally` blocks are patched.
            resume, argument = steps.throw, error


class _Awaiting:
    """`await`, step by step: an abandoned coroutine is closed from outside its task."""

    def __init__(self, running: _Resumable, awaitable: Any) -> None:
        self._running, self._awaitable = running, awaitable

    def __await__(self) -> Generator[Any, Any, Any]:
        return _steps(self._running, self._awaitable)


def _generator(patch: Layer, function: Function) -> Function:
    def patched(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _steps(_Resumable(patch), function(*args, **kwargs)))

    return patched


def _coroutine(patch: Layer, function: Function) -> Function:
    async def patched(*args: Any, **kwargs: Any) -> Any:
        return await _Awaiting(_Resumable(patch), function(*args, **kwargs).__await__())

    return patched


def _async_generator(patch: Layer, function: Function) -> Function:
    async def patched(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        running, items = _Resumable(patch), function(*args, **kwargs)
        step = _first_step(items)
        while True:
            try:
                item = await _Awaiting(running, step)
            except StopAsyncIteration:
                return
            try:
                step = items.asend((yield item))
            except BaseException as error:
                step = items.athrow(error)

    return patched


def _first_step(items: AsyncGenerator[Any, Any]) -> Any:
    """Start a generator unknown to the event loop, which would close it without the patch."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return items.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _test_case(patch: Layer, cls: Any) -> Any:
    unittest = sys.modules.get("unittest")
    if unittest is None or not issubclass(cls, unittest.TestCase):
        raise TypeError(
            f"a patch decorates no class but a unittest.TestCase; "
            f"decorate the methods of {cls.__name__} instead"
        )
    earlier = vars(cls).get("_config_patches")
    cls._config_patches = (patch, *(earlier or ()))
    if earlier is None:
        # IsolatedAsyncioTestCase copies the context for its tests in __init__.
        for name in ("__init__", "run", "debug"):
            setattr(cls, name, _with_class_patches(getattr(cls, name)))
        for name in ("setUpClass", "tearDownClass", "doClassCleanups"):
            setattr(cls, name, classmethod(_with_class_patches(getattr(cls, name).__func__)))
    return cls


def _with_class_patches(method: Function) -> Function:
    @functools.wraps(method)
    def patched(test: Any, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            # Those of every base, each time, so that a subclass's patch ends up on top.
            for base in reversed((test if isinstance(test, type) else type(test)).__mro__):
                for patch in vars(base).get("_config_patches", ()):
                    stack.enter_context(patch)
            return method(test, *args, **kwargs)

    return patched
