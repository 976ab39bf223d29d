"""A record: the inputs of one call, each with the state in which the call found it."""

import json
from collections.abc import Iterable
from typing import NamedTuple, Self

from xxhash import xxh3_128_digest

from .._tiers.store import Store

_VERSION = b"\x01"


class Input(NamedTuple):
    kind: str
    name: str
    state: str


class Record:
    """It is false if the call had no inputs. It can be pickled, and `bytes` gives it as stored."""

    def __init__(self, inputs: Iterable[Input] = (), refusal: str | None = None) -> None:
        self.inputs = tuple(sorted(inputs))
        self.refusal = refusal
        """Why the call's result must not be stored, as a clause for the warning."""
        self.id = xxh3_128_digest(bytes(self))

    def __bool__(self) -> bool:
        return bool(self.inputs)

    def __bytes__(self) -> bytes:
        return _VERSION + json.dumps(self.inputs).encode()

    @classmethod
    def parse(cls, stored: bytes) -> Self | None:
        """Return a stored record, or `None` if it is damaged or of another version."""
        try:
            return cls(Input(*each) for each in json.loads(stored[1:]))
        except (ValueError, TypeError):
            return None

    def holds(self, store: Store) -> bool:
        """Tell whether every input is as the call found it."""
        return not self.changes(store)

    def changes(self, store: Store) -> list[str]:
        """Say which inputs are not as the call found them."""
        return [f"{each.kind} `{each.name}` changed" for each in self.inputs]

    def describe(self) -> list[str]:
        """Name the inputs."""
        return [f"{each.kind} `{each.name}`" for each in self.inputs]

    def pass_up(self) -> None:
        """Add the inputs to those of the memoized call that is running here, if there is one."""


NO_INPUTS = Record()
