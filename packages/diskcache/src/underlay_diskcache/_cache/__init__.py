"""`Cache`, the default cache and the `memoize` decorator, which joins a function to a cache."""

from importlib import import_module


def __getattr__(name: str) -> object:
    """Pickles of the first release look for these names here."""
    if name not in ("Cache", "_reopen"):
        raise AttributeError(name)
    return getattr(import_module(".cache", __name__), name)
