"""The globals that a library reads from its caller's frame, as `frame.query("a > @LIMIT")` does.

Where the text is made of constants, arguments and globals, those that it names count. Where it
comes from anywhere else, such as a file, all that it could name do.
"""

import re
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .._libraries.queries import LANGUAGES, QUERY_FUNCTIONS, Language
from .dataflow import IMPORTED, UNKNOWN, Call, Flow, Text
from .definitions import is_definition, owner_of
from .namespaces import variables_of
from .symbols import Symbols, symbols_of
from .tokens import ATOMS

_ABSENT = object()


def with_aliases(symbols: Symbols, namespace: dict[str, Any]) -> Flow:
    """Return a function's flow, with the query functions that it knows by another name."""
    calls = list(symbols.flow.calls)
    for read in symbols.globals:
        value: Any = namespace.get(read.name)
        if type(value) in (FunctionType, BuiltinFunctionType) and value.__name__ != read.name:
            calls += [Call(value.__name__, frozenset(), (frozenset({UNKNOWN}),))]
    return symbols.flow._replace(calls=tuple(c for c in calls if c.name in QUERY_FUNCTIONS))


def queried_globals(
    function: FunctionType, flow: Flow, arguments: dict[str, Any], libraries: set[str]
) -> Iterator[tuple[str, bool]]:
    """Yield the names of globals that `function` lets a library read, and if each surely is read.

    `arguments` are its own, if they are known. `libraries` are those that the key has.
    """
    code, namespace = function.__code__, function.__globals__
    symbols = symbols_of(code)
    read = {each.name for each in symbols.globals if not each.attributes}

    def value_of(source: Any) -> Any:
        if type(source) is Text:
            return source.text
        if source in code.co_varnames + code.co_cellvars + code.co_freevars:
            return arguments.get(source, _ABSENT)
        return namespace.get(source, _ABSENT)

    for call in flow.calls:
        receivers = [value_of(source) for source in call.receiver]
        for language in LANGUAGES:
            if not _may_call(language, call, receivers, libraries):
                continue
            # After the text, `execute` takes only the values of its parameters.
            given = call.arguments[:1] if "execute" in call.name else call.arguments
            texts = _texts([value_of(source) for sources in given for source in sources])
            is_joined = len(call.arguments[0]) > 1
            for name in sorted(set(variables_of(namespace)) - read):
                value = namespace.get(name)
                if _is_library(value) or (language.can_read and not language.can_read(value)):
                    continue
                if texts is None or _is_named(name, texts, language.pattern, is_joined):
                    yield name, texts is not None or language.can_read is not None


def _may_call(language: Language, call: Call, receivers: list[Any], libraries: set[str]) -> bool:
    """Tell whether a call can be to this library, as many functions are named `query`."""
    library = language.library
    # A connection has no key, so it is ignored, and takes its library out of the key with it.
    in_use = library in libraries or (library == "duckdb" and library in sys.modules)
    if not in_use or call.name not in language.functions.split():
        return False
    if language.on == "module":
        modules = [each.__name__ for each in receivers if isinstance(each, ModuleType)]
        return library in modules or not call.receiver or call.receiver <= {IMPORTED}
    return language.on is None or any(_may_be_of(library, each) for each in receivers)


def _may_be_of(library: str, value: Any) -> bool:
    modules = (base.__module__.partition(".")[0].lower() for base in type(value).__mro__)
    return value is _ABSENT or type(value) in (list, tuple, dict) or library in modules


def _is_library(value: Any) -> bool:
    return is_definition(value) and owner_of(value) is not None


def _texts(values: list[Any]) -> list[str] | None:
    """Return the texts in some values; `None` if they may hold others than we can see."""
    texts, seen = [], set()
    for value in values:  # It grows.
        if isinstance(value, str):
            texts.append(value)
        elif type(value) in (list, tuple, set, frozenset, dict):
            if id(value) not in seen:
                seen.add(id(value))
                values += [*value, *value.values()] if type(value) is dict else value
        elif type(value) not in ATOMS and not _is_numeric(value):
            return None
    return texts


def _is_numeric(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "O") in "biufcmM"


def _is_named(name: str, texts: list[str], pattern: str, joined: bool) -> bool:
    for text in texts:
        for found in re.finditer(pattern, text):
            word = found[found.re.groups]
            goes_on = joined and text[found.end() : found.end() + 1] in ("", "{", "%")
            if word == name or (goes_on and name.startswith(word)):
                return True
    return False
