"""Any array to any library, with no copy and no crash."""

from ._version import __version__ as __version__

__all__: list[str] = []
