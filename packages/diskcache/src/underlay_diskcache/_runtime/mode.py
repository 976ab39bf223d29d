"""Whether caching is on, off, required to hit, or checked against the function."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Mode = Literal["on", "off", "require", "check"]

_VARIABLE = "UNDERLAY_CACHE"
_YES, _NO = ("1", "on", "true", "yes"), ("0", "off", "false", "no")
_MODES: dict[str, Mode] = {
    **dict.fromkeys(["", *_YES], "on"),
    **dict.fromkeys(_NO, "off"),
    "require": "require",
    "check": "check",
}

# Every hit asks whether the variable is set. `os.environ.get` answers "no" by raising and catching
# two exceptions, which costs a fifth of a whole hit; the dictionary beneath it does not.
_environ = os.environ
_beneath = getattr(_environ, "_data", _environ)  # it may have been replaced by a plain dict
_encoded_variable = getattr(_environ, "encodekey", str)(_VARIABLE)

_disabled = ContextVar("underlay_caching_disabled", default=False)


def mode() -> Mode:
    """The mode in this context, now."""
    if _disabled.get():
        return "off"
    if os.environ is _environ and _encoded_variable not in _beneath:
        return "on"
    text = os.environ.get(_VARIABLE, "")
    try:
        return _MODES[text.strip().lower()]
    except KeyError:
        raise ValueError(f"{_VARIABLE} must be 1, 0, require or check, not {text!r}") from None


def environment_flag(variable: str) -> bool:
    """A yes-or-no variable, in the words that the mode takes. Unset means no."""
    text = os.environ.get(variable, "")
    word = text.strip().lower()
    if word not in ("", *_YES, *_NO):
        raise ValueError(f"{variable} must be 1 or 0, not {text!r}")
    return word in _YES


@contextmanager
def caching_disabled() -> Iterator[None]:
    """Turn off every read and write of every cache, in this thread or task, inside the block.

    Memoized functions run, `get` misses and `set` does nothing. Deleting and inspecting still
    work. `UNDERLAY_CACHE=0` does the same for whole processes.

    >>> cache = Cache("disabled")
    >>> cache["key"] = 1
    >>> with caching_disabled():
    ...     cache["key"] = 2
    ...     print(cache.get("key"))
    None
    >>> cache["key"]
    1
    """
    token = _disabled.set(True)
    try:
        yield
    finally:
        _disabled.reset(token)
