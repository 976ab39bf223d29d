"""Running the original and a replacement on the user's examples."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from .._check.calls import Call
from .._check.values import difference
from .._errors import describe
from .._libraries import torch

Example = tuple[Sequence[Any], Mapping[str, Any]]
_MAX_ITEMS = 10_000  # a generator may never end


def calls_in(examples: Iterable[Example]) -> tuple[Call, ...]:
    calls = []
    for example in examples:
        match example:
            case [[*args], {**kwargs}]:
                calls.append((tuple(args), kwargs))
            case _:
                raise TypeError(
                    "examples must be a list of (args, kwargs), such as [((1, 2), {})]; "
                    f"one item is a {type(example).__name__} of another form"
                )
    return tuple(calls)


def disagreements(
    original: Callable[..., Any], replacement: Callable[..., Any], calls: Sequence[Call]
) -> Iterator[str]:
    for index, call in enumerate(calls):
        outcomes = []
        for role, function in ("original", original), ("replacement", replacement):
            try:
                outcomes.append(_outcome(function, call))
            except Exception as error:
                # Two equal errors are no agreement: a mistyped example would prove nothing.
                yield f"on examples[{index}], the {role} raises {describe(error)}"
                break
        else:
            if found := difference(*outcomes, exact=False):
                yield f"on examples[{index}], the results differ: {found}"


def _outcome(function: Callable[..., Any], call: Call) -> object:
    """What a call gives, on its own copy of the arguments and from the present random state."""
    import random

    args, kwargs = _copied(call)
    state = random.getstate()
    try:
        with torch.forked_random_state():
            result = function(*args, **kwargs)
            if inspect.iscoroutine(result) or inspect.isasyncgen(result):
                result = _awaited(result)
            elif isinstance(result, Iterator):
                result = list(islice(result, _MAX_ITEMS))
    finally:
        random.setstate(state)
    # A function that returns nothing works on its arguments.
    return {"args": args, "kwargs": kwargs} if result is None else result


def _copied(call: Call) -> Call:
    def own(value: Any) -> Any:
        # A model is too big to copy, and a sentinel would stop being itself.
        if torch.is_module(value) or type(value) is object:
            return value
        try:
            return copy.deepcopy(value, memo)
        except Exception:  # a lock, an open file, a tensor within a graph
            return value.clone() if torch.is_tensor(value) else value

    memo: dict[int, Any] = {}
    args, kwargs = call
    return tuple(map(own, args)), {name: own(value) for name, value in kwargs.items()}


def _awaited(result: Any) -> object:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def finish() -> object:
        if inspect.iscoroutine(result):
            return await result
        items = []
        async for item in result:
            items.append(item)
            if len(items) == _MAX_ITEMS:
                break
        return items

    with ThreadPoolExecutor(1) as pool:  # this thread may have a running loop already
        return pool.submit(asyncio.run, finish()).result()
