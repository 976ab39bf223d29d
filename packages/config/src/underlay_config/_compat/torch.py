"""The lesser names of PyTorch's config modules."""

import contextlib
import pathlib  # noqa: F401  (`config_types` lists `Path` once it is loaded)
import sys
from types import ModuleType
from typing import Any, cast

from .._module.attributes import Options
from .._module.source import marked_names
from .._state.patch import patch_of
from .._values.data import config_types

CONFIG_TYPES: tuple[type, ...] = config_types()
"""The types of the values that any option can hold. Containers hold these types in turn."""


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


def get_assignments_with_compile_ignored_comments(module: ModuleType) -> set[str]:
    """The dotted names in a module that a `# @compile_ignored` comment marks.

    The comment stands on the line above the assignment, or at the end of one of its lines.
    PyTorch's `# [@compile_ignored: why]` counts too. A module with no source has none.

    >>> import json
    >>> get_assignments_with_compile_ignored_comments(json)
    set()
    """
    return marked_names(module)


class ContextDecorator(contextlib.ContextDecorator):
    """A base for context managers that also decorate functions and `unittest.TestCase` classes.

    Around a class, it is entered once before `setUpClass`, and left after the class's clean-ups.

    >>> class loud(ContextDecorator):
    ...     def __enter__(self): print("in")
    ...     def __exit__(self, *error): print("out")
    >>> loud()(print)("work")
    in
    work
    out
    """

    def __enter__(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __enter__")

    def __exit__(self, kind: Any, error: Any, trace: Any, /) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __exit__")

    def __call__(self, func: Any) -> Any:
        unittest = sys.modules.get("unittest")
        if not (unittest and isinstance(func, type) and issubclass(func, unittest.TestCase)):
            return super().__call__(func)

        def set_up(cls: Any) -> None:
            cls.enterClassContext(self)
            cast(Any, super(decorated, cls)).setUpClass()

        names = {name: getattr(func, name) for name in ("__module__", "__qualname__", "__doc__")}
        decorated: Any = type(func)(
            func.__name__, (func,), {**names, "setUpClass": classmethod(set_up)}
        )
        return decorated
