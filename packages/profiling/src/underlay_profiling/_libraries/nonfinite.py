"""Finding the submodule that first makes a NaN or an infinity."""

import contextlib
import copy
import dataclasses
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

from .module_calls import Call, Graph, ModuleWatcher
from .tensors import describe_array, tensors_in

# "masked" inputs are finite but for an additive attention mask, whose -inf is meant.
Verdict = Literal["finite", "masked", "nonfinite"]
_MOST_SUMMARIES_SHOWN, _DEEPEST = 12, 8


class Inputs(NamedTuple):
    """What a call was given."""

    verdict: Verdict
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class NonFiniteError(FloatingPointError):
    """Raised by `find_nonfinite`.

    `module` is the submodule's name in the model, `phase` is `"forward"` or `"backward"`, and
    `nan` and `inf` count the values of each kind that it made.

    `step` counts from 0: it is the number of optimizer steps so far in the `with` block, or if
    there were none, of earlier calls of the model. `inputs` and `kwargs` are copies of the
    arguments of the submodule's forward call, as they were before it. `summaries` has a line of
    text for each tensor among those, and for each of its parameters and buffers.
    """

    step: int = 0
    inputs: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = MappingProxyType({})
    summaries: Mapping[str, str] = MappingProxyType({})

    def __init__(self, message: str, module: str, phase: str, nan: int, inf: int) -> None:
        super().__init__(message, module, phase, nan, inf)
        self.module, self.phase, self.nan, self.inf = module, phase, nan, inf

    def __str__(self) -> str:
        return str(self.args[0])


class _Counts(NamedTuple):
    nan: int
    inf: int
    size: int

    def __bool__(self) -> bool:
        return self.nan + self.inf > 0

    def __str__(self) -> str:
        return f"{self.nan} NaN and {self.inf} inf among {self.size} values"


def _floats(value: object) -> Iterator[Any]:
    """Yield the floating-point data in `value`, in forms that `isfinite` accepts."""
    for tensor in tensors_in(value):
        if tensor.is_meta or not (tensor.is_floating_point() or tensor.is_complex()):
            continue
        if hasattr(tensor, "materialize"):  # A lazy parameter, with no values yet.
            continue
        tensor = tensor.detach()
        if tensor.is_nested:
            yield from tensor.unbind()
        elif "sparse" in str(tensor.layout):
            yield (tensor.coalesce() if tensor.is_sparse else tensor).values()
        else:
            yield tensor.float() if tensor.element_size() == 1 else tensor


def _count(tensors: Iterable[Any], masked: bool = False) -> _Counts:
    nan = inf = size = 0
    for tensor in tensors:
        size += tensor.numel()
        if not tensor.isfinite().all():
            nan += int(tensor.isnan().sum())
            infinite = tensor.isposinf() if masked and not tensor.is_complex() else tensor.isinf()
            inf += int(infinite.sum())
    return _Counts(nan, inf, size)


def _judge(inputs: object) -> Verdict:
    tensors = list(_floats(inputs))
    others = [tensor for tensor in tensors if not tensor.isfinite().all()]
    if not others:
        return "finite"
    masks = (not t.is_complex() and ((t == 0) | t.isneginf()).all() for t in others)
    return "masked" if len(others) < len(tensors) and all(masks) else "nonfinite"


def _copy(value: Any, depth: int = _DEEPEST) -> Any:
    """Detached copies of its tensors. An unknown object may hold the graph, so it becomes text."""
    if isinstance(value, sys.modules["torch"].Tensor):
        with contextlib.suppress(RuntimeError, ValueError):  # a lazy parameter
            return value.detach().clone()
    elif value is None or isinstance(value, int | float | complex | str | bytes | slice):
        return value
    elif depth and isinstance(value, Mapping):
        return {key: _copy(item, depth - 1) for key, item in value.items()}
    elif depth and isinstance(value, tuple | list):
        items = [_copy(item, depth - 1) for item in value]
        return getattr(value, "_make", list if isinstance(value, list) else tuple)(items)
    elif depth and dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            item = _copy(getattr(value, field.name, None), depth - 1)
            object.__setattr__(value, field.name, item)
        return value
    return f"<{type(value).__name__}>"


