"""Where the hooks for automatic spans go in torch. `torch_spans.pyx` has what they do.

Most hooks are private, and are tested on torch 2.4 to 2.14. A missing one costs only its own spans,
and a note says so. Each lies where Dynamo does not look, or does nothing while Dynamo traces it.
When compiled code calls one after a graph break, Dynamo would compile the hook as a function of its
own, so hooks are marked to be skipped, and do their work with Dynamo off.
"""

import functools
import re
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from .._recording.recorder import now
from .._recording.span import is_automatic
from . import names
from .probes import Patches
from .torch_spans import Spans

_COLLECTIVE = re.compile(
    r"(?!_).*(reduce|gather|scatter|broadcast|barrier|send|recv|all_to_all|init_pro)"
)

Begin = Callable[[tuple[Any, ...], dict[str, Any]], object]  # given the arguments of the call


class TorchProbes:
    def __init__(self, patches: Patches) -> None:
        self._patches, self.spans = patches, Spans()
        self.by_module: dict[str, Callable[[Any], None]] = {
            "torch": self._patch_torch,
            "torch._dynamo": self._patch_dynamo,
            "safetensors.torch": self._patch_safetensors,
            "torch.distributed.checkpoint": self._patch_checkpoint,
        }
        self._module_call: Any = None

    def _patch_torch(self, torch: Any) -> None:
        self._torch, patches, spans, modules = torch, self._patches, self.spans, sys.modules
        with patches.needed_for("torch"):
            spans.use(torch)
            self._unseen(_Copy.__call__, _Copy.__get__)
            with patches.needed_for("forward passes"):
                self._module_call = self._probe_forward(torch.nn.Module.__call__)
                patches.replace(torch.nn.Module, "__call__", self._module_call)
            with patches.needed_for("backward passes"):
                self._wrap(torch.autograd, "_engine_run_backward", spans.backward)
            with patches.needed_for("optimizers"):
                hooks = modules["torch.optim.optimizer"]
                for register, hook in (
                    (hooks.register_optimizer_step_pre_hook, spans.before_optimizer),
                    (hooks.register_optimizer_step_post_hook, spans.after_optimizer),
                ):
                    patches.on_removal.append(register(self._as_hook(hook)).remove)
            with patches.needed_for("a DataLoader"):
                loaders = modules["torch.utils.data.dataloader"]
                self._wrap(loaders.DataLoader, "__iter__", spans.start_loader)
                self._wrap(loaders._BaseDataLoaderIter, "__next__", spans.next_batch)
                fetchers = modules["torch.utils.data._utils.fetch"]
                self._wrap(fetchers._MapDatasetFetcher, "fetch", spans.fetch)
                self._wrap(fetchers._IterableDatasetFetcher, "fetch", spans.fetch)
            save = self._probe(torch.save, self._named(names.SAVE))
            for owner in torch, torch.serialization:
                patches.replace(owner, "save", save)
            plain = torch.Tensor, torch.nn.Parameter
            copied = functools.partial(spans.quietly, spans.copied)
            for name in "to", "cuda":
                patches.wrap(torch.Tensor, name, lambda method: _Copy(method, plain, copied))
            if torch.distributed.is_available():
                with patches.needed_for("collectives"):
                    self._patch_distributed(torch.distributed)

    def _patch_distributed(self, dist: Any) -> None:
        # Each collective is a wrapper that logs errors. Replacing what it wraps reaches those who
        # imported it by name, and Dynamo still knows it.
        cells = {
            id(cell): (name, cell)
            for name, function in vars(dist.distributed_c10d).items()
            if _COLLECTIVE.match(name) and type(function) is FunctionType
            for cell in function.__closure__ or ()
            if cell.cell_contents is getattr(function, "__wrapped__", cell)
        }
        if "all_reduce" not in dict(cells.values()):
            raise AttributeError("all_reduce wraps nothing")
        for owner, attribute, name in (
            *((cell, "cell_contents", name) for name, cell in cells.values()),
            (dist.Work, "wait", "wait"),
            (dist, "_broadcast_coalesced", "broadcast_buffers"),
        ):
            self._wrap(owner, attribute, self._named(names.COLLECTIVE + name, names.COLLECTIVE))
        self._wrap(dist.Reducer, "prepare_for_backward", self.spans.expect_gradient_sync)

    def _patch_dynamo(self, dynamo: Any) -> None:
        if (ours := self._module_call) is None:
            return
        with self._patches.needed_for("compiling"):
            # The callbacks cover backward graphs too, but not the checks before a recompilation.
            self._wrap(dynamo.convert_frame, "_compile", self._named(names.COMPILE))
            self._wrap(dynamo.callback_handler, "run_start_callbacks", self.spans.start_compiling)
            self._wrap(dynamo.callback_handler, "run_end_callbacks", self.spans.end_compiling)
        # Dynamo has a short way through the `__call__` that it found as it was imported.
        for name in "torch._dynamo.utils", "torch._dynamo.variables.nn_module":
            module = sys.modules.get(name)
            known = getattr(module, "unpatched_nn_module_call", None)
            if known in (ours, ours.__wrapped__):
                self._patches.replace(module, "unpatched_nn_module_call", ours, ours.__wrapped__)

    def _patch_safetensors(self, module: Any) -> None:
        with self._patches.needed_for("safetensors"):
            self._wrap(module, "serialize_file", self._named(names.SAVE_TENSORS))

    def _patch_checkpoint(self, module: Any) -> None:
        with self._patches.needed_for("distributed checkpoints"):
            self._wrap(module, "save", self._named(names.SAVE_SHARDS, names.SAVE))

    # Wrappers

    def _unseen(self, *functions: Any) -> None:
        frames = self._torch._C._dynamo.eval_frame
        for function in functions:
            if hasattr(frames, "skip_code"):
                frames.skip_code(function.__code__)
            else:
                action = frames._FrameAction
                strategy = frames._FrameExecStrategy(action.SKIP, action.DEFAULT)
                frames.set_code_exec_strategy(function.__code__, strategy)

    def _named(self, name: str, kind: str = "") -> Begin:
        return functools.partial(self.spans.named, name, kind or name)

    def _wrap(self, owner: Any, name: str, begin: Begin) -> None:
        self._patches.wrap(owner, name, lambda function: self._probe(function, begin))

    def _probe(self, function: Any, begin: Begin) -> Any:
        patches, spans = self._patches, self.spans

        def probe(*args: Any, **kwargs: Any) -> Any:
            if is_automatic() and patches.active:
                return spans.call(begin, function, args, kwargs)
            return function(*args, **kwargs)

        self._unseen(probe)
        return functools.update_wrapper(probe, function)

    def _probe_forward(self, call: Any) -> Any:
        patches, spans = self._patches, self.spans

        def module_call(*args: Any, **kwargs: Any) -> Any:  # every layer's, so it does very little
            if is_automatic() and spans.is_outermost() and patches.active:
                return spans.call(spans.forward, call, args, kwargs)
            return call(*args, **kwargs)

        self._unseen(module_call)
        return functools.update_wrapper(module_call, call)

    def _as_hook(self, function: Callable[..., Any]) -> Any:
        def hook(optimizer: Any, args: Any, kwargs: Any) -> Any:
            if is_automatic():
                return self.spans.quietly(function, sys._getframe(1), args, kwargs, self._probe)
            return None

        self._unseen(hook)
        return hook


