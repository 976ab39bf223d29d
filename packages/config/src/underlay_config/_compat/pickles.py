"""The module names that pickles and cache keys hold, which must outlast any move of the code."""

import sys
from types import ModuleType
from typing import Any

from .._module.attributes import receive_module
from .._module.methods import OptionInfo
from .._state.patch import ConfigPatch, ConfigSnapshot, Wrapped, receive_patch
from .tinygrad import Context, ContextVar, receive_knob

_NAMES: dict[str, dict[str, Any]] = {
    "_attributes": {"_receive": receive_module},
    "_knobs": {"Context": Context, "ContextVar": ContextVar, "receive_knob": receive_knob},
    "_patch": {"ConfigPatch": ConfigPatch, "_receive": receive_patch},
    "_reports": {"OptionInfo": OptionInfo},
    "_snapshot": {"ConfigSnapshot": ConfigSnapshot, "_Wrapped": Wrapped},
    "_transport": {"Parcel": type("Parcel", (tuple,), {"__new__": lambda _, *fields: fields})},
}

for _name, _members in _NAMES.items():
    _module = ModuleType(f"underlay_config.{_name}")
    vars(_module).update(_members)
    sys.modules[_module.__name__] = _module
    for _key, _member in _members.items():
        _member.__module__, _member.__qualname__ = _module.__name__, _key
