"""The memoized call whose result is being stored or loaded, as entries and libraries see it."""

from contextvars import ContextVar
from typing import Any

from .errors import MISSING


class Scope:
    """What a call was given. Its result may refer to these things, and must not copy some.

    This class stands for no call at all, as when people look through a cache's entries.
    """

    device: str | None = None  # The GPU that the call works on, if a library knows of one.

    def reference(self, value: Any) -> bytes | None:
        """Return the name by which `resolve` finds `value` in any call with this key, if any."""
        return None

    def resolve(self, reference: bytes) -> Any:
        """Return the object of that name, or `MISSING` if a copy will do. Else raise `KeyError`."""
        return MISSING

    def definition(self, module: str, qualname: str) -> Any:
        """Return the one function or class of that name that the key covers, or `None`."""

    def check_copies(self, copies: list[Any]) -> None:
        """Raise `StoreError` if a copy of one of these objects would not act as the object does."""


current_scope: ContextVar[Scope | None] = ContextVar("underlay_scope", default=None)

needed_scope = ContextVar("underlay_needed_scope", default=False)
"""Set when an entry could not be loaded for want of a scope, which a quick hit does not make."""
