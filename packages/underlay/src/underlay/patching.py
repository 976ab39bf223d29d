"""`underlay.patching` is the package `underlay_patching` itself."""

import sys

from underlay_patching import *  # noqa: F403  (for type checkers)

sys.modules[__name__] = sys.modules["underlay_patching"]
