"""What a call used that its key could not predict: recording it, and checking it before a hit.

A `Recording` watches a call and gives a `Record`. A result whose record is empty is stored under
the call's key. Any other is stored under a digest of the key and the record, and the key holds an
`InputIndex`: the ids of the records that the call has had. A hit takes the first that still holds.

On a miss, `native`, `hooks`, `environment` and `code` put `events` in the call's `log`. `uses`
gathers them by path, and `summary` decides which are inputs, less the `exclusions` and what the
`policy` ignores. `cached_helpers` adds what earlier calls read for this one, and `texts` guesses
what could not be watched. On a hit, `index` finds the `record`, which checks `files` wherever the
`anchors` now put them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._runtime.forks import forks_held_off
from .hooks import recorder
from .index import WITHOUT_NATIVE, PortableKey, forget, load, load_record, look_up, place
from .policy import Policy
from .record import NO_INPUTS, Record

if TYPE_CHECKING:
    from .recording import Recording

__all__ = [
    "NO_INPUTS",
    "WITHOUT_NATIVE",
    "Policy",
    "PortableKey",
    "Record",
    "Recording",
    "forget",
    "load",
    "load_record",
    "look_up",
    "place",
    "recorder",
]


def __getattr__(name: str) -> Any:
    if name != "Recording":  # Which a process that only hits never needs.
        raise AttributeError(name)
    with forks_held_off():
        return globals().setdefault(name, import_module(".recording", __package__).Recording)
