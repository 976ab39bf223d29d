"""The one function of ours that stored pickles call.

Entries hold this module's path (underscore and all), the name `build` and the names below:
none may change.
"""

import pickle
import sys
from collections import OrderedDict
from pkgutil import resolve_name
from typing import Any, NamedTuple

from .._libraries.registry import adapter
from .._runtime.errors import MISSING
from .._runtime.scope import current_scope, needed_scope

# The builders that an unsigned entry may call, with the exact types of their arguments (None: any).
PLAIN: dict[str, tuple[type | None, ...]] = {
    "array": (None,),
    "complex": (float, float),
    "ordered_dict": (None,),
    "replay": (None, None, tuple),
    "numpy.scalar": (str, bytes),
    "torch.size": (tuple,),
}


class Replay(NamedTuple):
    """What a call did, where that is more than to return a result."""

    result: Any
    items: list[Any] | None  # That it yielded, if it is a generator.
    positions: tuple[Any, ...]  # At which it left the in-memory streams in its key.

    @property
    def visible(self) -> Any:
        """What people take for the result."""
        return self.result if self.items is None else self.items

    def fits(self, yields: bool, streams: int) -> bool:
        """Tell whether this can be the outcome of such a call. Anyone may have written it."""
        return (
            type(self.items) is (list if yields else type(None))
            and len(self.positions) == streams
            and all(type(at) is int and 0 <= at <= sys.maxsize for at in self.positions)
        )


def build(name: str, *args: Any) -> Any:
    library, _, kind = name.rpartition(".")
    return (getattr(adapter(library), f"build_{kind}") if library else _OWN[kind])(*args)


def _ordered_dict(metadata: Any) -> Any:
    mapping: Any = OrderedDict()
    if metadata is not None:
        mapping._metadata = metadata  # as on a module's state_dict()
    return mapping


def _reference(name: bytes, copy: bytes | None, arrays: list[Any]) -> Any:
    """An object that the call was given. Its `copy` is for loading the entry with no call."""
    scope = current_scope.get()
    found = scope.resolve(name) if scope else None
    if scope is None:
        needed_scope.set(True)
    if found is None or (found is MISSING and copy is None):
        raise LookupError("it holds an object that its call was given, so only that call has it")
    return pickle.loads(copy or b"", buffers=arrays) if found is MISSING else found


def _definition(module: str, qualname: str) -> Any:
    """A class or function, which a worker may have got by value and not as part of a module."""
    scope = current_scope.get()
    found = scope.definition(module, qualname) if scope else None
    return resolve_name(f"{module}:{qualname}") if found is None else found


def _sentinel(module: str, name: str, cls: type) -> Any:
    """An object that has nothing but its identity, and a name in a module."""
    try:
        found = resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError, ValueError):
        found = None
    return found if type(found) is cls else object.__new__(cls)


_OWN: dict[str, Any] = {
    "array": lambda array: array,  # made from the entry's table, and passed out of band
    "complex": complex,
    "ordered_dict": _ordered_dict,
    "replay": Replay,
    "reference": _reference,
    "definition": _definition,
    "sentinel": _sentinel,
}