def _take_inputs(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs:
    return Inputs(_judge((args, kwargs)), _copy(args), _copy(kwargs))


def _summary(tensor: Any) -> str:
    text = describe_array(tensor, most=0)
    values = next(_floats(tensor), None)
    if values is None or values.is_complex():
        return text
    if (finite := values[values.isfinite()].float()).numel():
        text += f", from {finite.min():.4g} to {finite.max():.4g}, mean {finite.mean():.4g}"
    if counts := _count([values]):
        text += f", {counts.nan} NaN and {counts.inf} inf"
    return text


def _error(call: Call, step: int, phase: str, counts: _Counts, detail: str = "") -> NonFiniteError:
    kind, (_, args, kwargs) = type(call.module).__name__, call.state
    who = kind if call.name == kind else f"{call.name!r} ({kind})"
    message = f"the {phase} pass of {who} made {counts} from finite inputs{detail}"
    weights = [*call.module.named_parameters(), *call.module.named_buffers()]
    for name, tensor in weights:
        if held := _count(_floats(tensor), masked=True):
            message += f"; its {name!r} already holds {held}"
            break
    error = NonFiniteError(message, call.name, phase, counts.nan, counts.inf)
    given = [(f"input {key}", value) for key, value in [*enumerate(args), *kwargs.items()]]
    summaries = {}
    for name, value in given + weights:
        tensors = list(tensors_in(value))
        for place, tensor in enumerate(reversed(tensors)):
            summaries[f"{name}, tensor {place}" if len(tensors) > 1 else name] = _summary(tensor)
    error.step, error.inputs, error.kwargs, error.summaries = step, args, kwargs, summaries
    lines = [f"  {name}: {text}" for name, text in summaries.items()][:_MOST_SUMMARIES_SHOWN]
    error.add_note("\n".join([f"At step {step}{':' if lines else '.'}", *lines]))
    return error


class _Gradients(Graph):
    """Follows bad gradients from the node that made them to the edge of its module.

    One that stays inside is no finding: `relu(x).sqrt()` makes an infinity and then drops it.
    """

    def __init__(self, step: int) -> None:
        super().__init__()
        self.step = step
        self.blame: dict[int, tuple[Call, str]] = {}

    def check(
        self,
        call: Call,
        operation: str,
        number: int,
        targets: list[int | None],
        made: tuple[Any, ...],
        received: tuple[Any, ...],
    ) -> None:
        blamed = self.blame.pop(number, None)
        for target, gradient in zip(targets, made, strict=False):
            if target is None or not (counts := _count(_floats(gradient))):
                continue
            if call.state.verdict != "nonfinite" and not _count(_floats(received)):
                blamed = call, operation
            if blamed is None:
                return
            if not blamed[0].made(target):
                raise _error(blamed[0], self.step, "backward", counts, f", starting in {blamed[1]}")
            self.blame.setdefault(target, blamed)


_finders: list["_Finder"] = []


def _see_keywords(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # Global hooks are not given keywords, so this one goes on the modules. It is a plain function
    # so that a model can still be copied and pickled.
    for finder in _finders:
        if kwargs and finder.watches(module) and (call := finder.current(module)):
            call.state = _take_inputs(args, kwargs)


class _Finder(ModuleWatcher):
    def __enter__(self) -> Self:
        super().__enter__()
        _finders.append(self)
        self._step = self._calls = self._updates = self._calls_at_update = 0
        optimizers = sys.modules["torch.optim.optimizer"]
        self.handles.append(optimizers.register_optimizer_step_post_hook(self._updated))
        for _, module in self.modules.values():
            with contextlib.suppress(RuntimeError):  # TorchScript modules take no hooks.
                self.handles.append(
                    module.register_forward_pre_hook(_see_keywords, with_kwargs=True)
                )
        return self

    def __exit__(self, *error: object) -> None:
        _finders.remove(self)
        super().__exit__()

    def began(self, call: Call, args: tuple[Any, ...]) -> None:
        call.state = _take_inputs(args, {})  # Now, as the module may change them in place.
        if call.module is self.model and call.parent is None:
            self._calls += 1
        self._step = self._updates or max(self._calls - 1, 0)

    def ended(self, call: Call) -> None:
        if not self.torch.is_grad_enabled():  # No backward pass will need them.
            call.state = Inputs(call.state.verdict, (), {})

    def _updated(self, *args: object) -> None:
        # Several optimizers may share a step.
        self._updates += self._calls > self._calls_at_update
        self._calls_at_update = self._calls

    def gave(self, call: Call, output: object) -> None:
        verdict = call.state.verdict
        if verdict != "nonfinite" and (counts := _count(_floats(output), verdict == "masked")):
            raise _error(call, self._step, "forward", counts)

    def hook_nodes(self, nodes: list[tuple[Any, Call]]) -> Graph:
        graph = _Gradients(self._step)
        for node, call in nodes:
            targets = [None if n is None else n._sequence_nr() for n, _ in node.next_functions]
            check = functools.partial(graph.check, call, node.name(), node._sequence_nr(), targets)
            graph.handles.append(node.register_hook(check))
        return graph


def find_nonfinite(model: Any) -> AbstractContextManager[object]:
    """Raise `NonFiniteError` at the first submodule to make NaN or infinity from finite inputs.

    Both passes are checked, as long as they run inside the `with` block. The error gives the
    submodule's name, the counts, the step and the inputs, for a backward pass the operation, and
    any parameter that is already bad. A module that is only handed bad values is not blamed, and
    neither is the `-inf` of an attention mask that it receives. Every tensor is read and every
    input is copied, so the model runs slower and needs more memory.

    ```python
    with find_nonfinite(model):
        model(batch).sum().backward()
    ```
    """
    return _Finder(model, None, "find_nonfinite")
