"""Arrow arrays out, through nanoarrow."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .. import _core
from .._core import dtypes, must_copy
from . import arrow_import


def _stored_order(v: _core.BufferView) -> list[int] | None:
    """The axes after the first, outermost first, if each row is dense and follows the last."""
    if v.contiguous:
        return list(range(1, v.ndim))
    shape, strides = v.shape, v.strides
    order = sorted(range(1, v.ndim), key=lambda axis: -strides[axis])
    dense = arrow_import.dense_strides(tuple(shape[axis] for axis in (0, *order)), v.itemsize)
    pairs = zip((0, *order), dense, strict=True)
    return order if all(shape[axis] == 1 or strides[axis] == step for axis, step in pairs) else None


def _pyarrow_reads(order: list[int]) -> bool:
    """pyarrow (16 to 27) misplaces the strides of a tensor unless its permutation is its own
    inverse, and those of a single row unless the first axis also stays first.
    """
    return order[:1] in ([], [1]) and all(order[to - 1] == at for at, to in enumerate(order, 1))


def _obstacle(v: _core.BufferView) -> str | None:
    """What a copy would mend. Raises for what it would not."""
    _core.require_host(v)
    if v.ndim == 0:
        raise BufferError("Arrow has no 0-d arrays; use v.reshape(1)")
    if v.dtype != "bool" and dtypes.named(v.dtype).arrow is None:
        raise BufferError(
            f"Arrow has no {v.dtype} type; convert the values, or use v.cast('uint8') for the bytes"
        )
    if math.prod(v.shape[1:]) >= 2**31:
        raise BufferError("an Arrow row holds fewer than 2**31 values; use v.reshape(-1)")
    if v.dtype == "bool":
        return "Arrow packs bools as bits"
    if v._type.swap:
        return "the bytes are not in native order"
    if (order := _stored_order(v)) is None:
        return "the rows are not contiguous"
    if not _pyarrow_reads(order):
        return "pyarrow would read other values from a tensor with its axes in this order"
    if v.n_elements and v.data_type != "binary" and v.address % min(v.itemsize, 8):
        return "the address is not aligned to the item size"
    return None


def _prepare(v: _core.BufferView, copy: bool | None, way_out: str) -> _core.BufferView:
    if not must_copy(copy, _obstacle(v), "Arrow", way_out):
        return v
    return _core.pack_bits(v) if v.dtype == "bool" else v.copy()


@lru_cache(256)
def _schema(format: str, shape: tuple[int, ...], order: tuple[int, ...]) -> Any:
    import json

    import nanoarrow

    template = nanoarrow.c_schema(nanoarrow.int8())
    if len(shape) == 0:
        return template.modify(format=format)
    metadata = None
    if len(shape) > 1:
        fields = {"shape": [shape[axis - 1] for axis in order]}
        if order != tuple(sorted(order)):
            fields["permutation"] = [order.index(axis) for axis in sorted(order)]
        metadata = {
            arrow_import.EXTENSION_NAME: arrow_import.TENSOR,
            arrow_import.EXTENSION_METADATA: json.dumps(fields).encode(),
        }
    item = template.modify(format=format, name="item")
    return template.modify(format=f"+w:{math.prod(shape)}", children=[item], metadata=metadata)


def _assemble(v: _core.BufferView, schema: Any, length: int) -> Any:
    from nanoarrow import c_array_from_buffers

    if schema.n_children:
        child = _assemble(v, schema.child(0), length * int(schema.format[3:]))
        return c_array_from_buffers(schema, length, [None], 0, children=[child])
    offset = v.bit_offset if length else 0
    return c_array_from_buffers(schema, length, [None, _core.raw_bytes(v)], 0, offset)


def _export(v: _core.BufferView, requested: Any = None) -> Any:
    if requested is not None and v.contiguous:
        # Nested lists and tensors are the same bytes, so a request for either is met.
        with suppress(BufferError):
            dtype, shape, strides = arrow_import.row_type(requested)
            fits = shape == v.shape[1:] or (v.ndim > 1 and shape == (math.prod(v.shape[1:]),))
            if fits and dtype.name == v.dtype and strides == arrow_import.dense_strides(shape):
                return _assemble(v, requested, len(v))
    order = tuple(_stored_order(v) or ())
    return _assemble(v, _schema(str(v._type.arrow), v.shape[1:], order), len(v))


def to_capsules(v: _core.BufferView, requested_schema: object) -> tuple[object, object]:
    import nanoarrow

    requested = None if requested_schema is None else nanoarrow.c_schema(requested_schema)
    schema, array = _export(
        _prepare(v, False, "copy=None to v.arrow()"), requested
    ).__arrow_c_array__()
    return schema, array


def to_pyarrow(v: _core.BufferView, copy: bool | None) -> Any:
    import pyarrow

    return pyarrow.array(_export(_prepare(v, copy, "copy=None")))
