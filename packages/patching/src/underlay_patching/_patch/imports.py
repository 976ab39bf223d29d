"""Targets that a string names: importing them now, or waiting until someone else does."""

import importlib
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from .._apply.slots import ABSENT, lock
from .._libraries.cpython import wait_for_import


class Missing(ImportError):
    """The module or name is not there, as opposed to there and failing."""


def split(reference: str) -> tuple[str, list[str]]:
    module, colon, path = reference.partition(":")
    names = path.split(".") if colon else []
    if not all(module.split(".")) or not all(map(str.isidentifier, names)) or " " in module:
        raise ValueError(f'expected "package.module" or "package.module:Name", got {reference!r}')
    return module, names


def load(reference: str) -> Any:
    module, names = split(reference)
    found: Any = _module(module)
    for name in names:
        try:
            found = getattr(found, name)
        except AttributeError as error:
            # A lazy module imports as it answers, and that import may be what failed.
            frames = traceback.walk_tb(error.__traceback__)
            if error.name != name or any(f.f_code.co_name == "<module>" for f, _ in frames):
                raise
            try:  # as `from package import name` does
                if not (isinstance(found, ModuleType) and hasattr(found, "__path__")):
                    raise Missing
                found = _module(f"{found.__name__}.{name}")
            except Missing:
                raise Missing(str(error)) from None
    return found


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise Missing(str(error)) from None


def import_first(*candidates: str, default: Any = ABSENT) -> Any:
    """The first of several `"module:Name"` that exists, for a name that moves between releases.

    Only a missing module or name falls through to the next. An error from within a module, such
    as a missing dependency of its own, is raised as it is.

    Raises:
        ImportError: None exists, and there is no `default`.

    >>> import_first("collections:Mapping", "collections.abc:Mapping")
    <class 'collections.abc.Mapping'>
    >>> import_first("collections:Mapping", default=dict)
    <class 'dict'>
    """
    for candidate in candidates:
        split(candidate)  # a mistyped fallback should not wait for the release that needs it
    reasons = []
    for candidate in candidates:
        try:
            return load(candidate)
        except Missing as error:
            reasons.append(f"\n  {candidate}: {error}")
    if default is ABSENT:
        raise ImportError(f"none of {len(candidates)} candidates exists{''.join(reasons)}")
    return default


_waiting: dict[Callable[[], None], str] = {}  # the module that each callback waits for
_finding: set[str] = set()  # Python lets one thread at a time ask a finder


class _Finder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another post-import hook asks every finder in turn, this one included.
        if name in _finding or name not in list(_waiting.values()):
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


class _Loader:
    def __init__(self, spec: ModuleSpec, loader: Any) -> None:
        self._spec, self._loader = spec, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader  # the module never sees this one
        self._loader.exec_module(module)
        for callback, name in _waiting.copy().items():
            if name == self._spec.name and cancel(callback):
                callback()


def when_imported(name: str, callback: Callable[[], None]) -> bool:
    """Wait for a module. False, with nothing left waiting, if it is imported already."""
    with lock():
        _waiting[callback] = name
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
    # Another thread may be past the finders, with the module not yet in `sys.modules`.
    if not wait_for_import(name):
        importlib.import_module(name)  # the public way to wait
    return not (name in sys.modules and cancel(callback))


def cancel(callback: Callable[[], None]) -> bool:
    with lock():
        was_waiting = _waiting.pop(callback, None) is not None
        if was_waiting and not _waiting:
            # A new list: an import in another thread, walking the old one, would skip a finder.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not _Finder]
        return was_waiting


def first_missing(name: str) -> str | None:
    """The first part of a dotted name that is not on disk, found without importing any."""
    parts, path = name.split("."), None
    for depth in range(1, len(parts) + 1):
        prefix = ".".join(parts[:depth])
        if prefix in sys.modules:
            path = getattr(sys.modules[prefix], "__path__", [])
            continue
        try:
            spec = PathFinder.find_spec(prefix, path) if depth > 1 else find_spec(prefix)
        except KeyError:  # a folder with no __init__.py, whose parent is not imported
            return None
        if spec is None:
            return prefix
        path = list(spec.submodule_search_locations or [])
    return None
