"""From a call to its key.

Start at `keyer`. Values are digested on each call by the `walker`, which asks `values` for an
object's parts. Code is read once (`bytecode`, `symbols`, `dataflow`) and followed (`planning`,
`namespaces`) into a `plan`, whose guards later tell that nothing moved. `dependencies` joins the
two, and adds what no code names. A call whose values are simple takes the `shortcut` instead.
"""

from .arguments import Binder, signature_of
from .bytecode import nested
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
    "Binder",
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
    "nested",
    "owner_of",
    "register_key",
    "signature_of",
    "step",
    "symbols_of",
    "unwrapped",
    "walking",
]