class _Copy:
    """`Tensor.to` or `Tensor.cuda`, timed when it is reached through a plain tensor.

    It equals torch's own method, which tensor subclasses keep in tables.
    """

    def __init__(self, method: Any, plain: tuple[type, ...], copied: Callable[[int], None]) -> None:
        self._method, self._plain, self._copied = method, plain, copied
        self._name = method.__name__
        functools.update_wrapper(self, method)

    def __get__(self, tensor: object, owner: type | None = None) -> Any:
        if tensor is None:
            # Dynamo lists the methods that it can trace once, and goes by their type.
            return self._method if sys._getframe(1).f_code.co_name == "get_tensor_method" else self
        if is_automatic() and type(tensor) in self._plain:
            return MethodType(self, tensor)
        return self._method.__get__(tensor, owner)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._method

    def __hash__(self) -> int:
        return hash(self._method)

    def __reduce__(self) -> Any:
        return self._method.__reduce__()

    def __call__(self, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = self._method
        if type(tensor) not in self._plain:
            return method(tensor, *args, **kwargs)
        if not is_automatic():  # Some releases of Dynamo trace only this form.
            return getattr(tensor, self._name)(*args, **kwargs)
        start = now()
        result = method(tensor, *args, **kwargs)
        if result is not tensor and getattr(result, "device", None) != tensor.device:
            self._copied(start)
        return result


def gpu_memory() -> int:
    """The bytes that tensors hold on all GPUs, by torch's allocator. It never starts CUDA."""
    cuda: Any = sys.modules.get("torch.cuda")
    if not (hasattr(cuda, "memory_allocated") and cuda.is_initialized()):
        return 0
    return sum(map(cuda.memory_allocated, range(cuda.device_count())))
