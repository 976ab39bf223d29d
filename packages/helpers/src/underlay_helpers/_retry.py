"""Calling again after a failure, with changed arguments."""

from __future__ import annotations

import gc
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from inspect import Signature
    from typing import Any, ParamSpec, overload

    from ._generic import T

    P = ParamSpec("P")
    Modifier = Callable[[Any], Any]
    Caught = type[BaseException] | Sequence[type[BaseException]]
    Call = tuple[tuple[Any, ...], dict[str, Any]]


class IncrementIndex:
    """A modifier for `fretry` that adds 1, to skip a bad sample.

    It limits each outer call to `max` retries (`max_retries` still holds). It keeps no count of
    its own, so one instance serves any number of calls, threads and workers.

    >>> IncrementIndex(max=3)(7)
    8
    """

    def __init__(self, max: int = 100) -> None:
        if max < 0:
            raise ValueError(f"expected max >= 0, got {max}")
        self.max = max

    def __call__(self, index: int) -> int:
        return index + 1


def _by_parameter(
    signature: Signature, modifiers: dict[int | str, Modifier]
) -> dict[int | str, Modifier]:
    """Key each modifier by its parameter's name; within `*args`, by its index there."""
    parameters = signature.parameters.values()
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    named = positional + [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
    kinds = {p.kind.name for p in parameters}
    found: dict[int | str, Modifier] = {}
    for place, modifier in modifiers.items():
        if isinstance(place, int):
            fits = place < len(positional) or "VAR_POSITIONAL" in kinds
            key = positional[place] if place < len(positional) else place - len(positional)
        else:
            fits, key = place in named or "VAR_KEYWORD" in kinds, place
        if not fits:
            raise TypeError(f"a modifier is for argument {place!r}, which {signature} lacks")
        if key in found:
            raise TypeError(f"mod_args and mod_kwargs both modify {key!r}; keep one")
        if not callable(modifier):
            raise TypeError(f"the modifier of {key!r} must be callable or None, got {modifier!r}")
        found[key] = modifier
    return found


def _modified(signature: Signature, modifiers: dict[int | str, Modifier], call: Call) -> Call:
    def change(key: int | str, value: Any) -> Any:
        return modifiers[key](value) if key in modifiers else value

    bound = signature.bind(*call[0], **call[1])
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind == parameter.VAR_POSITIONAL:
            bound.arguments[name] = tuple(change(*pair) for pair in enumerate(value))
        elif parameter.kind == parameter.VAR_KEYWORD:
            bound.arguments[name] = {key: change(key, item) for key, item in value.items()}
        else:
            bound.arguments[name] = change(name, value)
    return bound.args, bound.kwargs


def _waits(first: float, backoff: float, longest: float, jitter: float) -> Iterator[float]:
    # The system's generator, so that a seeded program is not disturbed and forked workers differ.
    from random import SystemRandom

    wait = min(first, longest)
    while True:
        yield wait * (1 - jitter * SystemRandom().random())
        wait = min(wait * backoff, longest)


def _release(error: BaseException) -> str:
    """Describe a failure, and drop the locals of its frames even if the error is kept elsewhere."""
    import traceback

    traceback.clear_frames(error.__traceback__)
    return f"{type(error).__name__}: {error}"


if TYPE_CHECKING:

    @overload
    def fretry(
        fn: Callable[P, T],
        *,
        exceptions: Caught = ...,
        mod_args: Sequence[Modifier | None] = ...,
        mod_kwargs: Mapping[str, Modifier | None] | None = ...,
        max_retries: int = ...,
        wait: float = ...,
        backoff: float = ...,
        max_wait: float | None = ...,
        jitter: float = ...,
    ) -> Callable[P, T]: ...
    @overload
    def fretry(*, func: Callable[P, T], **options: Any) -> Callable[P, T]: ...
    @overload
    def fretry(
        fn: None = None,
        *,
        exceptions: Caught = ...,
        mod_args: Sequence[Modifier | None] = ...,
        mod_kwargs: Mapping[str, Modifier | None] | None = ...,
        max_retries: int = ...,
        wait: float = ...,
        backoff: float = ...,
        max_wait: float | None = ...,
        jitter: float = ...,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...


def fretry(  # type: ignore[misc]
    fn: Callable[..., Any] | None = None,
    *,
    exceptions: Caught = (Exception,),
    mod_args: Sequence[Modifier | None] = (),
    mod_kwargs: Mapping[str, Modifier | None] | None = None,
    max_retries: int = 100,
    wait: float = 0,
    backoff: float = 1,
    max_wait: float | None = None,
    jitter: float = 0,
    func: Callable[..., Any] | None = None,
) -> Any:
    """Decorate a function or coroutine to try again on failure, with modified arguments.

    `mod_args[i]` modifies the i-th parameter (`self` counts) and `mod_kwargs[name]` the one of
    that name, however the argument was passed, or its default. `None` keeps it. Each retry warns,
    frees the failed attempt's locals, and waits. After `max_retries` retries the last error
    surfaces. `func` is another name for `fn`.

    The first wait is `wait` seconds, and each later one is `backoff` times as long, up to
    `max_wait` (by default a minute, or `wait` if that is longer). `jitter`, from 0 to 1, is the
    share of each wait that may be dropped at random, so that workers do not retry in step.

    >>> @fretry(exceptions=MemoryError, mod_kwargs={"batch": lambda n: n // 2})
    ... def step(batch=64):
    ...     return panic(MemoryError) if batch > 16 else batch
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore"):
    ...     step()
    16
    """
    import inspect
    import warnings
    from functools import wraps

    if max_retries < 0 or wait < 0:
        raise ValueError(f"max_retries and wait cannot be negative, got {max_retries} and {wait}")
    longest = max(wait, 60) if max_wait is None else max_wait
    if not (backoff >= 1 and 0 <= jitter <= 1 and longest >= 0):
        raise ValueError(
            "expected backoff >= 1, jitter from 0 to 1 and max_wait >= 0, "
            f"got {backoff}, {jitter} and {max_wait}"
        )
    if not wait and (backoff > 1 or jitter):
        raise ValueError("backoff and jitter scale the wait, which is 0; pass wait=, in seconds")
    if fn is not None and func is not None:
        raise TypeError("fn= and func= are two names for one argument; pass one")
    fn = func if fn is None else fn
    if isinstance(fn, tuple) or (isinstance(fn, type) and issubclass(fn, BaseException)):
        raise TypeError(f"expected a function, got {fn!r}; write @fretry(exceptions=...)")
    policy = wait, backoff, longest, jitter
    caught = (exceptions,) if isinstance(exceptions, type) else tuple(exceptions)
    places: list[tuple[int | str, Any]] = [*enumerate(mod_args), *(mod_kwargs or {}).items()]
    given = {place: modifier for place, modifier in places if modifier is not None}
    retries = min([max_retries, *(m.max for m in given.values() if isinstance(m, IncrementIndex))])

    def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError(f"cannot retry {fn!r}, a generator; retry the step that makes one item")
        # Some builtins have no signature, and none is needed without modifiers.
        signature = inspect.signature(fn) if given else inspect.Signature()
        modifiers = _by_parameter(signature, given)
        name = getattr(fn, "__qualname__", repr(fn))

        def next_call(call: Call, failure: str, retry: int) -> Call:
            # A full collection takes 100 ms with torch loaded: worth it only when memory ran out.
            if "memory" in failure.lower():
                gc.collect()
            message = f"{name} failed with {failure}; retry {retry + 1} of {retries}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return _modified(signature, modifiers, call) if modifiers else call

        # Both loops leave the `except` block before going on, as it keeps the error alive.
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            for retry in range(retries):
                try:
                    return fn(*args, **kwargs)
                except caught as error:
                    failure = _release(error)
                args, kwargs = next_call((args, kwargs), failure, retry)
                time.sleep(wait)
            return fn(*args, **kwargs)

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            import asyncio

            for retry in range(retries):
                try:
                    return await fn(*args, **kwargs)
                except caught as error:
                    failure = _release(error)
                args, kwargs = next_call((args, kwargs), failure, retry)
                if wait:
                    await asyncio.sleep(wait)
            return await fn(*args, **kwargs)

        # A wrapper's code is part of the cache key of a call that reaches it, so changing the two
        # above would lose stored answers. Waits that vary have a pair of their own.
        def backing_off(*args: Any, **kwargs: Any) -> Any:
            for retry, pause in zip(range(retries), _waits(*policy), strict=False):
                try:
                    return fn(*args, **kwargs)
                except caught as error:
                    failure = _release(error)
                args, kwargs = next_call((args, kwargs), failure, retry)
                time.sleep(pause)
            return fn(*args, **kwargs)

        async def async_backing_off(*args: Any, **kwargs: Any) -> Any:
            import asyncio

            for retry, pause in zip(range(retries), _waits(*policy), strict=False):
                try:
                    return await fn(*args, **kwargs)
                except caught as error:
                    failure = _release(error)
                args, kwargs = next_call((args, kwargs), failure, retry)
                await asyncio.sleep(pause)
            return await fn(*args, **kwargs)

        is_fixed = backoff == 1 and not jitter and wait <= longest
        pair = (wrapper, async_wrapper) if is_fixed else (backing_off, async_backing_off)
        return wraps(fn)(pair[inspect.iscoroutinefunction(fn)])

    return decorate if fn is None else decorate(fn)
