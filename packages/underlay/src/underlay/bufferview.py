"""`underlay.bufferview` is the package `underlay_bufferview` itself."""

import sys

from underlay_bufferview import *  # noqa: F403  (for type checkers)

sys.modules[__name__] = sys.modules["underlay_bufferview"]
