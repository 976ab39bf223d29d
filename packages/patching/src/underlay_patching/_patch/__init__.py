"""`Patch` and `PatchSet`: from a request, through its checks, to a patch in force."""

from importlib import import_module


def __getattr__(name: str) -> object:
    """Pickles of the first release look for these names here."""
    if name not in ("Patch", "active_patches", "patch"):
        raise AttributeError(name)
    return getattr(import_module(".patches", __name__), name)
