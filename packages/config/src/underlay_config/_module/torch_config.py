"""PyTorch's `Config(...)` declarations, so that its own config modules can be installed.

`torch.utils._config_module._Config` is private. This is tested with torch 2.4, which has no such
class, 2.13 and 2.14. If the class is renamed, installing refuses its objects with a `TypeError`.
"""

import os
import sys
from itertools import chain
from typing import Any

from .._state import registry
from .._values.option import Declaration


def is_torch_declaration(value: object) -> bool:
    cls = type(value)
    return cls.__name__ == "_Config" and cls.__module__ == "torch.utils._config_module"


def from_torch(config: Any, module: str) -> Declaration:
    """The same option here. A forcing variable acts as any other, and there are no justknobs."""
    fields = vars(config)
    deprecated = fields.get("deprecated") and (fields.get("deprecation_message") or True)
    if alias := fields.get("alias"):
        home, _, name = alias.rpartition(".")
        if home == module or registry.find_module(home):
            return Declaration(None, alias_of=alias, deprecated=deprecated)
        owner = sys.modules[home]
        return Declaration(getattr(owner, name), deprecated=deprecated, stored_in=(owner, name))
    variables: list[str] = []
    for names in (fields.get("env_name_force"), fields.get("env_name_default")):
        variables += [names] if isinstance(names, str) else names or []
    env = next(chain((name for name in variables if name in os.environ), variables), None)
    return Declaration(config.default, env, deprecated=deprecated)
