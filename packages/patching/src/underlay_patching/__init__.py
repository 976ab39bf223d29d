"""Replace a function in someone else's library, and know when that stops being safe."""

from ._version import __version__ as __version__

__all__: list[str] = []
