"""polars, whose Series are Arrow columns."""

from typing import Any

from .loaded import is_instance


def is_frame(source: object) -> bool:
    return is_instance(source, "polars", "DataFrame")


def refuse_objects(source: Any) -> None:
    """polars exports Python objects as binary values, which are only their addresses."""
    if is_instance(source, "polars", "Series") and is_instance(source.dtype, "polars", "Object"):
        raise BufferError("the Series holds Python objects; convert them to numbers or lists")
