"""Settings as a plain Python module: typed, hashable, and safe to override in a thread or task."""

from typing import TYPE_CHECKING

from ._attributes import SubConfigProxy
from ._distributed import assert_same_config
from ._environment import getenv
from ._install import install_config_module
from ._knobs import Context, ContextVar
from ._module import ConfigModule, patch_object
from ._option import Option
from ._patch import ConfigPatch
from ._registry import declared_settings
from ._reports import OptionInfo
from ._snapshot import ConfigSnapshot, snapshot
from ._source import get_assignments_with_compile_ignored_comments
from ._values import config_types as _config_types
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
