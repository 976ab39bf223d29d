"""Replace a function in someone else's library, and know when that stops being safe."""

from importlib import import_module as _import_module

from ._version import __version__ as __version__

TYPE_CHECKING = False  # as in `typing`, which is slow to import
if TYPE_CHECKING:
    from ._annotations import KWARGS_TYPE, canonicalize_annotation
    from ._check import Verdict, check
    from ._errors import PatchError, PatchWarning
    from ._familiar import (
        can_safely_patch,
        get_function_fingerprint,
        list_stored_originals,
        patch_function,
        patch_function_past_key_values,
        patch_multiple,
        raise_error,
        removed_flags,
        restore_multiple,
        restore_original,
    )
    from ._fingerprint import fingerprint
    from ._imports import import_first
    from ._outputs import process_output_options, process_return
    from ._patch import Patch, active_patches, patch
    from ._reports import PatchSetReport, PatchTargetReport, PatchVariantReport
    from ._sets import PatchSet
else:

    def __getattr__(name):
        # The engine loads at first use: `inspect` alone takes longer than an import should.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = "annotations check errors familiar fingerprint imports outputs patch reports sets"
        for home in homes.split():
            defined = vars(_import_module(f"._{home}", __name__))
            globals().update({key: defined[key] for key in __all__ if key in defined})
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})


del TYPE_CHECKING

__all__ = [
    "KWARGS_TYPE",
    "Patch",
    "PatchError",
    "PatchSet",
    "PatchSetReport",
    "PatchTargetReport",
    "PatchVariantReport",
    "PatchWarning",
    "Verdict",
    "active_patches",
    "can_safely_patch",
    "canonicalize_annotation",
    "check",
    "fingerprint",
    "get_function_fingerprint",
    "import_first",
    "list_stored_originals",
    "patch",
    "patch_function",
    "patch_function_past_key_values",
    "patch_multiple",
    "process_output_options",
    "process_return",
    "raise_error",
    "removed_flags",
    "restore_multiple",
    "restore_original",
]
