"""Looking at tensors and arrays while debugging."""

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from .. import _core
from .._core import dtypes, formatting
from .._core.stats import BufferStats
from .._libraries import numpy, torch, torch_stats


@dataclass(frozen=True, slots=True)
class TensorSummary:
    """What `summarize` found. Its `str` is one line.

    The fields from `count` on are those of `BufferStats`; for complex values, of their
    magnitudes. They are `None` if there are no values to read, as in a meta tensor. In `shape`,
    `None` is a length that varies, as in a nested tensor.
    """

    __module__ = "underlay_bufferview._summary"  # which pickles and cache keys hold

    shape: tuple[int | None, ...]
    dtype: str
    device: str
    requires_grad: bool
    count: int | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    nan: int | None = None
    posinf: int | None = None
    neginf: int | None = None
    zeros: int | None = None

    def __str__(self) -> str:
        words = [formatting.type_and_shape(self.dtype, self.shape), self.device]
        if self.requires_grad:
            words.append("requires_grad")
        if self.count and self.dtype.startswith("complex"):
            words.append("abs:")
        for name in ("min", "max", "mean", "std") if self.count else ():
            words.append(f"{name}={formatting.number(getattr(self, name))}")
        counts = {"zeros": self.zeros, "nan": self.nan, "+inf": self.posinf, "-inf": self.neginf}
        words += [f"{name}={count}" for name, count in counts.items() if count]
        if self.count is None:
            words.append("(no statistics)")
        return " ".join(words)

    __repr__ = __str__


def summarize(x: Any, *, copy: bool | None = None) -> TensorSummary:
    """The shape, type, device and statistics of any torch tensor, or of whatever `view` takes.

    It never refuses a tensor and never changes one. On a GPU it waits for torch's reductions.
    The chunks of an Arrow column are joined in a copy, unless `copy` is `False`.

    >>> import array
    >>> print(summarize(array.array("f", [0, 1, 2, float("nan")])))
    float32[4] cpu min=0 max=2 mean=1 std=0.8165 zeros=1 nan=1
    """
    if torch.is_tensor(x):
        dtype = str(x.dtype).removeprefix("torch.")
        facts = torch_stats.shape_of(x), dtype, str(x.device), x.requires_grad
        stats = torch_stats.stats_of(x)
    else:
        v = _core.view(x.compressed() if numpy.is_masked(x) else x, copy=copy)
        facts = x.shape if numpy.is_masked(x) else v.shape, v.dtype, v.device, False
        stats = _view_stats(v)
    if stats is None:
        return TensorSummary(*facts)
    return TensorSummary(*facts, *(getattr(stats, field.name) for field in fields(stats)))


def _view_stats(v: _core.BufferView) -> BufferStats | None:
    if v.device != "cpu" or v._type.code == dtypes.OPAQUE:
        return None
    if v._type.code == dtypes.COMPLEX:
        return _core.view(numpy.magnitudes(v)).stats()
    return v.stats()


def texam(x: Any, name: str | None = None) -> None:
    """Print the summary of `x`, or a line for each value in its dicts, lists and tuples.

    For a torch module, it prints each parameter, then that parameter's gradient, and each buffer.

    >>> texam({"ids": bytes([1, 3]), "steps": [7]}, "batch")
    batch['ids']: uint8[2] cpu min=1 max=3 mean=2 std=1
    batch['steps']: [7]
    """
    for line in _lines(x, name or "", ()):
        print(line)


def _lines(x: Any, path: str, parents: tuple[int, ...]) -> Iterator[str]:
    children = [] if id(x) in parents else _children(x)
    for step, child in children:
        inside = path + step if path else step.removeprefix(".")
        yield from _lines(child, inside, (*parents, id(x)))
    if not children:
        yield f"{path}: {_describe(x)}" if path else _describe(x)


def _children(x: Any) -> list[tuple[str, object]]:
    """Each value inside `x`, after the text that reaches it."""
    if torch.is_module(x):
        return [(f".{name}", tensor) for name, tensor in torch.weights_and_gradients(x)]
    if isinstance(x, Mapping):
        return [(f"[{key!r}]", value) for key, value in x.items()]
    # A list of token ids is one value, not a thousand lines.
    if isinstance(x, list | tuple) and not all(isinstance(i, int | float | str | None) for i in x):
        return [(f"[{i}]", value) for i, value in enumerate(x)]
    return []


def _describe(x: Any) -> str:
    try:
        return str(summarize(x))
    except BufferError as error:
        return f"{type(x).__name__} ({error})"
    except TypeError:
        return reprlib.repr(x)
