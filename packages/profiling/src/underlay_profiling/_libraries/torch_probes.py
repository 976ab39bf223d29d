"""Automatic spans around the parts of a torch program.

Most hooks are private, and are tested on torch 2.4 to 2.14. A missing one costs only its own spans,
and a note says so. Each lies where Dynamo does not look, or does nothing while Dynamo traces it.
When compiled code calls one after a graph break, Dynamo would compile the hook as a function of its
own, so hooks are marked to be skipped, and do their work with Dynamo off.
"""

import functools
import re
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType, FunctionType, MethodType
from typing import Any

from .._recording.identity import role
from .._recording.recorder import Frame, add_span, automatic_writers, now, open_span
from .._recording.span import is_automatic
from . import names
from .module_calls import is_running
from .probes import Patches
from .steps import Steps

_COLLECTIVE = re.compile(
    r"(?!_).*(reduce|gather|scatter|broadcast|barrier|send|recv|all_to_all|init_pro)"
)

Failure = type[BaseException] | None
End = Callable[[Failure], object]
Begin = Callable[..., End | None]  # it is given the arguments of the call


class _Thread(threading.local):
    inside: tuple[str, ...] = ()  # the kinds of automatic span that are open, but for the optimizer
    optimizers: tuple[tuple[Frame, FrameType], ...] = ()
    compiling: End | None = None
    syncs_gradients = False


