"""From a call to its key.

`keyer.Keyer` binds the arguments, and has a `walker.Walker` digest them. Functions, classes and
modules count there by name only. What they hold is the business of a `plan.Plan`, which follows the
user's code once and keeps cheap guards, so that a later call need only check that nothing moved.
A call whose values are simple skips the walk, and takes the `shortcut`.
"""

from .arguments import signature_of
from .definitions import Transparent, look_up, name_of, owner_of, unwrapped
from .failures import step
from .ignore import Ignore, below, walking
from .installed import library_named, library_of_globals
from .keyer import Key, Keyer, digest_of
from .overrides import freeze, register_key
from .symbols import symbols_of
from .tokens import digest
from .values import has_custom_key

__all__ = [
    "Ignore",
    "Key",
    "Keyer",
    "Transparent",
    "below",
    "digest",
    "digest_of",
    "freeze",
    "has_custom_key",
    "library_named",
    "library_of_globals",
    "look_up",
    "name_of",
    "owner_of",
    "register_key",
    "signature_of",
    "step",
    "symbols_of",
    "unwrapped",
    "walking",
]
