"""The options of `memoize`, checked when the function is decorated."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from .._keys import Ignore, signature_of, unwrapped
from .._runtime.warnings import caller
from .._tiers.store import Store
from .units import Duration, parse_duration


class HasStore(Protocol):
    """A cache, as a memoized function sees it."""

    @property
    def _store(self) -> Store: ...


@dataclass(frozen=True)
class Options:
    """How one function is memoized."""

    cache: HasStore
    ignore: Ignore
    version: object
    ttl: float | None
    each: str | None
    batch_size: int | None
    progress: bool
    package: str  # Whose code applied the decorator.


def check_options(
    fn: Any,
    cache: HasStore,
    *,
    ignore: str | Iterable[str] = (),
    version: object = None,
    ttl: Duration | None = None,
    each: str | None = None,
    batch_size: int | None = None,
    progress: bool = False,
) -> Options:
    """Return the options, or raise an error that shows the right call."""
    _check_function(fn)
    seconds = None if ttl is None else parse_duration(ttl, "ttl")
    parameters = signature_of(fn).parameters
    ignored = Ignore.among(ignore, parameters)
    if each is None:
        if batch_size is not None or progress:
            raise ValueError('batch_size= and progress= need each=, as in memoize(each="texts")')
    else:
        named = [
            p.name for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        if each not in named:
            raise ValueError(f"each= must name a parameter ({', '.join(named)}), not {each!r}")
        if (each,) in ignored.arguments:
            raise ValueError(
                f"`{each}` is in both each= and ignore=: all items would share one key"
            )
    if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
        raise ValueError(f"batch_size= must be a whole number from 1, not {batch_size!r}")
    package = str(caller()[0].f_globals.get("__name__")).partition(".")[0]
    return Options(cache, ignored, version, seconds, each, batch_size, progress, package)


def _check_function(fn: Any) -> None:
    if isinstance(fn, staticmethod | classmethod | property):
        raise TypeError(f"put @{type(fn).__name__} above @memoize, not below it")
    if not callable(fn):
        raise TypeError(
            f"memoize takes a function, not {fn!r}. Options go by name: @memoize(ttl=3600)"
        )
    inner = unwrapped(fn)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise TypeError(
            f"cannot memoize the generator function `{getattr(inner, '__qualname__', inner)}`, as "
            "its results come later and only once. Return a list."
        )
