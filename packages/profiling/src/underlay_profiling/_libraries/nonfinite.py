"""Finding the submodule that first makes a NaN or an infinity."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Self

from .module_calls import Call, Graph, ModuleWatcher
from .tensors import tensors_in

# "masked" inputs are finite but for an additive attention mask, whose -inf is meant.
Inputs = Literal["finite", "masked", "nonfinite"]


class NonFiniteError(FloatingPointError):
    """Raised by `find_nonfinite`.

    `module` is the submodule's name in the model, `phase` is `"forward"` or `"backward"`, and
    `nan` and `inf` count the values of each kind that it made.
    """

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


def _count(tensors: Iterable[Any], *, masked: bool = False) -> _Counts:
    nan = inf = size = 0
    for tensor in tensors:
        size += tensor.numel()
        if not tensor.isfinite().all():
            nan += int(tensor.isnan().sum())
            infinite = tensor.isposinf() if masked and not tensor.is_complex() else tensor.isinf()
            inf += int(infinite.sum())
    return _Counts(nan, inf, size)


def _judge(inputs: object) -> Inputs:
    tensors = list(_floats(inputs))
    others = [tensor for tensor in tensors if not tensor.isfinite().all()]
    if not others:
        return "finite"
    masks = (not t.is_complex() and ((t == 0) | t.isneginf()).all() for t in others)
    return "masked" if len(others) < len(tensors) and all(masks) else "nonfinite"


def _error(call: Call[Inputs], phase: str, counts: _Counts, detail: str = "") -> NonFiniteError:
    kind = type(call.module).__name__
    who = kind if call.name == kind else f"{call.name!r} ({kind})"
    message = f"the {phase} pass of {who} made {counts} from finite inputs{detail}"
    for name, tensor in (*call.module.named_parameters(), *call.module.named_buffers()):
        if held := _count(_floats(tensor), masked=True):
            message += f"; its {name!r} already holds {held}"
            break
    return NonFiniteError(message, call.name, phase, counts.nan, counts.inf)


class _Gradients(Graph[Inputs]):
    """Follows bad gradients from the node that made them to the edge of its module.

    One that stays inside is no finding: `relu(x).sqrt()` makes an infinity and then drops it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blame: dict[int, tuple[Call[Inputs], str]] = {}

    def check(
        self,
        call: Call[Inputs],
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
            if call.state != "nonfinite" and not _count(_floats(received)):
                blamed = call, operation
            if blamed is None:
                return
            if not blamed[0].made(target):
                raise _error(blamed[0], "backward", counts, f", starting in {blamed[1]}")
            self.blame.setdefault(target, blamed)


_finders: list["_Finder"] = []


def _see_keywords(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # Global hooks are not given keywords, so this one goes on the modules. It is a plain function
    # so that a model can still be copied and pickled.
    for finder in _finders:
        if kwargs and finder.watches(module) and (call := finder.current(module)):
            call.state = _judge((args, kwargs))


class _Finder(ModuleWatcher[Inputs]):
    def __enter__(self) -> Self:
        super().__enter__()
        _finders.append(self)
        for _, module in self.modules.values():
            with contextlib.suppress(RuntimeError):  # TorchScript modules take no hooks.
                self.handles.append(
                    module.register_forward_pre_hook(_see_keywords, with_kwargs=True)
                )
        return self

    def __exit__(self, *error: object) -> None:
        _finders.remove(self)
        super().__exit__()

    def began(self, call: Call[Inputs], args: tuple[Any, ...]) -> None:
        call.state = _judge(args)  # Now, as the module may change its inputs in place.

    def gave(self, call: Call[Inputs], output: object) -> None:
        if call.state != "nonfinite" and (
            counts := _count(_floats(output), masked=call.state == "masked")
        ):
            raise _error(call, "forward", counts)

    def hook_nodes(self, nodes: list[tuple[Any, Call[Inputs]]]) -> Graph[Inputs]:
        graph = _Gradients()
        for node, call in nodes:
            targets = [None if n is None else n._sequence_nr() for n, _ in node.next_functions]
            check = functools.partial(graph.check, call, node.name(), node._sequence_nr(), targets)
            graph.handles.append(node.register_hook(check))
        return graph


def find_nonfinite(model: Any) -> AbstractContextManager[object]:
    """Raise `NonFiniteError` at the first submodule to make NaN or infinity from finite inputs.

    Both passes are checked, as long as they run inside the `with` block. The error gives the
    submodule's name and the counts, for a backward pass the operation, and any parameter that is
    already bad. A module that is only handed bad values is not blamed, and neither is the `-inf`
    of an attention mask that it receives. Every tensor is read, so the model runs slower.

    ```python
    with find_nonfinite(model):
        model(batch).sum().backward()
    ```
    """
    return _Finder(model, None, "find_nonfinite")
