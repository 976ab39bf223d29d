"""The view itself. It knows the buffer protocol and DLPack, and no library."""

from .native import *  # noqa: F403
