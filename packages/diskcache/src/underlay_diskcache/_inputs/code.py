"""The user's functions that ran and that the key had not reached. It takes Python 3.12."""

import inspect
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import CodeType, FrameType, FunctionType
from typing import Any

from .._keys import Transparent, digest_of, library_of_globals, symbols_of
from .events import FOUND, REFUSAL, Event, Stamp, stamp_of
from .exclusions import is_installed
from .files import MISSING, UNREADABLE, is_settled
from .log import MUTED, OWNER, Log, Muted, current, note, process

monitoring: Any = getattr(sys, "monitoring", None)

_LOADED = time.time_ns()
_MEMOIZE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_memoize")
_GENERATED = ("<module>", "__annotate__", "torch_dynamo_resume_in", "__create_fn__")
_ABSENT = object()

_tool: int | None = None
_sources: dict[tuple[str, Stamp], tuple[str, frozenset[bytes]]] = {}


def is_users(frame: FrameType) -> bool:
    """Tell whether a frame runs the user's code, and not a library's."""
    file = frame.f_code.co_filename
    if file.startswith("<frozen") or is_installed(file):
        return False
    return library_of_globals(frame.f_globals) is None


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and all the code that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def watch_code() -> None:
    """Be told of each function the next time that it starts, if any call is running."""
    global _tool
    if _tool is None:  # The others are kept for debuggers, coverage and profilers.
        _tool = next((each for each in (4, 3) if monitoring.get_tool(each) is None), None)
        if _tool is None:
            return
        monitoring.use_tool_id(_tool, "underlay-diskcache")
        monitoring.register_callback(_tool, monitoring.events.PY_START, _started)
    wanted = any(log.follows_code for log in _logs())
    was_on = monitoring.get_events(_tool)
    monitoring.set_events(_tool, monitoring.events.PY_START if wanted else 0)
    if wanted and was_on:
        monitoring.restart_events()


def _logs() -> list[Log]:
    return [*process.logs.values(), *(process.parent[1:] if process.parent else ())]


def _started(code: CodeType, _offset: int) -> Any:
    if code.co_name == "__call__" and code.co_filename.startswith(_MEMOIZE):
        # A memoized function counts even if it hits, and so does not run.
        memoized: Any = sys._getframe(1).f_locals.get("self")
        function = (
            inspect.unwrap(memoized.__wrapped__) if isinstance(memoized, Transparent) else None
        )
        if isinstance(function, FunctionType) and not library_of_globals(function.__globals__):
            _ran(function.__code__, function.__globals__)
        return None
    if is_installed(code.co_filename) or not is_users(frame := sys._getframe(1)):
        return monitoring.DISABLE
    _ran(code, frame.f_globals)
    logs = _logs()
    outers = {log.outer for log in logs}
    awaited = any(id(code) not in log.code for log in logs if log.owner not in outers)
    return None if awaited else monitoring.DISABLE


def _ran(code: CodeType, namespace: dict[str, Any]) -> None:
    if OWNER.get() is MUTED:
        return
    logs = [log] if (log := current()) else list(process.logs.values())
    if not log and threading.current_thread() is threading.main_thread():
        return
    for each in logs:
        if each.follows_code and id(code) not in each.code:
            each.code.update((id(inner), inner) for inner in nested(code))
            with Muted():  # Now, since the function may go on to change what it reads.
                events = list(_events(each, code, namespace))
            for event in events:
                note(*event[:4])


