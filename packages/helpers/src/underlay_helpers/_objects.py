"""Finding and recognising objects."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def _step(obj: Any, name: str) -> Any:
    from collections.abc import Mapping

    is_index = name.removeprefix("-").isdecimal()
    if isinstance(obj, Mapping):
        # Asking first keeps a defaultdict from growing the key.
        key = int(name) if is_index and name not in obj else name
        if key not in obj:
            raise KeyError(name)
        return obj[key]
    # torch's containers name their children "0", "1"..., which after slicing are not their indices.
    return obj[int(name)] if is_index and not hasattr(obj, name) else getattr(obj, name)


def get_child(obj: object, path: str) -> Any:
    """What a dotted path of attributes, keys and indices leads to.

    A failure keeps its type, and names the step.

    >>> get_child({"layers": [{"0": 5j}]}, "layers.0.0.imag")
    5.0
    """
    names = path.split(".")
    for count, name in enumerate(names):
        try:
            obj = _step(obj, name)
        except (AttributeError, KeyError, IndexError, TypeError) as error:
            kinds = (AttributeError, KeyError, IndexError, TypeError)
            kind = next(kind for kind in kinds if isinstance(error, kind))
            place = repr(".".join(names[:count])) if count else "the start"
            raise kind(
                f"cannot follow {path!r}: the {type(obj).__name__} at {place} has no {name!r}"
            ) from error
    return obj


def fromimport(module: str, name: str) -> Any:
    """What `from module import name` gives, a submodule too.

    >>> fromimport("math", "tau")
    6.283185307179586
    """
    try:
        return getattr(__import__(module, fromlist=[name]), name)
    except AttributeError as error:
        if error.name != name:
            raise
        raise ImportError(f"cannot import name {name!r} from {module!r}", name=module) from None


def unwrap_class_type(cls: Any) -> Any:
    """The class or function inside a `functools.partial`; anything else as it is.

    >>> from functools import partial
    >>> unwrap_class_type(partial(dict, a=1))
    <class 'dict'>
    """
    from functools import partial

    while isinstance(cls, partial):
        cls = cls.func
    return cls


def is_numpy_ndarray(x: object) -> bool:
    """Whether `x` is a NumPy array. Imports nothing: without NumPy loaded there are none.

    >>> is_numpy_ndarray([1, 2])
    False
    """
    return isinstance(x, getattr(sys.modules.get("numpy"), "ndarray", ()))


def _load_code(python: str, data: bytes) -> CodeType:
    import marshal

    if python != sys.implementation.cache_tag:
        raise ValueError(
            f"this code object was pickled by {python} and cannot run on "
            f"{sys.implementation.cache_tag}; load it with the same Python version"
        )
    return marshal.loads(data)  # type: ignore[no-any-return]


def enable_code_pickling() -> None:
    """Let `pickle` handle code objects, and modules by name, in the whole process from now on.

    Loading code on another Python version is a `ValueError`, where running it would crash.
    """
    import copyreg
    import marshal
    from importlib import import_module
    from types import CodeType, ModuleType

    python = sys.implementation.cache_tag
    copyreg.pickle(CodeType, lambda code: (_load_code, (python, marshal.dumps(code))))
    copyreg.pickle(ModuleType, lambda module: (import_module, (module.__name__,)))
