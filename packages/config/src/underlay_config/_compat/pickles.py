"""The modules that pickles of the first release name, whose contents have since moved."""

import sys
from types import ModuleType
from typing import Any

from .._module.attributes import receive_module
from .._module.methods import OptionInfo
from .._state.patch import ConfigPatch, receive_patch
from .._state.snapshot import ConfigSnapshot, _Wrapped
from .tinygrad import Context, ContextVar, receive_knob

_NAMES: dict[str, dict[str, Any]] = {
    "_attributes": {"_receive": receive_module},
    "_knobs": {"Context": Context, "ContextVar": ContextVar, "receive_knob": receive_knob},
    "_patch": {"ConfigPatch": ConfigPatch, "_receive": receive_patch},
    "_reports": {"OptionInfo": OptionInfo},
    "_snapshot": {"ConfigSnapshot": ConfigSnapshot, "_Wrapped": _Wrapped},
    "_transport": {"Parcel": type("Parcel", (tuple,), {"__new__": lambda _, *fields: fields})},
}

for _name, _members in _NAMES.items():
    _module = ModuleType(f"underlay_config.{_name}")
    vars(_module).update(_members)
    sys.modules[_module.__name__] = _module
