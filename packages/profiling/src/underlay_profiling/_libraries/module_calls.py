"""Following the calls of a model's submodules, and the autograd nodes that each call makes.

torch's own backward hooks on modules put views around inputs and outputs, so they refuse in-place
operations, and they miss outputs in dictionaries. Here the graph is left as it is. Autograd numbers
its nodes in the order of their making, so a node belongs to the call that was running at its
number, and hooks go on the nodes themselves.

The forward hooks are torch's global ones, which look the module up by identity. Hooks on the model
would go into every copy and pickle made of it, and turn off the fused path of transformer layers.

The numbers of nodes and of backward passes are private, and tested on torch 2.4 to 2.14. Without
them, `instrument` and `find_nonfinite` refuse to start.
"""

import bisect
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, Self

from .tensors import tensors_in


@dataclass(eq=False)
class Call:
    """One forward call of a module. It holds no tensor or node, as nodes' hooks hold it."""

    name: str
    module: Any
    parent: "Call | None"
    start: int  # the numbers of its nodes are from here to `end`
    end: int = 0
    returned: bool = False
    state: Any = None  # the watcher's own

    def made(self, number: int) -> bool:
        """Tell whether this call, or one inside it, made the autograd node with that number."""
        return self.start <= number < self.end


class Graph:
    """The hooks on the nodes of one outermost call. They alone keep this object alive."""

    def __init__(self) -> None:
        self.handles: list[Any] = []


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[Call, FrameType]] = []
        self.owners: list[tuple[int, Call]] = []  # From each node number on, who ran.
        self.outputs: list[Any] = []  # The nodes of all outputs, where the search starts.


def _submodules(module: Any, prefix: str, depth: float, nn: Any) -> Iterator[tuple[str, Any]]:
    for name, child in module.named_children():
        if isinstance(child, nn.ModuleList | nn.ModuleDict) and (
            type(child).forward is nn.Module.forward
        ):  # Never called, so not a level.
            yield from _submodules(child, f"{prefix}{name}.", depth, nn)
        elif depth >= 1:
            yield prefix + name, child
            yield from _submodules(child, f"{prefix}{name}.", depth - 1, nn)


def is_running(frame: FrameType) -> bool:
    caller: FrameType | None = sys._getframe()
    while caller is not None and caller is not frame:
        caller = caller.f_back
    return caller is not None


class ModuleWatcher:
    """A context manager that tells its subclass of each call, and of the nodes that it made."""

    def __init__(self, model: Any, depth: int | None, caller: str) -> None:
        self.torch: Any = sys.modules.get("torch")
        if self.torch is None or not isinstance(model, self.torch.nn.Module):
            raise TypeError(f"{caller}() takes a torch.nn.Module, got {type(model).__name__}")
        autograd = self.torch.autograd
        if not (
            hasattr(autograd, "_get_sequence_nr")
            and hasattr(self.torch._C, "_current_graph_task_id")
            and hasattr(autograd.Variable, "_execution_engine")
        ):
            raise RuntimeError(
                f"{caller}() cannot follow autograd on torch {self.torch.__version__}, "
                "which lacks a private function that 2.4 to 2.14 have; upgrade underlay-profiling"
            )
        self.model = model
        self._caller = caller
        self._depth = float("inf") if depth is None else depth
        self.modules: dict[int, tuple[str, Any]] = {}
        self.handles: list[Any] = []
        self._graphs: weakref.WeakSet[Graph] = weakref.WeakSet()
        self._thread = _Thread()

    def began(self, call: Call, args: tuple[Any, ...]) -> None:
        """A module is about to run."""

    def gave(self, call: Call, output: object) -> None:
        """A module has returned `output`."""

    def ended(self, call: Call) -> None:
        """A call is over, whether it returned or not."""

    def hook_nodes(self, nodes: list[tuple[Any, Call]]) -> Graph:
        """Put hooks on the nodes of an outermost call, which come in the order of their making."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        if self.handles:
            raise RuntimeError(f"this {self._caller}() is already in use; call it again instead")
        nn = self.torch.nn
        self.modules = {id(self.model): (type(self.model).__name__, self.model)}
        for name, module in _submodules(self.model, "", self._depth, nn):
            self.modules.setdefault(id(module), (name, module))
        self.handles = [
            nn.modules.module.register_module_forward_pre_hook(self._before),
            nn.modules.module.register_module_forward_hook(self._returned),
            nn.modules.module.register_module_forward_hook(self._after, always_call=True),
        ]
        return self

    def __exit__(self, *error: object) -> None:
        self._unwind(0)
        for handles in (self.handles, *(graph.handles for graph in self._graphs)):
            while handles:
                handles.pop().remove()
        self.modules = {}

    def watches(self, module: Any) -> bool:
        # Compiled code makes no separate calls to see, and looking would break its graph.
        return not self.torch.compiler.is_compiling() and id(module) in self.modules

    def current(self, module: Any) -> Call | None:
        """Return the running call of `module` in this thread, if it is the innermost one."""
        stack = self._thread.stack
        return stack[-1][0] if stack and stack[-1][0].module is module else None

    def _before(self, module: Any, args: tuple[Any, ...]) -> None:
        if not self.watches(module):
            return
        thread = self._thread
        # torch calls no hook when KeyboardInterrupt ends a call.
        while thread.stack and not is_running(thread.stack[-1][1]):
            self._unwind(len(thread.stack) - 1)
        parent = thread.stack[-1][0] if thread.stack else None
        number = self.torch.autograd._get_sequence_nr()
        call = Call(self.modules[id(module)][0], module, parent, number)
        thread.owners.append((number, call))
        self.began(call, args)
        thread.stack.append((call, sys._getframe(1)))

    def _returned(self, module: Any, args: object, output: object) -> None:
        if self.watches(module) and (call := self.current(module)):
            call.returned = True
            self.gave(call, output)

    def _after(self, module: Any, args: object, output: object) -> None:
        if not self.watches(module):
            return
        thread = self._thread
        for level in reversed(range(len(thread.stack))):
            if thread.stack[level][0].module is module:
                self._unwind(level, output)
                return

    def _unwind(self, level: int, output: object = None) -> None:
        thread = self._thread
        while len(thread.stack) > level:
            call, _ = thread.stack.pop()
            self.ended(call)
            for tensor in tensors_in(output):
                try:
                    thread.outputs.append(tensor.grad_fn)
                except RuntimeError:  # A view that was changed in place, and has no gradient.
                    continue
            call.end = self.torch.autograd._get_sequence_nr()
            if call.parent is not None:
                thread.owners.append((call.end, call.parent))
                continue
            outputs, owners = thread.outputs, thread.owners
            thread.outputs, thread.owners = [], []
            if call.returned and (nodes := _owned_nodes(call, outputs, owners)):
                self._graphs.add(self.hook_nodes(nodes))


def _owned_nodes(
    root: Call, pending: list[Any], owners: list[tuple[int, Call]]
) -> list[tuple[Any, Call]]:
    found = {}
    while pending:
        node = pending.pop()
        if node is not None and root.made(number := node._sequence_nr()) and number not in found:
            found[number] = node
            pending.extend(earlier for earlier, _ in node.next_functions)
    starts = [start for start, _ in owners]
    return [(found[n], owners[bisect.bisect_right(starts, n) - 1][1]) for n in sorted(found)]
