"""The user's code that a call used and its key had not reached. To see it run takes Python 3.12."""

import atexit
import functools
import inspect
import os
import sys
import threading
import time
import warnings
import weakref
from contextlib import suppress
from importlib import import_module
from operator import attrgetter
from types import CodeType, FrameType, FunctionType
from typing import Any

from .._keys import Transparent, digest_of, library_of_globals, nested, symbols_of
from .events import Events, Input, refusal
from .exclusions import is_installed
from .files import CHANGED, MISSING, UNREADABLE, Stamp, is_settled, stamp_of
from .log import MUTED, OWNER, Log, Muted, current, deliver, found, process

monitoring: Any = getattr(sys, "monitoring", None)

_LOADED = time.time_ns()
_MEMOIZE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_memoize")
_GENERATED = ("<module>", "__annotate__", "torch_dynamo_resume_in", "__create_fn__")
_MOST_STARTS = 1000
_ABSENT = object()

_tools: list[int] = []
_resting: dict[int, weakref.ref[CodeType]] = {}  # The user's code that is not being watched, by id.
_starts: dict[int, int] = {}  # How often watched code has started.
_loaded: dict[str, tuple[object, Input]] = {}  # By module. A reload gives it a new spec.
_sources: dict[tuple[str, Stamp], tuple[str, frozenset[bytes]]] = {}


def is_users(frame: FrameType) -> bool:
    """Tell whether a frame runs the user's code, and not a library's."""
    if _is_installed(frame.f_code):
        return False
    with Muted():
        return library_of_globals(frame.f_globals) is None


def _is_installed(code: CodeType) -> bool:
    return code.co_filename.startswith("<frozen") or is_installed(code.co_filename)


def watch_code(log: Log | None) -> None:
    """Be told when a function of the user's next starts, unless `log` knows of it.

    One tool hears of every function once in the life of the process. The other is set on the user's
    functions one by one, since `restart_events` would have Python instrument all code again.
    """
    if not (monitoring and log and log.policy.code):
        return
    if not _tools:  # The first three ids are for debuggers, coverage and profilers.
        free = [each for each in (4, 3, 5) if monitoring.get_tool(each) is None]
        if len(free) < 2:
            return
        _tools.extend(free[:2])
        for tool, callback in zip(_tools, (_discovered, _started), strict=True):
            monitoring.use_tool_id(tool, "underlay-diskcache")
            monitoring.register_callback(tool, monitoring.events.PY_START, callback)
            atexit.register(monitoring.register_callback, tool, monitoring.events.PY_START, None)
        monitoring.set_events(_tools[0], monitoring.events.PY_START)
    for number in set(_resting).difference(log.code):
        if (reference := _resting.pop(number, None)) and (code := reference()):
            monitoring.set_local_events(_tools[1], code, monitoring.events.PY_START)


def _is_memoized_call(code: CodeType) -> bool:
    return code.co_name == "__call__" and code.co_filename.startswith(_MEMOIZE)


def _discovered(code: CodeType, _offset: int) -> Any:
    if _is_memoized_call(code) or not _is_installed(code):
        _report(code, sys._getframe(1))
    return monitoring.DISABLE


def _started(code: CodeType, _offset: int) -> None:
    _report(code, sys._getframe(1))


def _report(code: CodeType, frame: FrameType) -> None:
    """Tell the running call that `code` has started, and go on watching it if another may care."""
    number, logs = id(code), [*process.innermost.values(), *filter(None, [process.parent_log])]
    if logs and _is_memoized_call(code):
        # A memoized function counts even if it hits, and so does not run.
        memoized: Any = frame.f_locals.get("self")
        function = isinstance(memoized, Transparent) and inspect.unwrap(memoized.__wrapped__)
        if isinstance(function, FunctionType) and not _is_installed(function.__code__):
            _tell(_callers(), function.__code__, function.__globals__)
    elif logs:
        starts = _starts[number] = _starts.get(number, 0) + 1
        if starts == 1 and (_is_made_up(frame) or not is_users(frame)):
            monitoring.set_local_events(_tools[1], code, 0)
            del _starts[number]
            return
        # To stop slowing a hot loop, take its function to be every running call's.
        _tell(logs if starts > _MOST_STARTS else _callers(), code, frame.f_globals)
    is_awaited = any(log.policy.code and number not in log.code for log in logs)
    monitoring.set_local_events(_tools[1], code, monitoring.events.PY_START * is_awaited)
    if not is_awaited:
        _starts.pop(number, None)
        _resting[number] = weakref.ref(code, functools.partial(_resting.pop, number))


def _is_made_up(frame: FrameType) -> bool:
    """Tell code from no file and no module, such as a `namedtuple`'s."""
    name = frame.f_globals.get("__name__")
    return frame.f_code.co_filename.startswith("<") and name not in sys.modules


