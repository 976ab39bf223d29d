"""`underlay.config` is the package `underlay_config` itself."""

import sys

from underlay_config import *  # noqa: F403  (for type checkers)

sys.modules[__name__] = sys.modules["underlay_config"]
