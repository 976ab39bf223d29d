"""The lesser names of PyTorch's config modules."""

from typing import Any

from .._module.attributes import Options
from .._state.patch import patch_of


def patch_object(obj: object, name: str, value: object) -> Any:
    """A patch of one option of a config module or section; `mock.patch.object` for anything else.

    >>> import math
    >>> with patch_object(math, "pi", 3):
    ...     math.pi
    3
    """
    if isinstance(obj, Options):
        return patch_of(obj.__scope__.check({name: value}))
    from unittest import mock

    return mock.patch.object(obj, name, value)
