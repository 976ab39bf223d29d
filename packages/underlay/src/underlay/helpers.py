"""`underlay.helpers` is the package `underlay_helpers` itself."""

import sys

from underlay_helpers import *  # noqa: F403  (for type checkers)

sys.modules[__name__] = sys.modules["underlay_helpers"]
