"""One run of one version of a function, and a record of all that it did."""

import contextvars
import dataclasses
import inspect
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

from .._apply.slots import ABSENT
from .._check.calls import Call
from .._check.signatures import as_called, callees
from .._check.values import equal
from .._libraries import torch
from .._libraries.cpython import namespace
from .._libraries.registry import library_of
from .sandbox import ATOMS, Sandbox, attributes, short, treatment

_MAX_ITEMS = 10_000  # a generator may never end


@dataclass(eq=False)
class Node:
    """A container or an object, as it was at one moment."""

    kind: type
    parts: dict[str, Any] = field(default_factory=dict)


class _Key(str):
    """The step to an entry, such as `[1]`, which equals another if their keys are equal."""

    key: object

    def __new__(cls, key: object) -> Self:
        step = super().__new__(cls, f"[{short(key)}]")
        step.key = key
        return step

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and (self.key is other.key or equal(self.key, other.key))

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass
class Trial:
    """Everything is named by its path from an argument, from "output" or from a version."""

    error: Exception | None = None
    outputs: dict[str, Any] = field(default_factory=dict)  # the result, as "output"
    arguments: dict[str, Any] = field(default_factory=dict)  # as the call left them
    untouched: Set[int] = frozenset()  # the ids of the arrays in those that are as they were
    gradients: dict[str, Any] = field(default_factory=dict)
    differentiated: Set[str] = frozenset()
    seconds: float = 0.0
    is_16_bit: bool = False


def run(
    versions: Mapping[str, Callable[..., Any]],
    role: str | None,
    call: Call,
    like: Trial | None = None,
    widen: int = 0,
) -> Trial:
    """Run one of `versions`, forwards and backwards, and leave no trace in the program.

    Gradients flow from the same tensors as they did in `like`. Floats of `widen` bits are doubled.
    With no `role`, nothing runs, and the trial shows the arguments as they were.
    """
    trial = Trial()
    with Sandbox(widen) as sandbox, torch.apart(autocast=not widen):
        names = _names(versions["original"], len(call[0]))
        args = {name: sandbox.enter(arg, name) for name, arg in zip(names, call[0], strict=True)}
        kwargs = {name: sandbox.enter(value, name) for name, value in call[1].items()}
        for name, function in versions.items():
            sandbox.enter(function, name)
        try:
            start, context = _clock(), contextvars.copy_context()
            result = context.run(_finished, versions[role], args, kwargs) if role else None
            trial.seconds = _clock() - start
            _record(trial, sandbox, result, kwargs | args, like)
        except Exception as error:
            trial.error = error.with_traceback(None)  # whose frames hold every copy
    return trial


def _record(
    trial: Trial, sandbox: Sandbox, result: Any, arguments: dict[str, Any], like: Trial | None
) -> None:
    nodes: dict[int, Any] = {}
    trial.arguments, held = _snapshot(arguments, sandbox.entered, nodes)
    # Cloned, as the backward pass may overwrite them.
    trial.outputs, outputs = _snapshot({"output": result}, sandbox.entered, nodes, clone=True)
    real = {id(made): array for made, array in sandbox.copies.values()}

    def is_untouched(array: Any) -> bool:
        return id(array) in real and equal(array, real[id(array)])

    for path, leaf in sandbox.leaves.items():
        if path in held and leaf is held[path] and leaf.grad is not None:  # the call may set it
            trial.arguments[f"{path}.grad"] = leaf.grad
    # A cache that the call has added to passes gradients on, as an output does.
    outputs |= {path: array for path, array in held.items() if not is_untouched(array)}
    trial.differentiated = (like.differentiated if like else outputs.keys()) & outputs.keys()
    start = _clock()
    sources = {path: array for path, array in outputs.items() if path in trial.differentiated}
    try:
        trial.gradients = torch.backward(sources, sandbox.leaves)
    except Exception:
        if like:
            raise
        trial.differentiated = frozenset()  # the original has no backward pass to compare with
    trial.seconds += _clock() - start
    trial.untouched = set(map(id, filter(is_untouched, held.values())))
    limits = [library_of(each).precision(each) for each in (held | outputs).values()]
    trial.is_16_bit = torch.modes()[1] or any(each and each[0] > 1e-4 for each in limits)


def _clock() -> float:
    torch.synchronize()
    return time.perf_counter()


def _names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        names = list(as_called(callees(function)).position)
    except (TypeError, ValueError):
        names = []
    return [*names[:count], *(f"args[{index}]" for index in range(len(names), count))]


def _finished(function: Callable[..., Any], args: dict[str, Any], kwargs: dict[str, Any]) -> Any:
    result = function(*args.values(), **kwargs)
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        return _awaited(result)
    return list(islice(result, _MAX_ITEMS)) if isinstance(result, Iterator) else result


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


def _snapshot(
    roots: dict[str, Any], entered: Set[int], nodes: dict[int, Any], clone: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The roots with a `Node` for each container and object in them, which the sandbox restores;
    and the arrays in them, by their paths."""
    top, arrays = Node(dict), {}
    pending = deque([(top, "", roots)])
    while pending:
        node, path, parts = pending.popleft()
        for step, value in parts.items():
            if type(value) in ATOMS:
                pass
            elif library_of(value):
                arrays[path + step] = value
                value = value.detach().clone() if clone and torch.is_array(value) else value
            elif id(value) in nodes:
                value = nodes[id(value)][1]
            elif (inner := _parts(value, id(value) in entered)) is not None:
                nodes[id(value)] = value, Node(set if type(value) is frozenset else type(value))
                value = nodes[id(value)][1]
                pending.append((value, (path + step)[-300:], inner))
            node.parts[step] = value
    return top.parts, arrays


def _parts(value: Any, is_entered: bool) -> dict[str, Any] | None:
    kind: Any = type(value)
    if issubclass(kind, Mapping) and (
        is_entered or not namespace(value) or isinstance(value, dict)
    ):
        items = dict.items(value) if issubclass(kind, dict) else value.items()
        return {_Key(i if torch.is_array(k) else k): v for i, (k, v) in enumerate(items)}
    if issubclass(kind, (list, tuple, deque)):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if issubclass(kind, (set, frozenset)):
        return {_Key(item): None for item in value if not torch.is_array(item)}
    if treatment(kind) != "enter" or (callable(value) and not torch.is_module(value)):
        return None
    if dataclasses.is_dataclass(kind) and not is_entered:
        return {f".{f.name}": getattr(value, f.name) for f in dataclasses.fields(kind) if f.compare}
    # Two results are never one object, so their state decides, unless their class says otherwise.
    if not is_entered and (kind.__eq__ is not object.__eq__ or torch.is_data_source(value)):
        return None
    state = namespace(value) | {slot.key: slot.read() for slot in attributes(value)}
    parts = {f".{name}": item for name, item in state.items() if item is not ABSENT}
    return parts if state or kind.__dictoffset__ else None
