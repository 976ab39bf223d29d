"""Sessions and their reports."""

from importlib import import_module


def __getattr__(name: str) -> object:
    """Pickles of the first release look for this name here."""
    if name != "ProfileSession":
        raise AttributeError(name)
    return getattr(import_module(".session", __name__), name)
