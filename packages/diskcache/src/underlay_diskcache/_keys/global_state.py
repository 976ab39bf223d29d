"""What the other underlay packages add to a key, where the program has loaded them."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .definitions import name_of
from .installed import Library, library_named


def _ask(package: str, question: str) -> tuple[Any, ...]:
    answer = getattr(sys.modules.get(package), question, None)
    return answer() if answer else ()


def patches_and_settings() -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Return the active patches and the declared settings, the same objects until changed."""
    return _ask("underlay_patching", "active_patches"), _ask("underlay_config", "declared_settings")


def affecting(
    libraries: set[Library], patches: tuple[Any, ...], settings: tuple[Any, ...]
) -> Iterator[tuple[str, Any]]:
    """Yield the patches and settings that can change what `libraries` do, with their labels.

    Those of the user's own modules are not among them, as the walk of that code finds them.
    """
    reached = {name for library in libraries for name in library.reaches}
    any_installed = any(not each.standard and "underlay" not in each.top for each in libraries)

    def matters(module: str) -> bool:
        library = library_named(module)
        if library is None:
            return False
        # No metadata tells which parts of the standard library an installed one uses.
        return not reached.isdisjoint(library.provides) or (library.standard and any_installed)

    for patch in patches:
        if matters(patch.module):
            target = ".".join(filter(None, (*name_of(patch.target), patch.name)))
            target += "" if getattr(patch, "aliases", True) else " alone"
            yield f"patch {target}", patch.replacement
    owned = {
        module if isinstance(setting, ModuleType) else setting.key: setting
        for module, setting in settings
        if matters(module)
    }
    for name in sorted(owned):  # Not in the order of their imports.
        yield f"settings {name}", owned[name]
