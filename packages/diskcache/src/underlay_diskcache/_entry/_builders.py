"""The one function of ours that stored pickles call.

Entries hold this module's path (underscore and all), the name `build` and the names below:
none may change.
"""

from collections import OrderedDict
from typing import Any

from .._libraries.registry import adapter

# The builders that an unsigned entry may call, with the exact types of their arguments (None: any).
PLAIN: dict[str, tuple[type | None, ...]] = {
    "array": (None,),
    "complex": (float, float),
    "ordered_dict": (None,),
    "numpy.scalar": (str, bytes),
    "torch.size": (tuple,),
}


def build(name: str, *args: Any) -> Any:
    if name == "array":
        return args[0]  # made from the entry's table, and passed as an out-of-band buffer
    if name == "complex":
        return complex(*args)
    if name == "ordered_dict":
        mapping: Any = OrderedDict()
        if args[0] is not None:
            mapping._metadata = args[0]  # as on a module's state_dict()
        return mapping
    library, kind = name.split(".")
    return getattr(adapter(library), f"build_{kind}")(*args)
