"""`underlay.diskcache` is the package `underlay_diskcache` itself."""

import sys

from underlay_diskcache import *  # noqa: F403  (for type checkers)

sys.modules[__name__] = sys.modules["underlay_diskcache"]
