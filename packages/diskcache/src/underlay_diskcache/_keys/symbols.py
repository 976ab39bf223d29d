"""What a code object takes from outside itself: globals, closure variables and imports."""

import functools
import re
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

from .._libraries.queries import NAME_LOOKUPS
from .bytecode import Step, code_digest, nested, steps
from .dataflow import Flow, flow_of
from .tokens import texts_in

_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_CELL_LOADS = frozenset({"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"})
_LOADS = _GLOBAL_LOADS | _CELL_LOADS | {"LOAD_FAST", "LOAD_FAST_CHECK"}
_MODULE_LOOKUPS = frozenset({"import_module", "__import__", "modules", *NAME_LOOKUPS})
_SEES_LOCALS = frozenset({"locals", "vars", "eval", "exec"})

OWN_MODULE = "<own>"
NO_MODULE = "<none>"


class Read(NamedTuple):
    """A name, and the attributes that are read straight off it: `config.a.b`."""

    name: str
    attributes: tuple[str, ...] = ()
    subject: str = ""  # The module that `import_module("x")` or `sys.modules["x"]` asks for.


class Import(NamedTuple):
    """An import statement in a function, and one use of what it binds (`None` for no use)."""

    module: str
    level: int
    names: tuple[str, ...]  # Of `from module import names`.
    use: Read | None = None


class Symbols(NamedTuple):
    """A code object, analysed. Each list is sorted."""

    digest: bytes
    globals: list[Read]
    cells: list[Read]
    imports: list[Import]
    names: frozenset[str]  # Every global, closure variable and attribute that it mentions.
    texts: frozenset[str]  # Its constants that are text.
    flow: Flow
    only_forwards: bool  # It takes `*args, **kwargs`, and does nothing with them but pass them on.


def symbols_of(code: CodeType) -> Symbols:
    """Analyse `code`, and the code nested in it."""
    return _analyse(id(code), code)  # Code objects that compare equal can still differ.


@functools.lru_cache(maxsize=1 << 15)
def _analyse(_identity: int, code: CodeType) -> Symbols:
    codes = list(nested(code))
    bodies = [steps(each) for each in codes]
    names = frozenset(name for each in codes for name in each.co_names + each.co_freevars)
    texts = {step.arg for body in bodies for step in body if type(step.arg) is str}
    # Not when it only stores the docstring of a class; but also when it goes through `getattr`.
    names = names - {"__doc__"} | texts & {"__doc__"}
    loads = [load for body in bodies for load in _loads(body)]
    from_globals = {read for op, read in loads if op in _GLOBAL_LOADS}
    cells = {read for op, read in loads if op in _CELL_LOADS and read.name in code.co_freevars}
    if "__class__" in code.co_freevars:  # `super()` reads it with no instruction.
        cells.add(Read("__class__"))
    if not names.isdisjoint({"query", "eval"}):  # pandas looks up `@name` in its caller's frame.
        from_globals.update(Read(name) for text in texts for name in re.findall(r"@(\w+)", text))
    sees_locals = any(read.name in _SEES_LOCALS for read in from_globals)
    imports = set()
    for body in bodies:
        for statement, variable, route in _bindings(body):
            imports.add(statement)
            uses = [read for _, read in loads if read.name == variable]
            for use in [*uses, Read(variable)] if sees_locals else uses:
                imports.add(statement._replace(use=use._replace(attributes=route + use.attributes)))
    return Symbols(
        code_digest(code),
        sorted(from_globals),
        sorted(cells),
        sorted(imports, key=lambda each: (each[:3], each.use or ())),
        names,
        frozenset(texts_in(s.arg for body in bodies for s in body if s.op == "LOAD_CONST")),
        flow_of(code),
        _only_forwards(code, bodies),
    )


def _loads(body: list[Step]) -> Iterator[tuple[str, Read]]:
    for index, step in enumerate(body):
        if step.op in _LOADS:
            later = (body[each] for each in range(index + 1, len(body)))
            chain = tuple(s.arg for s in takewhile(lambda s: s.op == "LOAD_ATTR", later))
            end = index + 1 + len(chain)
            looks_up = not _MODULE_LOOKUPS.isdisjoint((step.arg, *chain))
            yield step.op, Read(step.arg, chain, _subject(body[end : end + 3]) if looks_up else "")


def _subject(after: list[Step]) -> str:
    first, *rest = after
    if first.op == "CONTAINS_OP":
        return NO_MODULE
    shape = [(step.op, step.arg) for step in rest]
    is_alone = shape[:1] in ([("BINARY_SUBSCR", None)], [("CALL", 1)])
    if first.op == "LOAD_CONST" and isinstance(first.arg, str):
        # `fromimport` takes a name in the module as well.
        return first.arg if is_alone or shape[1:] == [("CALL", 2)] else ""
    return OWN_MODULE if is_alone and (first.op, first.arg) == ("LOAD_GLOBAL", "__name__") else ""


def _bindings(body: list[Step]) -> Iterator[tuple[Import, str, tuple[str, ...]]]:
    """Yield each import, a variable that it binds, and the attributes that lead to its value."""
    for index, step in enumerate(body):
        if step.op != "IMPORT_NAME":
            continue
        statement = Import(step.arg, body[index - 2].arg, body[index - 1].arg or ())
        stores = (later.arg for later in body[index:] if later.op.startswith("STORE_"))
        if statement.names:
            for name, variable in zip(statement.names, stores, strict=False):
                yield statement, variable, (name,)
        else:  # `import a.b` binds `a`, and `import a.b as c` binds `a.b`.
            renamed = body[index + 1].op == "IMPORT_FROM"
            yield statement, next(stores), tuple(step.arg.split(".")[1:]) if renamed else ()


def _only_forwards(code: CodeType, bodies: list[list[Step]]) -> bool:
    starred = code.co_varnames[:2]
    if code.co_argcount or code.co_kwonlyargcount or code.co_flags & 0x0C != 0x0C:
        return False
    passing = ["LOAD_FAST", "BUILD_MAP", "LOAD_FAST", "DICT_MERGE", "CALL_FUNCTION_EX"]
    body = bodies[0]
    calls = sum(
        [later.op for later in body[index + 1 : index + 6]] == passing
        and (body[index + 1].arg, body[index + 2].arg) == (starred[0], 0)
        and step.op == "LOAD_DEREF"
        for index, step in enumerate(body)
    )
    uses = sum(step.arg in starred for step in body if step.op.endswith(("FAST", "CELL", "DEREF")))
    return calls > 0 and uses == 2 * calls
