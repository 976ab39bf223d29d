"""Where pickles look for tinygrad's helpers."""

from ._compat.tinygrad import *  # noqa: F403
