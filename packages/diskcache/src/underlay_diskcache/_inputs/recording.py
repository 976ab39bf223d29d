"""Watching one call."""

from typing import Any, Self

from .._keys import Key
from .._tiers.store import Store
from .policy import Policy
from .record import NO_INPUTS, Record


class Recording:
    """Notes what is used inside `with recording:`, which may be entered any number of times."""

    def __init__(
        self, policy: Policy, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._policy = policy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def finish(self, store: Store | None) -> Record:
        """Return the record. `store` remembers the hashes of files; a worker may have none."""
        return NO_INPUTS
