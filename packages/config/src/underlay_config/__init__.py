"""Settings as a plain Python module: typed, hashable, and safe to override in one thread or task."""

from ._version import __version__ as __version__

__all__: list[str] = []