class TorchProbes:
    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self.reset()
        self.by_module: dict[str, Callable[[Any], None]] = {
            "torch": self._patch_torch,
            "torch._dynamo": self._patch_dynamo,
            "safetensors.torch": self._patch_safetensors,
        }
        self._module_call: Any = None

    def reset(self) -> None:
        self.steps, self._thread, self._has_fetched = Steps(), _Thread(), False

    def _patch_torch(self, torch: Any) -> None:
        self._torch, patches, modules = torch, self._patches, sys.modules
        with patches.needed_for("torch"):
            self._set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
            self._unseen(TorchProbes._quietly)
            with patches.needed_for("forward passes"):
                self._loss = torch.nn.modules.loss._Loss
                self._module_call = self._probe_forward(torch.nn.Module.__call__)
                patches.replace(torch.nn.Module, "__call__", self._module_call)
            with patches.needed_for("backward passes"):
                self._wrap(torch.autograd, "_engine_run_backward", self._backward)
            with patches.needed_for("optimizers"):
                hooks = modules["torch.optim.optimizer"]
                for register, hook in (
                    (hooks.register_optimizer_step_pre_hook, self._before_optimizer),
                    (hooks.register_optimizer_step_post_hook, self._after_optimizer),
                ):
                    patches.on_removal.append(register(self._as_hook(hook)).remove)
            with patches.needed_for("a DataLoader"):
                loaders = modules["torch.utils.data.dataloader"]
                self._wrap(loaders.DataLoader, "__iter__", self._start_loader)
                self._wrap(loaders._BaseDataLoaderIter, "__next__", self._next_batch)
                fetchers = modules["torch.utils.data._utils.fetch"]
                self._wrap(fetchers._MapDatasetFetcher, "fetch", self._fetch)
                self._wrap(fetchers._IterableDatasetFetcher, "fetch", self._fetch)
            save = self._probe(torch.save, self._named(names.SAVE))
            for owner in torch, torch.serialization:
                patches.replace(owner, "save", save)
            self._unseen(_Copy.__call__, _Copy.__get__)
            plain = torch.Tensor, torch.nn.Parameter
            copied = functools.partial(self._quietly, self._copied)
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
        self._wrap(dist.Reducer, "prepare_for_backward", self._expect_gradient_sync)

    def _patch_dynamo(self, dynamo: Any) -> None:
        if self._module_call is None:
            return
        with self._patches.needed_for("compiling"):
            self._wrap(dynamo.callback_handler, "run_start_callbacks", self._start_compiling)
            self._wrap(dynamo.callback_handler, "run_end_callbacks", self._end_compiling)
        # Dynamo has a short way through the `__call__` that it found as it was imported.
        for name in "torch._dynamo.utils", "torch._dynamo.variables.nn_module":
            known = getattr(sys.modules.get(name), "unpatched_nn_module_call", None)
            if known in (ours := self._module_call, ours.__wrapped__):
                self._patches.replace(
                    sys.modules[name], "unpatched_nn_module_call", ours, ours.__wrapped__
                )

    def _patch_safetensors(self, module: Any) -> None:
        with self._patches.needed_for("safetensors"):
            self._wrap(module, "serialize_file", self._named(names.SAVE_TENSORS))

    # Wrappers

    def _unseen(self, *functions: Any) -> None:
        frames = self._torch._C._dynamo.eval_frame
        for function in functions:
            if hasattr(frames, "skip_code"):
                frames.skip_code(function.__code__)
            else:
                actions = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
                frames.set_code_exec_strategy(
                    function.__code__, frames._FrameExecStrategy(*actions)
                )

    def _quietly(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        earlier = self._set_eval_frame(None)
        try:
            return function(*args, **kwargs)
        finally:
            self._set_eval_frame(earlier)

    def _wrap(self, owner: Any, name: str, begin: Begin) -> None:
        self._patches.wrap(owner, name, lambda function: self._probe(function, begin))

    def _probe(self, function: Any, begin: Begin, disguised: bool = True) -> Any:
        patches, set_eval_frame = self._patches, self._set_eval_frame

        # `_quietly` is written out here, since a step has a dozen of these calls.
        def probe(*args: Any, **kwargs: Any) -> Any:
            if not (is_automatic() and patches.active):
                return function(*args, **kwargs)
            compiler = set_eval_frame(None)
            try:
                end = begin(*args, **kwargs)
            finally:
                set_eval_frame(compiler)
            if end is None:
                return function(*args, **kwargs)
            failure = None
            try:
                return function(*args, **kwargs)
            except BaseException as error:
                failure = type(error)
                raise
            finally:
                set_eval_frame(None)
                try:
                    end(failure)
                finally:
                    set_eval_frame(compiler)

        if not disguised:  # made for one call, from code that has been marked already
            return probe
        self._unseen(probe)
        return functools.update_wrapper(probe, function)

    def _probe_forward(self, call: Any) -> Any:
        outermost = self._probe(call, self._forward)

        def module_call(*args: Any, **kwargs: Any) -> Any:  # every layer's, so it does very little
            if is_automatic() and not self._thread.inside:
                return outermost(*args, **kwargs)
            return call(*args, **kwargs)

        self._unseen(module_call)
        return functools.update_wrapper(module_call, call)

    def _as_hook(self, function: Callable[..., Any]) -> Any:
        def hook(optimizer: Any, args: Any, kwargs: Any) -> Any:
            if is_automatic():
                return self._quietly(function, sys._getframe(1), args, kwargs)
            return None

        self._unseen(hook)
        return hook

    # Spans

    def _runs_steps(self) -> bool:
        return not self._thread.inside and threading.get_ident() == self.steps.thread

    def _label(self, name: str) -> str:
        ours = threading.get_ident() == self.steps.thread or name in (names.FETCH, names.COLLATE)
        return name if ours else name + names.BACKGROUND

    def _open(self, name: str, kind: str = "") -> End | None:
        """Only the outermost of a kind is recorded, and nothing that the compiler tries out."""
        thread, kind, steps = self._thread, kind or name, self.steps
        outer, ours = thread.inside, threading.get_ident() == steps.thread
        if outer and (kind in outer or names.COMPILE in outer):
            return None
        if (frame := open_span(name if ours else self._label(name))) is None:
            return None
        thread.inside = (*outer, kind)

        def end(error: Failure) -> None:
            thread.inside = outer
            time = frame.close(error is not None and error is not StopIteration)
            if ours and not outer:
                steps.worked(time)

        return end

    def _named(self, name: str, kind: str = "") -> Begin:
        return lambda *args, **kwargs: self._open(name, kind)

    def _start_loader(self, loader: object) -> End | None:
        if self._runs_steps():
            self.steps.between_steps()
        return self._open(names.DATA_START)

    def _next_batch(self, iterator: object) -> End | None:
        if not self._runs_steps() or self._optimizing():
            return self._open(names.DATA_WAIT)
        self.steps.wants_data(id(iterator), self._torch.is_grad_enabled())
        close = self._open(names.DATA_WAIT)

        def end(error: Failure) -> None:
            if error is StopIteration:
                self.steps.ran_out_of_data()
            if close:
                close(error)

        return end

    def _fetch(self, fetcher: Any, /, *args: Any, **kwargs: Any) -> End | None:
        if not self._has_fetched:  # A worker may be gone before the sampler sees that it is one.
            self._has_fetched = True
            for writer in automatic_writers():
                writer.write_line(("process", role()))
        if (close := self._open(names.FETCH)) is None:
            return None
        collate = fetcher.collate_fn

        def end(error: Failure) -> None:
            fetcher.collate_fn = collate
            close(error)

        fetcher.collate_fn = self._probe(collate, self._named(names.COLLATE), disguised=False)
        return end

    def _forward(self, module: Any, /, *args: Any, **kwargs: Any) -> End | None:
        if isinstance(module, self._loss):
            return self._open(names.LOSS)
        if self._runs_steps():
            self._optimizing()  # which closes the span of one that raised
            gradients = self._torch.is_grad_enabled()
            self.steps.runs_model(id(module), gradients)
            step = self.steps.step
            if step and gradients and not (self.steps.has_optimizer or step.weights_changed):
                step.weights_changed = _watch_weights(module)
        return self._open(names.FORWARD)

    def _expect_gradient_sync(self, *args: Any, **kwargs: Any) -> None:
        self._thread.syncs_gradients = True

    def _backward(self, outputs: Any, /, *args: Any, **kwargs: Any) -> End | None:
        thread = self._thread
        if not thread.inside:
            self.steps.learns()
        close = self._open(names.BACKWARD)
        node = getattr(outputs[0], "grad_fn", None) if outputs else None
        if not (close and node and thread.syncs_gradients and kwargs.get("accumulate_grad")):
            return close
        # DistributedDataParallel waits for the other ranks in a callback at the end of the pass.
        # Ours is queued first, so it runs just before.
        thread.syncs_gradients, ident = False, threading.get_ident()
        ends, engine = [close], self._torch.autograd.Variable._execution_engine

        def waiting() -> None:
            if threading.get_ident() == ident and (
                end := self._open(names.GRADIENT_SYNC, names.COLLECTIVE)
            ):
                ends.append(end)

        handle = node.register_prehook(lambda gradients: engine.queue_callback(waiting))

        def end_all(error: Failure) -> None:
            handle.remove()
            while ends:
                ends.pop()(error)

        return end_all

    def _optimizing(self) -> bool:
        """Whether an optimizer's step is running. torch calls no hook when one raises."""
        thread = self._thread
        while thread.optimizers and not is_running(thread.optimizers[-1][1]):
            thread.optimizers[-1][0].close(True)
            thread.optimizers = thread.optimizers[:-1]
        return bool(thread.optimizers)

    def _before_optimizer(self, caller: FrameType, args: Any, kwargs: Any) -> Any:
        if self._optimizing() or names.COMPILE in self._thread.inside:
            return None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        # Another callable, such as a model, may be there for more than being called.
        is_closure = isinstance(closure, FunctionType | MethodType | functools.partial)
        if is_closure and self._runs_steps():
            self.steps.runs_closure()
        if frame := open_span(self._label(names.OPTIMIZER)):
            self._thread.optimizers = ((frame, caller),)
        if not is_closure:
            return None
        # It holds the forward and backward passes, which in Lightning is always so.
        timed = self._probe(closure, lambda *args, **kwargs: _plain_span(names.CLOSURE))
        return (
            ((args[0], timed, *args[2:]), kwargs)
            if len(args) > 1
            else (args, kwargs | {"closure": timed})
        )

    def _after_optimizer(self, caller: FrameType, args: Any, kwargs: Any) -> None:
        if self._thread.optimizers and self._thread.optimizers[-1][1] is caller:
            time = self._thread.optimizers[-1][0].close()
            self._thread.optimizers = ()
            if self._runs_steps():
                self.steps.updated()
                self.steps.worked(time)

    def _start_compiling(self, *args: Any, **kwargs: Any) -> None:
        self._thread.compiling = self._thread.compiling or self._open(names.COMPILE)

    def _end_compiling(self, *args: Any, **kwargs: Any) -> None:
        end, self._thread.compiling = self._thread.compiling, None
        if end:
            end(None)

    def _copied(self, start: int) -> None:
        if names.COMPILE not in self._thread.inside:
            add_span(self._label(names.COPY), start, now())


def _plain_span(name: str) -> End | None:
    frame = open_span(name)
    return frame and (lambda error: frame.close(error is not None))


def _watch_weights(model: Any) -> Callable[[], bool] | None:
    """For a loop whose optimizer we do not see: whether it has used the gradients since now."""
    trained = (
        each for each in model.parameters() if each.requires_grad and not each.is_inference()
    )
    try:
        first = next(trained)
    except (StopIteration, ValueError):  # a lazy module has no weights yet
        return None
    weight, version = weakref.ref(first), first._version
    return lambda: getattr(weight(), "_version", version) != version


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
