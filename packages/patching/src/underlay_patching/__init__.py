"""Replace a function in someone else's library, and know when that stops being safe."""

import sys
from importlib import import_module

from ._version import __version__ as __version__

# Each part is imported on first use: `inspect` alone takes longer than an import should.
TYPE_CHECKING = False  # as in `typing`, which is slow to import too
if TYPE_CHECKING:
    from ._check.annotations import KWARGS_TYPE, canonicalize_annotation
    from ._check.calls import Verdict, check
    from ._check.fingerprint import fingerprint
    from ._compat.unsloth import (
        can_safely_patch,
        get_function_fingerprint,
        list_stored_originals,
        patch_function,
        patch_function_past_key_values,
        patch_multiple,
        process_output_options,
        process_return,
        raise_error,
        removed_flags,
        restore_multiple,
        restore_original,
    )
    from ._errors import PatchError, PatchWarning
    from ._patch.imports import import_first
    from ._patch.patches import Patch, active_patches, patch, patch_item
    from ._patch.reports import PatchSetReport, PatchTargetReport, PatchVariantReport
    from ._patch.sets import PatchSet
    from ._verify.recorder import PatchCallReport, VerifyReport
else:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(module, __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_MODULES = {
    "._check.annotations": "KWARGS_TYPE canonicalize_annotation _AnyKeywords",
    "._check.calls": "Verdict check",
    "._check.fingerprint": "fingerprint",
    "._compat.unsloth": """can_safely_patch get_function_fingerprint list_stored_originals
        patch_function patch_function_past_key_values patch_multiple process_output_options
        process_return raise_error removed_flags restore_multiple restore_original""",
    "._errors": "PatchError PatchWarning",
    "._patch.imports": "import_first",
    "._patch.patches": "Patch active_patches patch patch_item",
    "._patch.pickling": "_find",
    "._patch.plans": "Request",
    "._patch.reports": "PatchSetReport PatchTargetReport PatchVariantReport",
    "._patch.sets": "PatchSet",
    "._verify.recorder": "PatchCallReport VerifyReport",
}

# Older pickles name these modules, whose contents are all in the table above.
_FORMER = """_annotations _familiar _fingerprint _imports _outputs _patch.patch _pickling _reports
_requests _sets"""
sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in _FORMER.split()})

__all__ = [
    "KWARGS_TYPE",
    "Patch",
    "PatchCallReport",
    "PatchError",
    "PatchSet",
    "PatchSetReport",
    "PatchTargetReport",
    "PatchVariantReport",
    "PatchWarning",
    "Verdict",
    "VerifyReport",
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
    "patch_item",
    "patch_multiple",
    "process_output_options",
    "process_return",
    "raise_error",
    "removed_flags",
    "restore_multiple",
    "restore_original",
]