def _callers() -> list[Log]:
    """Return the logs of the calls that this thread may be working for."""
    if log := current():
        return [log]
    is_apart = OWNER.get() is MUTED or threading.current_thread() is threading.main_thread()
    return [] if is_apart else list(process.innermost.values())


def _tell(logs: list[Log], code: CodeType, namespace: dict[str, Any]) -> None:
    for log in logs:
        if log.policy.code and id(code) not in log.code:
            log.code.update((id(inner), inner) for inner in nested(code))
            with Muted():  # Now, since the function may go on to change what it reads.
                deliver(log.owner, _events(log, code, namespace))


def _events(log: Log, code: CodeType, namespace: dict[str, Any]) -> Events:
    qualname, file = code.co_qualname, code.co_filename
    ignored = {path[0] for path in log.scope}
    if qualname.startswith(_GENERATED) or code.co_name.startswith(_GENERATED):
        return {}
    if not code.co_flags & inspect.CO_OPTIMIZED or not ignored.isdisjoint(qualname.split(".")):
        return {}  # A class's body, or a function that the key was told to leave out.
    if _is_compiled_copy(code, log):
        return {}
    name = _importable_name(namespace, log)
    if name and _holds(_find(name, qualname), code):
        inputs = [_input("function", name, qualname, log)]
        if owner := qualname.rpartition(".")[0]:  # A method may read any attribute of its class.
            inputs.append(_input("global", name, owner, log))
        return found(inputs)
    if file.endswith(".py") and (stamp := stamp_of(file)):
        # A lambda, a closure, or a function that a decorator hid: its whole file stands for it.
        state, digests = _source(file, stamp)
        reads = ({read.name for read in symbols_of(code).globals} & namespace.keys()) - ignored
        events = found(_input("global", name, each, log) for each in reads if name)
        if stamp[CHANGED] > _LOADED and symbols_of(code).digest not in digests:
            events |= refusal(f"`{file}` has been edited since `{qualname}` was loaded")
        return events | found([Input("source", os.path.abspath(file), state)])
    if _is_loaded(namespace) and file != "<string>" and "__file__" not in namespace:
        return refusal(
            f"it ran `{qualname}`, which has no name by which to check it later: define it with "
            "`def` at the top level, or name it in ignore="
        )
    return {}


def unpickled(log: Log, module: str, qualname: str) -> list[Input]:
    """Return the input for a class of the user's that a pickle named, as a saved model does."""
    namespace = getattr(sys.modules.get(module), "__dict__", None)
    if not namespace or library_of_globals(namespace) or (qualname,) in log.scope:
        return []
    name = _importable_name(namespace, log)
    return [_input("global", name, qualname, log)] if name else []


def _is_loaded(namespace: dict[str, Any]) -> bool:
    return getattr(sys.modules.get(str(namespace.get("__name__"))), "__dict__", None) is namespace


def _importable_name(namespace: dict[str, Any], log: Log) -> str:
    """Return the name by which a later hit can find a module, or "" if it could not."""
    name, file = str(namespace.get("__name__")), str(namespace.get("__file__"))
    if _is_loaded(namespace) and (name in log.modules_before() or is_on_path(name, file, log.path)):
        return "__main__" if name == "__mp_main__" else name
    return ""


def _is_compiled_copy(code: CodeType, log: Log) -> bool:
    """Tell torch's rewriting of a function that the call is already known to depend on."""
    place = attrgetter("co_filename", "co_firstlineno", "co_name")
    return _is_compiled(code) and any(
        place(known) == place(code) and not _is_compiled(known) for known in [*log.code.values()]
    )


def _is_compiled(code: CodeType) -> bool:
    return any(name.startswith("__compiled_fn") for name in code.co_names)


def is_on_path(name: str, file: str, path: tuple[str, ...]) -> bool:
    """Tell whether importing `name` with this `sys.path` leads to `file`."""
    stem = os.path.abspath(file).removesuffix(".py").removesuffix(os.sep + "__init__")
    tail = os.sep + name.replace(".", os.sep)
    return stem.endswith(tail) and stem.removesuffix(tail) in map(os.path.abspath, path)


def _find(module: str, qualname: str) -> Any:
    value: Any = sys.modules.get(module) or import_module(module)
    for name in qualname.split("."):
        value = inspect.getattr_static(value, name, _ABSENT)
    return value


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


def _input(kind: str, module: str, qualname: str, log: Log) -> Input:
    name, scope = f"{module}:{qualname}", " ".join(sorted(map(".".join, log.scope)))
    return Input(kind, name, code_state(name, scope), scope)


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


def loaded_source(name: str) -> list[Input]:
    """Return a module's file as it was when the module was last loaded, if it still is loaded."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return []
    if _loaded.get(name, [None])[0] is not spec:
        source = Input("source", os.path.abspath(spec.origin), source_state(spec.origin))
        _loaded[name] = (spec, source)
    return [_loaded[name][1]]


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
