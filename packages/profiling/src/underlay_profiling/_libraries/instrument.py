"""A forward span and a backward span for each submodule of a model."""

import functools
import sys
import threading
import weakref
from contextlib import AbstractContextManager
from typing import Any

from .._recording.recorder import Span
from .._recording.span import span
from .module_calls import Call, Graph, ModuleWatcher


def _close(opened: Span, failed: bool) -> None:
    opened.__exit__(Exception if failed else None, None, None)


class _Pass:
    """The spans that one thread has open in one backward pass.

    Autograd runs nodes from the newest to the oldest, so those of a call come together, and a
    call's span can last until a node of another call begins.
    """

    def __init__(self, device: object) -> None:
        self.device = device
        self.open: list[tuple[Call, Span]] = []

    def switch(self, call: Call | None = None, *, failed: bool = False) -> None:
        """Leave open the spans of `call` and of the calls around it, and no others."""
        if self.open and self.open[-1][0] is call:
            return
        wanted = []
        while call is not None:
            wanted.append(call)
            call = call.parent
        while self.open and self.open[-1][0] not in wanted:
            _close(self.open.pop()[1], failed)
        for inner in reversed(wanted[: len(wanted) - len(self.open)]):
            opened = span(f"{inner.name} backward", device=self.device).__enter__()
            self.open.append((inner, opened))

    def __del__(self) -> None:
        # When a pass raises, autograd drops its callbacks without calling them.
        self.switch(failed=True)


class _Instrument(ModuleWatcher):
    def __init__(self, model: Any, depth: int | None, device: object) -> None:
        super().__init__(model, depth, "instrument")
        self._device = device
        self._passes = weakref.WeakValueDictionary[tuple[int, int], _Pass]()

    def began(self, call: Call, args: tuple[Any, ...]) -> None:
        call.state = span(f"{call.name} forward", device=self._device).__enter__()

    def ended(self, call: Call) -> None:
        # Activation checkpointing ends a recomputation by raising, once it has what it needs.
        stopped_early = type(sys.exception()).__name__ == "_StopRecomputationError"
        _close(call.state, not (call.returned or stopped_early))

    def hook_nodes(self, nodes: list[tuple[Any, Call]]) -> Graph:
        graph = Graph()
        for node, call in nodes:
            graph.handles.append(node.register_prehook(functools.partial(self._run, graph, call)))
        oldest = nodes[0][0]
        graph.handles.append(oldest.register_hook(functools.partial(self._run, graph, None)))
        return graph

    def _run(self, graph: object, call: Call | None, *gradients: object) -> None:
        # Each hook holds `graph`, so that the hooks can be found for as long as the nodes live.
        key = self.torch._C._current_graph_task_id(), threading.get_ident()
        running = self._passes.get(key)
        if running is None:
            running = self._passes[key] = _Pass(self._device)
            # The oldest node never runs when only some gradients are asked for.
            self.torch.autograd.Variable._execution_engine.queue_callback(running.switch)
        running.switch(call)


def instrument(
    model: Any, depth: int | None = None, *, device: object = None
) -> AbstractContextManager[object]:
    """Give a torch model and each of its submodules a forward span and a backward span.

    The spans are named `"NAME forward"` and `"NAME backward"`, where NAME is the submodule's
    name in `named_modules()`, or the class of the model itself. `depth=1` stops at the model's
    children; a `ModuleList` or `ModuleDict` is not a level. Results and gradients are unchanged,
    and no hook is left behind, on the model or on a copy made meanwhile.

    As with `span`, the time is the host's unless `device="cuda"`.

    ```python
    with ProfileSession() as report, instrument(model, depth=2):
        model(batch).sum().backward()
    ```
    """
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth must be None or a whole number from 0 up, got {depth!r}")
    span("instrument", device=device)  # Refuses a wrong device now, and not inside the model.
    return _Instrument(model, depth, device)
