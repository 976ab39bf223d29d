"""Calling back when a module has been imported. The hook is in place only while something waits."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ._layers import lock

Callback = Callable[[ModuleType], None]
_waiting: list[tuple[str, Callback]] = []


class _Finder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another post-import hook asks every finder in turn, this one included.
        if name in _finding or all(name != module for module, _ in _waiting[:]):
            return None
        _finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            _finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec, spec.loader)  # type: ignore[assignment]
        return spec


_finding: set[str] = set()  # Python lets one thread at a time ask a finder


class _Loader:
    def __init__(self, spec: ModuleSpec, loader: Any) -> None:
        self._spec, self._loader = spec, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader  # the module never sees this one
        self._loader.exec_module(module)
        name = self._spec.name
        for callback in [callback for wanted, callback in _waiting[:] if wanted == name]:
            if cancel(callback):
                callback(sys.modules.get(name, module))  # a lazy module replaces itself


def when_imported(name: str, callback: Callback) -> bool:
    """Wait for a module. False, with nothing left waiting, if it is imported already."""
    with lock():
        _waiting.append((name, callback))
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
    # Another thread may be past the finders, with the module not yet in `sys.modules`. This waits
    # for it as `import` does; nothing public would without importing.
    sys.modules["_frozen_importlib"]._lock_unlock_module(name)
    return not (name in sys.modules and cancel(callback))


def cancel(callback: Callback) -> bool:
    with lock():
        before = len(_waiting)
        _waiting[:] = [entry for entry in _waiting if entry[1] != callback]
        if before and not _waiting:
            # A new list: an import in another thread, walking the old one, would skip a finder.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not _Finder]
        return len(_waiting) < before


def first_missing(name: str) -> str | None:
    """The first part of a dotted name that is not on disk, found without importing any."""
    parts, path = name.split("."), None
    for depth in range(1, len(parts) + 1):
        prefix = ".".join(parts[:depth])
        if prefix in sys.modules:
            path = getattr(sys.modules[prefix], "__path__", [])
            continue
        try:
            spec = (
                PathFinder.find_spec(prefix, path)
                if depth > 1
                else importlib.util.find_spec(prefix)
            )
        except KeyError:  # a folder with no __init__.py, whose parent is not imported
            return None
        if spec is None:
            return prefix
        path = list(spec.submodule_search_locations or [])
    return None
