"""What depends on the interpreter: its namespaces, its annotations and its import locks.

Tested on CPython 3.11 and 3.14.
"""

import functools
import gc
import inspect
import os
import sys
from types import FunctionType
from typing import Any

_STANDARD = os.path.dirname(os.__file__) + os.sep


def namespace(value: object) -> dict[str, Any]:
    """An object's own `__dict__`, or an empty one. It runs no code of a lazy module or proxy."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    if issubclass(type(value), type):
        found = gc.get_referents(found)[0]  # the dict behind the read-only proxy
    return found if isinstance(found, dict) else {}


def is_installed(module: object) -> bool:
    """Whether the module of this name is in the standard library or in site-packages."""
    top = str(module).partition(".")[0]
    space = namespace(sys.modules.get(top))
    file = str(space.get("__file__") or next(iter(space.get("__path__") or ()), ""))
    if not file or top == "__main__":
        return top in sys.stdlib_module_names and top != "__main__"
    return file.startswith(_STANDARD) or "site-packages" in file or "dist-packages" in file


def signature(function: Any) -> inspect.Signature:
    """From 3.14, annotations are evaluated when asked for. Those that fail to are left as text."""
    try:
        return inspect.signature(function)
    except Exception:
        if sys.version_info < (3, 14):
            raise
        return inspect.signature(function, annotation_format=_text_format())  # type: ignore[call-arg, unused-ignore]


def duplicate(function: FunctionType) -> FunctionType:
    """A function like this one, to which no name leads."""
    parts = function.__code__, function.__globals__, None, function.__defaults__
    twin = FunctionType(*parts, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    try:
        twin.__annotations__ = dict(function.__annotations__)
    except Exception:  # as in `signature`
        twin.__annotations__ = inspect.get_annotations(function, format=_text_format())  # type: ignore[call-arg, unused-ignore]
    vars(twin).update(vars(function))
    return twin


def _text_format() -> Any:
    return sys.modules["annotationlib"].Format.STRING


def binds(value: object) -> bool:
    """Whether a value that is stored in a class is given the instance when it is called."""
    if isinstance(value, functools.partial):
        return sys.version_info >= (3, 14)
    return hasattr(type(value), "__get__") and not inspect.ismethod(value)


def wait_for_import(name: str) -> bool:
    """Wait while another thread imports a module, as `import` does, without importing it.

    Nothing public does this. False if the private function is missing.
    """
    wait = getattr(sys.modules.get("_frozen_importlib"), "_lock_unlock_module", None)
    if wait:
        wait(name)
    return wait is not None
