"""Timing cheap enough to leave in, across threads, tasks, workers and ranks."""

from ._version import __version__ as __version__

__all__: list[str] = []
