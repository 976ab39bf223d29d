"""Settings as a plain Python module: typed, hashable, and safe to override in a thread or task."""

from typing import TYPE_CHECKING

from ._compat import pickles as _pickles  # noqa: F401
from ._compat.tinygrad import Context, ContextVar
from ._compat.torch import patch_object
from ._module.attributes import SubConfigProxy
from ._module.distributed import assert_same_config
from ._module.install import install_config_module
from ._module.methods import ConfigModule, OptionInfo
from ._module.source import get_assignments_with_compile_ignored_comments
from ._sources.environment import getenv
from ._state.frames import watch_patches as _watch_patches  # noqa: F401
from ._state.patch import ConfigPatch, ConfigSnapshot, snapshot
from ._state.registry import declared_settings
from ._values.data import config_types as _config_types
from ._values.option import Option
from ._version import __version__ as __version__

__all__ = [
    "CONFIG_TYPES",
    "ConfigModule",
    "ConfigPatch",
    "ConfigSnapshot",
    "Context",
    "ContextVar",
    "Option",
    "OptionInfo",
    "SubConfigProxy",
    "assert_same_config",
    "declared_settings",
    "get_assignments_with_compile_ignored_comments",
    "getenv",
    "install_config_module",
    "patch_object",
    "snapshot",
]

if TYPE_CHECKING:
    CONFIG_TYPES: tuple[type, ...]
    """The types of the values that an option can hold. Containers hold these types in turn."""
else:

    def __getattr__(name):
        if name != "CONFIG_TYPES":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from pathlib import Path  # On first use, as it is slow to import.

        return globals().setdefault(name, _config_types(Path))
