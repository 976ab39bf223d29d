"""The modules that pickles of the first release name, whose contents have since moved."""

import sys
from types import ModuleType

from .._module.attributes import receive_module
from .._state.patch import receive_patch
from .._state.snapshot import _Wrapped
from .tinygrad import receive_knob

_FORMER = """_attributes _distributed _environment _install _knobs _module _option _patch _registry
_reports _snapshot _source _transport"""
# Each of them offers every public name, and these.
_PRIVATE: dict[str, dict[str, object]] = {
    "_attributes": {"_receive": receive_module},
    "_knobs": {"receive_knob": receive_knob},
    "_patch": {"_receive": receive_patch},
    "_snapshot": {"_Wrapped": _Wrapped},
    "_transport": {"Parcel": type("Parcel", (tuple,), {"__new__": lambda _, *fields: fields})},
}


def _public(name: str) -> object:
    package = sys.modules["underlay_config"]
    if name not in package.__all__:
        raise AttributeError(name)
    return getattr(package, name)


for _name in _FORMER.split():
    _module = ModuleType(f"underlay_config.{_name}")
    _module = sys.modules.setdefault(_module.__name__, _module)  # `_module` is now a folder.
    vars(_module).update(_PRIVATE.get(_name, {}), __getattr__=_public)
