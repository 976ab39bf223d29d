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
from .dataflow import IMPORTED, UNKNOWN, Call, Text
from .definitions import is_definition, owner_of
from .namespaces import variables_of
from .symbols import symbols_of
from .tokens import ATOMS

_ABSENT = object()


def query_calls(function: FunctionType) -> Iterator[Call]:
    """Yield the calls that may be queries, with those to a query function by another name."""
    symbols = symbols_of(function.__code__)
    yield from symbols.flow.calls
    for read in symbols.globals:
        value: Any = function.__globals__.get(read.name)
        is_function = type(value) in (FunctionType, BuiltinFunctionType)
        if is_function and value.__name__ != read.name and value.__name__ in QUERY_FUNCTIONS:
            yield Call(value.__name__, frozenset(), (frozenset({UNKNOWN}),))


def queried_globals(
    function: FunctionType, call: Call, arguments: dict[str, Any], libraries: set[str]
) -> Iterator[tuple[str, bool]]:
    """Yield the names of globals that a call lets a library read, and if each surely is read.

    `arguments` are those of `function`, if they are known. `libraries` are those that the key has.
    """
    code, namespace = function.__code__, function.__globals__

    def value_of(source: Any) -> Any:
        if type(source) is Text:
            return source.text
        is_local = source in code.co_varnames + code.co_cellvars + code.co_freevars
        return (arguments if is_local else namespace).get(source, _ABSENT)

    receivers = [value_of(source) for source in call.receiver]
    for language in LANGUAGES:
        if not _may_call(language, call, receivers, libraries):
            continue
        # After the text, `execute` takes only the values of its parameters.
        given = call.arguments[:1] if "execute" in call.name else call.arguments
        texts = _texts([value_of(source) for sources in given for source in sources])
        is_joined = len(call.arguments[0]) > 1
        in_key = {each.name for each in symbols_of(code).globals if not each.attributes}
        for name in sorted(set(variables_of(namespace)) - in_key):
            value = namespace.get(name)
            is_library = is_definition(value) and owner_of(value)
            if is_library or (language.can_read and not language.can_read(value)):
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
