"""Helpers that can answer from before what they read was changed.

One under `functools.cache` remembers its answers, and a jitted one the globals that it was compiled
with. A key covers what a helper reads now, so a result built on such an answer must not be stored.
What a helper remembers cannot be in the key: it differs from process to process.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from .._libraries.registry import loaded
from .bytecode import Step, nested, steps
from .definitions import LRU_CACHE, name_of, owner_of
from .dependencies import Dependencies
from .ignore import WHOLE, Paths, below
from .plan import Plan
from .planning import Planner
from .symbols import symbols_of
from .walker import Walker


@dataclass
class _Memory:
    """What is known of one helper's cache since it was last empty."""

    basis: bytes | None  # A digest of what the helper read; `None` if that is mixed or unknown.
    answers: int  # How many it had computed when `basis` last held.
    counts: tuple[int, int]  # Its hits and misses when last seen. Only clearing it lowers them.


_memories: WeakKeyDictionary[Any, dict[Any, _Memory]] = WeakKeyDictionary()
_uncompiled_under: WeakKeyDictionary[Any, bytes] = WeakKeyDictionary()  # The key at the last look.


def _helpers(dependencies: Dependencies) -> Iterator[tuple[Any, Paths, tuple[int, int] | None]]:
    """Yield each helper, its scope, and its hits and misses unless it remembers nothing."""
    for plan in dependencies.plans:
        for helper, scope in plan.cached_helpers:
            hits, misses, _, size = helper.cache_info()
            yield helper, scope, (hits, misses) if size else None
    for helper, count in dependencies.walker.compiled:
        yield helper, dependencies.planner.scope, (0, count) if count else None
    for library in dependencies.libraries:
        for helper in _traced(dependencies.plans) if library.top == "jax" else ():
            yield helper, dependencies.planner.scope, (0, 1)


def _traced(plans: list[Plan]) -> Iterator[FunctionType]:
    """Yield the user's functions that code may pass to a tracer, as in `jax.jit(step)(x)`."""
    tracers = frozenset().union(*loaded("TRACERS", "jax"))
    for plan in plans:
        passed = {name for _, flow in plan.flows if flow.used & tracers for name in flow.passed}
        for name, held in plan.held:
            if name in passed and type(held) is FunctionType and id(held) in plan.identities:
                yield held


def watch_helpers(dependencies: Dependencies, key: bytes) -> None:
    """Note what each helper reads, the first time that it is seen to remember anything."""
    for helper, scope, counts in _helpers(dependencies):
        is_jitted = not isinstance(helper, LRU_CACHE | FunctionType)
        if counts is None:
            _memories.pop(helper, None)
            if is_jitted:
                _uncompiled_under[helper] = key
            continue
        by_view, view = _memories.setdefault(helper, {}), (scope, dependencies.planner.home)
        memory = by_view.get(view)
        if memory is None or counts[0] < memory.counts[0] or counts[1] < memory.counts[1]:
            basis, reads = _basis(helper, scope, dependencies.planner)
            if is_jitted and not by_view:  # It may have been compiled out of our sight.
                if _uncompiled_under.get(helper) != key and not _never_changed(reads):
                    basis = None
            elif is_jitted and memory is None:  # Trust it as far as the first function did.
                (other, home), first = next(iter(by_view.items()))
                if first.basis != _basis(helper, other, Planner(other, home))[0]:
                    basis = None
            memory = by_view[view] = _Memory(basis, counts[1], counts)
        memory.counts = counts


def outdated_helper(dependencies: Dependencies) -> str | None:
    """Say which helper's remembered answers may not be those it would give now, if any's are."""
    outdated = None
    for helper, scope, _ in _helpers(dependencies):
        if memory := _memories.get(helper, {}).get((scope, dependencies.planner.home)):
            if memory.basis == _basis(helper, scope, dependencies.planner)[0]:
                memory.answers = memory.counts[1]
                continue
            if memory.answers != memory.counts[1]:
                memory.basis = None
            outdated = _advice(helper)
    return outdated


