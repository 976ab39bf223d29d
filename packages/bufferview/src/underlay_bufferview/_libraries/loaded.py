"""Recognising a library's objects without importing the library."""

import sys


def is_instance(source: object, module: str, name: str) -> bool:
    # With getattr, since another thread may be halfway through importing the module.
    return isinstance(source, getattr(sys.modules.get(module), name, ()))
