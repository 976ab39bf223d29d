"""The small functions that tensor code keeps rewriting, with the edge cases mended."""

from ._version import __version__ as __version__

__all__: list[str] = []
