"""How views and summaries print."""

from typing import Any

_SHOWN = 6


def type_and_shape(dtype: str, shape: tuple[int | None, ...]) -> str:
    return f"{dtype}[{', '.join('*' if length is None else str(length) for length in shape)}]"


def number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def _element(value: object) -> str:
    text = repr(float(f"{value:.6g}") if isinstance(value, float) else value)
    return text if len(text) <= 32 else text[:29] + "..."


def view_repr(v: Any) -> str:
    head = f"BufferView {type_and_shape(v.dtype, v.shape)} {v.device}"
    if v.readonly:
        head += " read-only"
    try:
        values = [_element(value) for value in v.elements(0, min(v.n_elements, _SHOWN))]
    except BufferError:  # not the host's to read
        values = []
    if not values:
        return f"<{head}>"
    return f"<{head}: {', '.join(values)}{', ...' if v.n_elements > _SHOWN else ''}>"
