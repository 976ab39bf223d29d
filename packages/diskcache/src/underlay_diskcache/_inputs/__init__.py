"""What a call used that its key could not predict: recording it, and checking it before a hit.

A `Recording` watches a call and gives a `Record`. A result whose record is empty is stored under
the call's key. Any other is stored under a digest of the key and the record, and the key holds an
`InputIndex`: the ids of the records that the call has had. A hit takes the first that still holds.
"""

from .._entry.format import InputIndex
from .hooks import recorder
from .index import Lookup, forget, load, load_record, look_up, place, recent, resolve
from .policy import Policy
from .record import NO_INPUTS, Record
from .recording import Recording

__all__ = [
    "NO_INPUTS",
    "InputIndex",
    "Lookup",
    "Policy",
    "Record",
    "Recording",
    "forget",
    "load",
    "load_record",
    "look_up",
    "place",
    "recent",
    "recorder",
    "resolve",
]
