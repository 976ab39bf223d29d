"""All that this package knows of NumPy, which it never imports."""

import functools
import sys
from collections.abc import Callable
from typing import Any


def is_array(value: object) -> bool:
    numpy = sys.modules["numpy"]
    return issubclass(type(value), (numpy.ndarray, numpy.inexact))


def form(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)}"


def precision(array: Any) -> tuple[float, float] | None:
    """The epsilon and the largest value of a floating-point type; `None` for any other."""
    if array.dtype.name == "bfloat16":
        return 2**-7, 3.38e38
    if array.dtype.kind not in "fc":
        return None
    limits = sys.modules["numpy"].finfo(array.dtype)
    return float(limits.eps), float(limits.max)


def numbers(array: Any) -> Any:
    """The elements, flat, in a type in which they can be subtracted."""
    flat = sys.modules["numpy"].asarray(array).reshape(-1)
    return flat.astype("c16" if flat.dtype.kind == "c" else "f8") if precision(flat) else flat


def copied(array: Any, widen: int) -> tuple[Any, None]:
    """A copy, in which floats of `widen` bits have twice as many."""
    if array.dtype.kind == "f" and array.itemsize * 8 == widen:
        return array.astype(f"f{2 * array.itemsize}"), None
    return array.copy("K"), None


def rewinder(value: Any) -> Callable[[], object] | None:
    """For a random generator, a function that puts it back in its present state."""
    random = sys.modules.get("numpy.random")
    if random and (value is random or issubclass(type(value), random.RandomState)):
        return functools.partial(value.set_state, value.get_state(legacy=False))
    if random and issubclass(type(value), random.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    return None


def global_generators() -> list[Any]:
    return [sys.modules["numpy.random"]] if "numpy.random" in sys.modules else []
