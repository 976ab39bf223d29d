"""The options of `memoize`, checked when the function is decorated."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from .._inputs import Policy
from .._keys import Ignore, name_of, signature_of, unwrapped
from .._runtime.units import Duration, parse_duration
from .._runtime.warnings import caller, warn_caller
from .._tiers.store import Store

if TYPE_CHECKING:
    from concurrent.futures import Executor

Ignored: TypeAlias = str | os.PathLike[str]

_SCRIPTS = ("__main__", "__mp_main__")
_first_of_name: dict[tuple[str, str, str], object] = {}


class HasStore(Protocol):
    """A cache, as a memoized function sees it."""

    @property
    def _store(self) -> Store: ...


@dataclass(frozen=True)
class Options:
    """How one function is memoized."""

    cache: HasStore
    ignore: Ignore
    ttl: float | None
    package: str  # Whose code applied the decorator.
    policy: Policy  # Which of its inputs are recorded.
    script: str | None = None  # The function's file, if its module is `__main__`.
    version: object = None
    each: str | None = None
    batch_size: int | None = None
    progress: bool = False
    workers: int | None = None
    executor: "Executor | None" = None
    cache_if: Callable[[Any], object] | None = None
    code: bool = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 pickled no policy, and `None` for the default cache."""
        cache = state["cache"] or resolve_name("underlay_diskcache._cache.default:DefaultCache")()
        vars(self).update({"policy": Policy(), **state, "cache": cache})

    def __post_init__(self) -> None:
        if "_store" not in dir(self.cache):  # Not `hasattr`, which would open the default cache.
            raise TypeError(
                f"cache= takes a Cache, not {self.cache!r}; for a folder, pass Cache(folder)"
            )
        for name in ("batch_size", "workers"):
            count = getattr(self, name)
            if count is not None and (type(count) is not int or count < 1):
                raise ValueError(f"{name}= must be a whole number from 1, not {count!r}")
        if type(self.code) is not bool:
            raise TypeError(f"code= must be True or False, not {self.code!r}")
        if self.executor is not None and not callable(getattr(self.executor, "submit", None)):
            raise TypeError(
                f"executor= takes a concurrent.futures.Executor, not {self.executor!r}. For a "
                "Dask client, pass client.get_executor()"
            )
        if self.cache_if is not None and (
            not callable(self.cache_if) or inspect.iscoroutinefunction(self.cache_if)
        ):
            raise TypeError(
                "cache_if= takes a plain function of the result, as in "
                f"cache_if=lambda reply: reply.ok, not {self.cache_if!r}"
            )
        if self.each is None and (
            self.batch_size or self.progress or self.workers or self.executor is not None
        ):
            raise ValueError(
                "batch_size=, progress=, workers= and executor= need each=, as in "
                'memoize(each="texts")'
            )


def check_options(
    fn: Any,
    cache: HasStore,
    *,
    ignore: Ignored | Iterable[Ignored] = (),
    ttl: Duration | None = None,
    inputs: bool = True,
    **others: Any,
) -> Options:
    """Return the options, or raise an error that shows the right call."""
    if isinstance(fn, staticmethod | classmethod | property):
        raise TypeError(f"put @{type(fn).__name__} above @memoize, not below it")
    if not callable(fn):
        raise TypeError(
            f"memoize takes a function, not {fn!r}. Options go by name: @memoize(ttl=3600)"
        )
    if "executor" in others:
        raise TypeError("executor= is an option of a memoized function's with_options()")
    parameters = signature_of(fn).parameters
    policy, names = Policy.split(ignore, inputs)
    for name in names:
        if isinstance(name, str) and any(mark in name for mark in "/\\*"):
            raise ValueError(f"ignore= takes a file or a glob as a Path: ignore=Path({name!r})")
    for name in policy.variables:
        if any(mark in name for mark in "={}, /"):
            raise ValueError(f'ignore= names one variable as "$NAME", not as "${name}"')
    ignored = Ignore.among(names, parameters)
    if (each := others.get("each")) is not None:
        if kind_of(fn).endswith("generator"):
            raise TypeError("with each=, a function must return its rows, and not yield them")
        named = [
            p.name for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        if each not in named:
            raise ValueError(f"each= must name a parameter ({', '.join(named)}), not {each!r}")
        if (each,) in ignored.arguments:
            raise ValueError(
                f"`{each}` is in both each= and ignore=: all items would share one key"
            )
    options = Options(
        cache=cache,
        ignore=ignored,
        ttl=None if ttl is None else parse_duration(ttl, "ttl"),
        package=str(caller()[0].f_globals.get("__name__")).partition(".")[0],
        policy=replace(policy, code=others.get("code", True)),
        script=_script_of(fn),
        **others,
    )
    if not options.code:
        _warn_of_namesake(inspect.unwrap(fn), options.version)
    return options


def _warn_of_namesake(fn: Any, version: object) -> None:
    """Warn of two lambdas, or two closures of one factory, since they have the same name."""
    if not isinstance(fn, FunctionType) or "<" not in fn.__qualname__:
        return
    held = []
    for cell in fn.__closure__ or ():
        with suppress(ValueError):  # It is not assigned yet.
            if isinstance(cell.cell_contents, str | int | float):
                held.append(cell.cell_contents)
    name = (fn.__code__.co_filename, fn.__qualname__, repr(version))
    traits = (fn.__code__ if fn.__name__ == "<lambda>" else None, repr(held))
    if _first_of_name.setdefault(name, traits) != traits:
        warn_caller(
            f"two different functions are named `{fn.__qualname__}`, so with code=False each can "
            "get the other's results. Pass what differs as an argument, or as version="
        )


def _script_of(fn: Any) -> str | None:
    """Return the script or the notebook that defines `fn`, if that is its module."""
    if name_of(fn)[0] != "__main__":
        return None
    names = vars(sys.modules["__main__"])
    if (own := getattr(inspect.unwrap(fn), "__globals__", {})).get("__name__") in _SCRIPTS:
        names = own
    path = next(filter(None, map(names.get, ("__file__", "__vsc_ipynb_file__", "__session__"))), 0)
    return os.path.realpath(path) if isinstance(path, str) and os.path.isfile(path) else None


def kind_of(fn: Any) -> Literal["function", "coroutine", "generator", "async generator"]:
    """Tell how `fn` gives its results."""
    inner = unwrapped(fn)
    calls = (inner, None if isinstance(inner, FunctionType) else type(inner).__call__)
    if any(map(inspect.isasyncgenfunction, calls)):
        return "async generator"
    if any(map(inspect.isgeneratorfunction, calls)):
        return "generator"
    return "coroutine" if any(map(inspect.iscoroutinefunction, calls)) else "function"