def _events(log: Log, code: CodeType, namespace: dict[str, Any]) -> Iterator[Event]:
    qualname, file = code.co_qualname, code.co_filename
    ignored = {path[0] for path in log.scope}
    if qualname.startswith(_GENERATED) or code.co_name.startswith(_GENERATED):
        return
    if not code.co_flags & inspect.CO_OPTIMIZED or not ignored.isdisjoint(qualname.split(".")):
        return  # A class's body, or a function that the key was told to leave out.
    name = str(namespace.get("__name__"))
    is_loaded = getattr(sys.modules.get(name), "__dict__", None) is namespace
    can_find = is_loaded and (name in log.modules_before() or is_on_path(name, file, log.path))
    name = "__main__" if name == "__mp_main__" else name
    scope = " ".join(sorted(".".join(path) for path in log.scope))
    if can_find and _holds(_find(name, qualname), code):
        yield _found("function", f"{name}:{qualname}", scope)
    elif file.endswith(".py") and (stamp := stamp_of(file)):
        # A lambda, a closure, or a function that a decorator hid: its whole file stands for it.
        state, digests = _source(file, stamp)
        if stamp[5] > _LOADED and symbols_of(code).digest not in digests:
            yield Event(REFUSAL, detail=f"`{file}` has been edited since `{qualname}` was loaded")
        yield Event(FOUND, detail=("source", os.path.abspath(file), state, ""))
        for read in symbols_of(code).globals if can_find else ():
            if read.name in namespace and read.name not in ignored:
                yield _found("global", f"{name}:{read.name}", scope)
    elif is_loaded and file != "<string>" and "__file__" not in namespace:
        why = f"it ran `{qualname}`, which has no name by which to check it later: define it with"
        yield Event(REFUSAL, detail=f"{why} `def` at the top level, or name it in ignore=")


def is_on_path(name: str, file: str, path: tuple[str, ...]) -> bool:
    """Tell whether importing `name` with this `sys.path` leads to `file`."""
    stem = os.path.abspath(file).removesuffix(".py").removesuffix(os.sep + "__init__")
    tail = os.sep + name.replace(".", os.sep)
    return stem.endswith(tail) and stem.removesuffix(tail) in map(os.path.abspath, path)


def _find(module: str, qualname: str) -> Any:
    found: Any = sys.modules.get(module) or import_module(module)
    for name in qualname.split("."):
        found = inspect.getattr_static(found, name, _ABSENT)
    return found


def _holds(value: Any, code: CodeType) -> bool:
    """Tell whether `value` is the function of `code`, or wraps it, or a compiler's copy."""
    for _ in range(16):
        if type(value) is FunctionType:
            own = value.__code__
            if (own.co_filename, own.co_firstlineno) == (code.co_filename, code.co_firstlineno):
                return True
        inner = (getattr(value, name, None) for name in ("__wrapped__", "fget", "func"))
        if not callable(value := next((each for each in inner if each is not None), None)):
            break
    return False


def _found(kind: str, name: str, scope: str) -> Event:
    return Event(FOUND, detail=(kind, name, code_state(name, scope), scope))


def code_state(name: str, scope: str) -> str:
    """Return the digest of what `module:qualname` holds, and of all that it reaches."""
    try:
        value = _find(*name.split(":"))
    except Exception:  # Importing can raise anything, and the call will then raise it too.
        return MISSING
    if value is _ABSENT:
        return MISSING
    try:
        return digest_of(value, frozenset(tuple(each.split(".")) for each in scope.split())).hex()
    except TypeError:  # It reads something that has no key. Its own code is the most we can check.
        code = getattr(inspect.unwrap(value), "__code__", None)
        return symbols_of(code).digest.hex() if isinstance(code, CodeType) else UNREADABLE


def source_state(path: str) -> str:
    """Return the digest of a Python file, in which comments and layout do not count."""
    return _source(path, stamp)[0] if (stamp := stamp_of(path)) else MISSING


def _source(path: str, stamp: Stamp) -> tuple[str, frozenset[bytes]]:
    if known := _sources.get((path, stamp)):
        return known
    with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        with warnings.catch_warnings(action="ignore"):
            code = compile(file.read(), path, "exec", dont_inherit=True)
        known = symbols_of(code).digest.hex(), frozenset(symbols_of(c).digest for c in nested(code))
        if is_settled(stamp):
            _sources[path, stamp] = known
    return known or (UNREADABLE, frozenset())
