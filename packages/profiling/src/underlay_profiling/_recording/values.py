"""Turning a span's argument into a value that a record can hold."""

import reprlib
from numbers import Integral, Real

MAX_TEXT = 256


def describe(value: object) -> int | float | str:
    """A number, or a short text. It never raises, and never reads an array, which may wait."""
    try:
        if isinstance(value, Integral):
            if -(2**63) <= int(value) < 2**63:
                return int(value)
        elif isinstance(value, Real):
            return float(value)
        if isinstance(value, str):
            text = str.__str__(value)
        else:
            text = str(value) if hasattr(value, "__fspath__") else _Brief().repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxother = 2, 80

    def repr_instance(self, value: object, level: int) -> str:
        shape = getattr(value, "shape", None)
        if isinstance(shape, tuple) and (shape or hasattr(value, "is_cuda")):
            return f"{type(value).__name__}{list(shape)}"
        return super().repr_instance(value, level)
