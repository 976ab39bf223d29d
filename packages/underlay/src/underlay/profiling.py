"""`underlay.profiling` is the package `underlay_profiling` itself."""

import sys

from underlay_profiling import *  # noqa: F403  (for type checkers)

sys.modules[__name__] = sys.modules["underlay_profiling"]
