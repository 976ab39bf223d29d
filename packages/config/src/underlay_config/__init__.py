"""Settings as a plain Python module: typed, hashable, and safe to override in a thread or task."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._compat import pickles as _pickles  # noqa: F401
from ._compat.tinygrad import Context, ContextVar, getenv
from ._module.install import install_config_module
from ._module.methods import ConfigModule, OptionInfo
from ._module.sections import SubConfigProxy
from ._module.sweep import SweepRun
from ._state.patch import ConfigPatch
from ._state.registry import declared_settings
from ._state.snapshot import ConfigSnapshot, snapshot
from ._state.watching import watch_patches as _watch_patches  # noqa: F401
from ._values.option import Option
from ._version import __version__ as __version__

# These are rarely used, or need `json` or `pathlib`, so they are imported on first use.
if TYPE_CHECKING:
    from ._compat.torch import (
        CONFIG_TYPES,
        ContextDecorator,
        get_assignments_with_compile_ignored_comments,
        patch_object,
    )
    from ._module.distributed import assert_same_config
    from ._sources.files import diff_config_files
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(_MODULES.get(name, "._compat.torch"), __name__)
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_MODULES = {"assert_same_config": "._module.distributed", "diff_config_files": "._sources.files"}

__all__ = [
    "CONFIG_TYPES",
    "ConfigModule",
    "ConfigPatch",
    "ConfigSnapshot",
    "Context",
    "ContextDecorator",
    "ContextVar",
    "Option",
    "OptionInfo",
    "SubConfigProxy",
    "SweepRun",
    "assert_same_config",
    "declared_settings",
    "diff_config_files",
    "get_assignments_with_compile_ignored_comments",
    "getenv",
    "install_config_module",
    "patch_object",
    "snapshot",
]
