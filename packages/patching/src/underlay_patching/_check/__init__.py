"""What can be known without a call: signatures, pins and requirements."""

from importlib import import_module


def __getattr__(name: str) -> object:
    """Pickles of the first release look for these names here."""
    if name not in ("Verdict", "check"):
        raise AttributeError(name)
    return getattr(import_module(".calls", __name__), name)