def _advice(helper: Any) -> str:
    name = getattr(helper, "__name__", None) or name_of(helper)[1]
    if isinstance(helper, LRU_CACHE):
        name = name_of(helper)[1]
        return (
            f"`{name}` is under functools.cache, and remembers answers from before a change to "
            f"something that it reads. Make that its argument, or call `{name}.cache_clear()` first"
        )
    if isinstance(helper, FunctionType):
        return (
            f"JAX may have traced `{name}` with the values that its globals had before a change. "
            f"Make them its arguments, or define `{name}` again"
        )
    clear = f", or call `{name}.clear_cache()` first" if hasattr(helper, "clear_cache") else ""
    return (
        f"`{name}` is jitted, and keeps the values that its globals had when it was compiled, "
        f"which may have changed since. Make them its arguments{clear}"
    )


def _basis(helper: Any, scope: Paths, planner: Planner) -> tuple[bytes | None, Dependencies]:
    planner = planner if planner.scope == scope else Planner(scope, planner.home)
    dependencies = Dependencies(planner, Walker())
    try:
        dependencies.walker.token(helper, "")
        # Without torch's modes, or a loader first used under `no_grad` is outdated outside it.
        return dependencies.complete(ambient=False), dependencies
    except TypeError:  # A default with no key, which a `memoize` around the helper ignores.
        return b"", dependencies


def _never_changed(reads: Dependencies) -> bool:
    """Tell whether all that some code reads has been as it is now since it was first defined."""
    jitted = {id(helper) for helper, _ in reads.walker.compiled}
    for plan in reads.plans:
        values = plan.read()
        if values is None or not jitted.issuperset(map(id, values)):
            return False  # Something can change in place.
        for function, _flow in plan.flows:
            for name, attributes, _subject in symbols_of(function.__code__).globals:
                is_ignored = WHOLE in below(reads.planner.scope, name)
                if not (is_ignored or _are_bound_once(function.__globals__, name, *attributes)):
                    return False
    return True


def _are_bound_once(namespace: dict[str, Any], name: str, *attributes: str) -> bool:
    """Check a global and, while they are the user's modules, the attributes that follow it."""
    if name in namespace and not _is_bound_once(namespace, name):
        return False
    value = namespace.get(name)
    if attributes and isinstance(value, ModuleType) and not owner_of(value):
        return _are_bound_once(vars(value), *attributes)
    return True


def _is_bound_once(namespace: dict[str, Any], name: str) -> bool:
    """Tell from a module's code that a global has had one value. A notebook has no such code."""
    value = namespace[name]
    if isinstance(value, ModuleType) or (
        callable(value) and owner_of(value) and not hasattr(value, "__wrapped__")
    ):
        return True
    if (module := _code_of(namespace)) is None:
        return False
    bindings: list[tuple[CodeType, list[Step], int]] = [
        (code, body, index)
        for code in nested(module)
        if name in code.co_names
        for body in [steps(code)]
        for index, step in enumerate(body)
        if step.arg == name and step.op in ("STORE_GLOBAL", "STORE_NAME" if code is module else "")
    ]
    if len(bindings) != 1 or bindings[0][0] is not module:
        return False
    _, body, index = bindings[0]
    offset, before = body[index].offset, body[index - 1]
    if any(step.target is not None and step.target <= offset < step.offset for step in body):
        return False  # It is in a loop.
    if before.op == "LOAD_CONST":
        return type(value) is type(before.arg) and bool(value == before.arg)
    # Any other module's globals can be assigned from outside, as in `kernels.SCALE = 3`.
    return namespace.get("__name__") == "__main__" or getattr(value, "__name__", None) == name


def _code_of(namespace: dict[str, Any]) -> CodeType | None:
    if "get_ipython" in namespace or "__file__" not in namespace:
        return None
    for top in sys._current_frames().values():
        frame: FrameType | None = top
        while frame:
            if frame.f_globals is namespace and frame.f_code.co_name == "<module>":
                return frame.f_code
            frame = frame.f_back
    try:
        return namespace["__loader__"].get_code(namespace["__spec__"].name)  # type: ignore[no-any-return]
    except Exception:  # It has no loader, or its file has gone or no longer compiles.
        return None
