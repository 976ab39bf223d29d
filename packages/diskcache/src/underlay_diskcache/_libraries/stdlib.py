"""Objects of the standard library whose pickles are missing, unstable or beside the point."""

import io
import sys
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

from .protocol import (
    GENERAL,
    UNCACHED,
    Describer,
    Fields,
    Noise,
    attributes,
    digest_buffers,
    left_out,
    named,
)

_LEFT_OUT = """
    logging.Logger logging.LoggerAdapter logging.Handler loguru.Logger
    _thread.lock _thread.RLock threading._RLock threading.Condition threading.Semaphore
    asyncio.Lock asyncio.Condition asyncio.Semaphore multiprocessing.SemLock
    multiprocessing.Condition filelock.BaseFileLock ipykernel.OutStream
"""


def _with_attributes(describer: Callable[[Any], Fields]) -> Describer:
    return lambda value: {**describer(value), **getattr(value, "__dict__", {})}


def _method(method: Any) -> Fields:
    owner, name = method.__self__, method.__name__
    home = sys.modules.get(type(owner).__module__)
    # `from random import random` is the library's function, though it is a generator's method.
    is_generator = type(owner).__module__ in ("random", "numpy.random.mtrand")
    if is_generator and getattr(home, name, None) is method:
        return {"<name>": name, "<module>": home}
    return {"<function>": getattr(method, "__func__", name), "<self>": owner}


def _in_memory(stream: Any) -> Fields:
    """A stream's state ends in `None` or `{}`, by whether anyone has looked at its attributes."""
    base: Any = io.BytesIO if isinstance(stream, io.BytesIO) else io.StringIO
    state = base.__getstate__(stream)
    return {GENERAL: True, **({"<state>": (*state[:-1], None)} if state[-1] == {} else {})}


def _stream(stream: Any) -> Fields | None:
    standard = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    return {} if any(stream is each for each in standard) else None


def _buffer(value: Any) -> Fields:
    with memoryview(value) as view:
        content = digest_buffers([view if view.c_contiguous else view.tobytes()])
        return {"<layout>": (view.format, view.shape), "<content>": content}


def _member(member: Any) -> Fields:
    own = {name: part for name, part in vars(member).items() if name[0] + name[-1] != "__"}
    return {"name": member._name_, "value": member._value_, **own}


def _variable(variable: Any) -> Fields:
    try:
        return {"<name>": variable.name, "<value>": variable.get()}
    except LookupError:
        return {"<name>": variable.name}


def _exception(error: BaseException) -> Fields:
    links = {name: getattr(error, name) for name in ("__cause__", "__context__")}
    for name in ("name", "value", "code"):  # Some built-in ones keep these outside their pickle.
        if type(getattr(type(error), name, None)) is MemberDescriptorType:
            part = getattr(error, name, None)
            links[name] = None if any(part is each for each in error.args) else part
    return {GENERAL: True, **{name: link for name, link in links.items() if link is not None}}


def _type_variable(variable: Any) -> Fields:
    limits = {name: getattr(variable, name, None) for name in ("__bound__", "__constraints__")}
    return {"__name__": variable.__name__, **{name: part for name, part in limits.items() if part}}


def _pool(pool: Any) -> Fields:
    """A pool counts by how its workers start. Its queue and its threads come and go."""
    names = ("_initializer", "_initargs", "_create_worker_context")
    return {name: vars(pool)[name] for name in names if name in vars(pool)}


def _items(mapping: Any) -> Fields:
    return {"<items>": dict(mapping)}


def _listed(values: Any) -> Fields:
    return {"<items>": list(values)}


def _set(members: Any) -> Fields:
    return {"<members>": set(members), **attributes(members)}


DESCRIBERS: dict[str, Describer] = {
    _LEFT_OUT: left_out,
    "builtins.method builtins.builtin_function_or_method builtins.method-wrapper": _method,
    "builtins.dict_keys builtins.dict_values builtins.dict_items": _listed,
    "builtins.mappingproxy os._Environ": _items,
    "weakref.WeakKeyDictionary weakref.WeakValueDictionary": _items,
    "builtins.memoryview mmap.mmap": _buffer,
    "builtins.bytearray array.array": _with_attributes(_buffer),
    "builtins.staticmethod builtins.classmethod": named("__func__"),
    "builtins.set builtins.frozenset": _set,
    "functools.partial": _with_attributes(named("func", "args", "keywords")),
    "functools.partialmethod": _with_attributes(named("func", "args", "keywords")),
    "builtins.property": _with_attributes(named("fget", "fset", "fdel")),
    "functools.cached_property": named("func"),
    "functools.singledispatchmethod": named("dispatcher"),
    # Without its docstring.
    "collections._tuplegetter _collections._tuplegetter": lambda getter: {
        "<index>": getter.__reduce__()[1][0]
    },
    "unittest.NonCallableMock": lambda mock: {
        UNCACHED: f"it uses {mock!r}, and a hit would leave no record of a call on a mock"
    },
    "concurrent.ThreadPoolExecutor concurrent.ProcessPoolExecutor": _pool,
    "builtins.BaseException": _exception,
    "http.HTTPConnection": named("host", "port"),
    "_ctypes.CField ctypes.CField": named("offset", "size"),
    # As a decorator, it makes a new generator for each call. Once entered, it has no `func`.
    "contextlib._GeneratorContextManagerBase": named("func", "args", "kwds"),
    "tqdm.tqdm": named("iterable"),
    "enum.Enum": _member,
    "typing.ForwardRef annotationlib.ForwardRef": named("__forward_arg__"),
    "typing.TypeVar": _type_variable,
    "typing.ParamSpec": named("__name__"),
    "re.Match": named("re", "string", "regs", "pos", "endpos"),
    "_json.Scanner": named(
        "strict", "object_hook", "object_pairs_hook", "parse_float", "parse_int", "parse_constant"
    ),
    "_struct.Struct": named("format"),
    "_io.BytesIO _io.StringIO": _in_memory,
    "_io.TextIOWrapper": _stream,
    "_thread._local": lambda local: dict(vars(local)),
    "_contextvars.ContextVar": _variable,
    "weakref.ReferenceType": lambda reference: {"<referent>": reference()},
    "_weakrefset.WeakSet": lambda members: {"<members>": set(members)},
}

NOISE: Noise = {
    "_io.TextIOWrapper": {"*": "only a standard stream has a key, and nothing is read from one"},
    "enum.Enum": {"_*_": "the bookkeeping of `enum`, such as a member's place in its class"},
    "logging.Logger": {"manager": "the table of all the loggers"},
    "http.CookieJar": {"_now": "when it last looked for cookies that had expired"},
    "http.CookiePolicy": {"_now": "the same"},
    "ipykernel.OutStream": {"*": "a notebook's standard stream"},
}
