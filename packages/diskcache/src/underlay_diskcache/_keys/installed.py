"""Which modules are installed libraries, keyed by version, and which are the user's, and walked."""

import os
import sys
import time
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .._version import __version__
from .own_names import PACKAGES
from .paths import file_digest

_STARTED = time.time()

_SITES = ("site-packages", "dist-packages")
_STANDARD = (Path(os.__file__).parent, Path(sys.base_exec_prefix, "DLLs"))


class Library(NamedTuple):
    """A top-level package that is not walked."""

    top: str
    versions: tuple[tuple[str, str], ...]  # Of its distributions, and of all that they require.
    provides: frozenset[str]  # Its distributions.
    reaches: frozenset[str]  # Those, all that they require, and their optional dependencies.
    standard: bool = False


def _alone(top: str, version: str | None) -> Library:
    name = frozenset({top})
    return Library(top, () if version is None else ((top, version),), name, name, version is None)


_known: dict[str, tuple[object, Library | None]] = {}
_installed: dict[tuple[Path, str], tuple[object, Library | None]] = {}


def spec_of(name: str) -> object:
    """Return a mark that changes when the module is imported, or reloaded."""
    return getattr(sys.modules.get(name), "__spec__", None)


def library_named(name: object) -> Library | None:
    """Return the library of a module, which is not imported to find out; `None` for user code."""
    if not isinstance(name, str) or name in ("", "__main__", "__mp_main__"):
        return None
    if isinstance(module := sys.modules.get(name), ModuleType):
        return library_of(module)
    if "." in name:
        return library_named(name.rpartition(".")[0])
    from importlib.util import find_spec

    spec = None if name in sys.modules else find_spec(name)
    if spec is None:
        return None
    file = spec.origin if spec.has_location else None
    return _locate(name, file or next(iter(spec.submodule_search_locations or ()), None))


def library_of(module: ModuleType) -> Library | None:
    """Return the library that a module belongs to; `None` for user code."""
    namespace = vars(module)
    name, spec = namespace.get("__name__", ""), namespace.get("__spec__")
    if name in ("__main__", "__mp_main__"):
        return None
    known = _known.get(name)
    if known and spec is not None and known[0] is spec:
        return known[1]
    file = namespace.get("__file__")
    if not (isinstance(file, str) and os.path.isabs(file)):  # `torch.ops` claims to be "_ops.py".
        file = next(iter(namespace.get("__path__") or ()), None)
    library = _locate(name, file)
    _known[name] = (spec, library)
    return library


def library_of_globals(namespace: Mapping[str, Any]) -> Library | None:
    """Return the library of a function with these globals, which cloudpickle may have copied."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    library = library_named(name)
    if library is None or getattr(sys.modules.get(str(name)), "__file__", file) == file:
        return library
    # A user's file can be loaded under a name that a library has too.
    return _locate(str(name), file) if isinstance(file, str) and os.path.exists(file) else library


def _locate(name: str, file: str | None) -> Library | None:
    top = name.partition(".")[0]
    if top == "underlay" or top in PACKAGES:
        return _alone(top, getattr(sys.modules.get(top), "__version__", __version__))
    if file is None:
        if top in sys.stdlib_module_names:
            return _alone(top, None)
        return library_named(name.rpartition(".")[0])
    path = Path(file)
    in_site = next((each for each in (path, *path.parents) if each.parent.name in _SITES), None)
    if in_site is None and any(map(path.is_relative_to, _STANDARD)):
        return _alone(top, None)
    named = (each for each in (path, *path.parents) if each.name.partition(".")[0] == top)
    for package in [in_site] if in_site else named:
        if library := _installed_at(package.parent, package.name.partition(".")[0]):
            return library
    if file.endswith(tuple(EXTENSION_SUFFIXES)):  # The user's own, with no code that we can walk.
        return _alone(name, file_digest(path))
    return None


def _installed_at(root: Path, top: str) -> Library | None:
    spec = spec_of(top)
    known = _installed.get((root, top))
    if known and spec is not None and known[0] is spec:
        return known[1]
    # An editable install leaves an `.egg-info` beside the source, but never a `.dist-info`.
    suffixes = (".dist-info", ".egg-info") if root.name in _SITES else (".dist-info",)
    records = [path for path in root.glob("*-info") if path.name.endswith(suffixes)]
    library = None
    if records:
        from .distributions import describe  # importlib.metadata is slow to import.

        if found := describe(records, top, _STARTED):
            library = Library(top, *found)
    _installed[root, top] = (spec, library)
    return library
