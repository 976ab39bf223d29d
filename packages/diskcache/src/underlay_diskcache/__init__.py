"""A disk cache keyed by code and data, which returns tensors as memory maps."""

from ._version import __version__ as __version__

__all__: list[str] = []
