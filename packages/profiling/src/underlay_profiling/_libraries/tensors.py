"""What the debugging tools know about tensors, arrays and the containers that hold them."""

import dataclasses
import math
import reprlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

FEW_VALUES = 8


def tensors_in(value: object) -> Iterator[Any]:
    """Yield each torch tensor in `value`, looking inside sequences, mappings and dataclasses."""
    tensor_type = sys.modules["torch"].Tensor
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if item is None or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, tensor_type):
            yield item
        elif isinstance(item, tuple | list):
            pending.extend(item)
        elif isinstance(item, Mapping):
            pending.extend(item.values())
        elif dataclasses.is_dataclass(item):
            pending.extend(getattr(item, field.name, None) for field in dataclasses.fields(item))


def _is_array(value: object) -> bool:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    return (torch is not None and isinstance(value, torch.Tensor)) or (
        numpy is not None and isinstance(value, numpy.ndarray)
    )


def _rounded(values: object) -> str:
    if isinstance(values, list):
        return f"[{', '.join(map(_rounded, values))}]"
    return f"{values:.6g}" if isinstance(values, float) else repr(values)


def describe_array(array: Any, most: int = FEW_VALUES) -> str:
    """Give the type, shape and device of a tensor or array, and its values if there are few."""
    dtype = str(array.dtype).removeprefix("torch.")
    device = getattr(array, "device", "cpu")
    try:
        shape = tuple(array.shape)
    except (RuntimeError, ValueError):  # Nested tensors and lazy parameters have no shape.
        return f"{type(array).__name__}({dtype}, device={device})"
    text = f"{type(array).__name__}({dtype}, shape={shape}, device={device}"
    if getattr(array, "requires_grad", False):
        text += ", requires_grad"
    if 0 < math.prod(shape) <= most:
        try:
            return f"{text}, values={_rounded(array.tolist())})"
        except RuntimeError:  # Meta, sparse and traced tensors have no values to list.
            pass
    return text + ")"


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = self.maxlong = 200
        self.maxtuple = self.maxlist = self.maxdict = self.maxset = self.maxfrozenset = 20

    def repr1(self, x: Any, level: int) -> str:
        if _is_array(x):
            return describe_array(x)
        # Model outputs and batches are mappings and dataclasses, whose own repr would print
        # every value of every tensor.
        if isinstance(x, Mapping):
            fields = {self.repr1(key, 1): value for key, value in x.items()}
            body = self._fields(fields, ": ", level)
            return f"{{{body}}}" if type(x) is dict else f"{type(x).__name__}({{{body}}})"
        if dataclasses.is_dataclass(x) and not isinstance(x, type):
            fields = {f.name: getattr(x, f.name, None) for f in dataclasses.fields(x) if f.repr}
            return f"{type(x).__name__}({self._fields(fields, '=', level)})"
        if isinstance(x, tuple) and hasattr(x, "_asdict"):
            return f"{type(x).__name__}({self._fields(x._asdict(), '=', level)})"
        return super().repr1(x, level)

    def _fields(self, fields: Mapping[str, object], between: str, level: int) -> str:
        shown = list(fields)[: self.maxdict if level > 0 else 0]
        parts = [f"{name}{between}{self.repr1(fields[name], level - 1)}" for name in shown]
        return ", ".join(parts + ["..."] * (len(fields) > len(shown)))


def describe(value: object) -> str:
    """Return a short repr in which tensors and arrays stand as their type, shape and device."""
    try:
        return _Brief().repr(value)
    except Exception:  # A half-built `self`, say: printing must not break the call.
        return object.__repr__(value)
