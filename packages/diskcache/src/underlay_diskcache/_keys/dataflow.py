"""Where the values in a function go: which are only called, and which are passed on.

A value is known by its *sources*: the names of the variables and attributes (`.name`) that it came
from, the constants and nested functions in it, and `UNKNOWN` for what a call returned. Variables of
one name are taken for one, so the answer errs towards more sources, and more that is passed on.
"""

import dis
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple

from .._libraries.protocol import words
from .._libraries.queries import QUERY_FUNCTIONS
from .bytecode import JUMPS, nested

UNKNOWN = "<unknown>"
GLOBALS = "<globals>"
ANYTHING = "<anything>"  # What was looked up by a name that is computed.
IMPORTED = "<imported>"

Sources = frozenset[Any]
_NONE: Sources = frozenset()

# Built-in functions and methods that look at no docstring, by what their result can hold.
_CONSUMING = words("isinstance issubclass super len callable hasattr id print range")
_NUMERIC = words("int float bool round")
_REPACKING = words("""
    list tuple set dict sorted reversed enumerate zip iter next min max str repr partial
    .partial .get .values .items .keys .copy .pop .format .join .strip .dedent
""")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_DROPPING = ("POP_", "END_", "DELETE_", "RAISE_", "RERAISE")
_ADDING = ("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACK")
_VARIABLES = ("FAST", "GLOBAL", "NAME", "DEREF", "CLASSDEREF", "FROM_DICT")


class Text(NamedTuple):
    """A constant, as a source."""

    text: str


class _Receiver(NamedTuple):
    """A source of the object that an attribute was read from."""

    source: Any


class Call(NamedTuple):
    """A call with arguments, of a function or method that goes by `name`."""

    name: str
    receiver: Sources
    arguments: tuple[Sources, ...]


class Flow(NamedTuple):
    """What a function and the code nested in it do with their values."""

    used: frozenset[str]  # Its parameters, and the variables and attributes that it reads.
    passed: frozenset[str]  # Those that it passes to a call, returns or stores in an object.
    passed_code: tuple[CodeType, ...]  # The nested functions and classes that go the same way.
    annotations: tuple[str, ...]  # The texts among the annotations of nested code.
    lists_attributes: bool  # It goes through its globals, or the `vars` of anything but `self`.
    calls: list[Call]  # Of the functions that read their caller's variables.


def flow_of(code: CodeType) -> Flow:
    """Trace `code`, and the code nested in it."""
    trace = _Trace()
    for each in (bodies := list(nested(code))):
        trace.run(each)
    passed = trace.origins(trace.passed)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    inner = {name for each in bodies[1:] for name in each.co_varnames[: each.co_argcount]} - {".0"}
    computed = {*trace.comprehensions, *trace.assigned.difference(parameters), ".0"}

    def outside(sources: Sources) -> Sources:
        found = trace.origins(sources)
        return found - computed | ({UNKNOWN} if found & inner else _NONE)

    calls = [Call(name, outside(on), tuple(map(outside, given))) for name, on, given in trace.calls]
    texts = {source.text for source in trace.annotations if type(source) is Text}
    deferred = (each.co_consts for each in bodies if each.co_name == "__annotate__")
    texts.update(text for constants in deferred for text in constants if type(text) is str)
    return Flow(
        frozenset(trace.used.union(parameters)),
        frozenset(source.lstrip(".") for source in passed if type(source) is str),
        tuple(each for each in bodies if id(each) in passed),
        tuple(sorted(texts.difference(*(each.co_varnames for each in bodies)))),
        bool(trace.listed - {"self"}) or GLOBALS in passed,
        calls,
    )


class _Trace:
    """Runs instructions once, in order, on a stack of sources. `None` is the interpreter's NULL."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self.assigned: set[str] = set()
        self.passed: set[Any] = set()
        self.annotations: set[Any] = set()
        self.listed: set[Any] = set()
        self.stored: defaultdict[Any, set[Any]] = defaultdict(set)
        self.calls: list[Call] = []
        self.stack: list[Sources | None] = []
        self.comprehensions: set[int] = set()

    def origins(self, sources: Iterable[Any]) -> Sources:
        """Add the sources of all that was ever stored in the variables among `sources`."""
        found = {source for source in sources if type(source) is not _Receiver}
        for source in (pending := list(found)):
            new = self.stored.get(source, _NONE) - found
            found |= new
            pending += new
        return frozenset(source for source in found if type(source) is not _Receiver)

    def run(self, code: CodeType) -> None:
        arriving: dict[int, list[Sources | None]] = {}
        self.stack = []
        for instruction in dis.get_instructions(code):
            if (other := arriving.pop(instruction.offset, None)) is not None:
                self._merge(other)
            if instruction.opcode in JUMPS:
                before = self.stack.copy()
                self._generic(instruction, jump=True)
                self._merge(arriving.get(instruction.argval, []))
                arriving[instruction.argval], self.stack = self.stack, before
            self._step(instruction, code)
            if instruction.opname.startswith(_ENDS):
                self.stack = []

    def _merge(self, other: list[Sources | None]) -> None:
        longer, shorter = sorted((self.stack, other), key=len, reverse=True)
        for index, sources in enumerate(shorter, len(longer) - len(shorter)):
            if sources:
                longer[index] = sources | (longer[index] or _NONE)
        self.stack = longer

    def _take(self, count: int) -> list[Sources]:
        """Pop values. A handler starts with an empty stack here, so there may be too few."""
        start = max(0, len(self.stack) - count)
        taken, self.stack[start:] = self.stack[start:], []
        return [sources for sources in taken if sources is not None]

    def _pop(self, count: int = 1) -> Sources:
        return _NONE.union(*self._take(count))

    def _step(self, instruction: dis.Instruction, code: CodeType) -> None:
        op, arg, value = instruction.opname, instruction.arg or 0, instruction.argval
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        action, _, kind = op.partition("_")
        if action in ("LOAD", "STORE") and kind.startswith(_VARIABLES):
            if "FROM_DICT" in op:
                self._pop()
            elif op == "LOAD_GLOBAL" and effect == 2:
                self.stack.append(None)
            actions = [word for word in op.split("_") if word in ("LOAD", "STORE")]
            for action, name in zip(actions, value if len(actions) == 2 else [value], strict=True):
                self._variable(action, name, kept=kind in ("GLOBAL", "NAME"))
        elif op in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            self.stack.append(self._attribute(self._pop(3 if "SUPER" in op else 1), value))
            self.stack += [None] * (effect + 2 * ("SUPER" in op))
        elif op == "LOAD_CONST" and isinstance(value, CodeType):
            if value.co_name.endswith(("comp>", "<genexpr>")):
                self.comprehensions.add(id(value))
            self.stack.append(frozenset({id(value)}))
        elif op == "LOAD_CONST":
            parts = value if type(value) is tuple else [value]
            self.stack.append(frozenset(Text(part) for part in parts if type(part) is str))
        elif op == "IMPORT_NAME":
            self._pop(2)
            self.stack.append(frozenset({IMPORTED}))
        elif op == "IMPORT_FROM":
            self.stack.append(frozenset({IMPORTED, f".{value}"}))
        elif op == "PUSH_NULL":
            self.stack.append(None)
        elif op in _CALLS:
            self._call(*self._take(arg + 2 if op == "CALL" else 1 - effect) or [_NONE])
        elif op in ("RETURN_VALUE", "YIELD_VALUE"):
            is_comprehension = id(code) in self.comprehensions
            (self.stored[id(code)] if is_comprehension else self.passed).update(self._pop())
            self.stack.append(frozenset({UNKNOWN}))
        elif op in ("STORE_ATTR", "STORE_SUBSCR"):
            container = self._pop(-effect - 1)
            self.passed |= (stored := self._pop())
            if "__annotations__" in container:
                self.annotations |= stored
            for name in container:
                self.stored[name] |= stored
        elif op.startswith(_ADDING):
            added = self._pop(-effect)
            if arg <= len(self.stack):
                self.stack[-arg] = added | (self.stack[-arg] or _NONE)
        elif op == "COPY" and arg <= len(self.stack):
            self.stack.append(self.stack[-arg])
        elif op == "SWAP" and arg <= len(self.stack):
            self.stack[-1], self.stack[-arg] = self.stack[-arg], self.stack[-1]
        elif op == "BINARY_SUBSCR" or instruction.argrepr == "[]":
            index, item = self._pop(), self._pop()
            item = item - {GLOBALS} | {ANYTHING} if GLOBALS in item else item
            # The index too, as in `list[Row]`.
            self.stack.append(item | {each for each in index - {UNKNOWN} if type(each) is str})
        elif op != "PRECALL":
            self._generic(instruction, jump=False)

    def _generic(self, instruction: dis.Instruction, jump: bool) -> None:
        """Take it that what an instruction leaves is made of what it took."""
        op = instruction.opname
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)
        top = self.stack[-1] if self.stack else None
        if op == "GET_ITER" and GLOBALS in self.origins(top or ()):
            self.passed.add(GLOBALS)
        if effect > 0:
            spreads = op.startswith(("UNPACK_", "FOR_ITER"))
            is_empty = op.startswith(("BUILD_", "LOAD_SMALL_INT"))
            made = (top or _NONE) if spreads else _NONE if is_empty else frozenset({UNKNOWN})
            self.stack += [made] * effect
        elif effect and (op.startswith(_DROPPING) or instruction.opcode in JUMPS):
            self._pop(-effect)
        elif effect:
            merged = self._pop(1 - effect)
            if op in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
                self.annotations |= merged
            self.stack.append(_NONE if op in ("IS_OP", "CONTAINS_OP") else merged)

    def _variable(self, action: str, name: str, kept: bool) -> None:
        if action == "LOAD":
            self.used.add(name)
            self.stack.append(frozenset({name}))
            return
        self.assigned.add(name)
        self.stored[name] |= (stored := self._pop())
        if kept:  # In a module or a class, where others can find it.
            self.passed |= stored

    def _attribute(self, owner: Sources, name: str) -> Sources:
        self.used.add(name)
        if name == "__dict__":
            self._list(owner)
        return frozenset({f".{name}", *(_Receiver(s) for s in owner if type(s) is not _Receiver)})

    def _list(self, owner: Sources) -> None:
        self.listed |= owner
        self.passed |= owner

    def _call(self, callee: Sources, *arguments: Sources) -> None:
        names = [source for source in callee if type(source) is str]
        name = names[0] if len(names) == 1 else ""
        receiver = frozenset(each.source for each in callee if type(each) is _Receiver)
        given, result = _NONE.union(*arguments), frozenset({UNKNOWN})
        if arguments and name.lstrip(".") in QUERY_FUNCTIONS:
            self.calls.append(Call(name.lstrip("."), receiver, arguments))
        for alias in self.origins(callee) - callee if arguments else ():  # `ask = frame.query`
            if type(alias) is str and alias[0] == "." and alias[1:] in QUERY_FUNCTIONS:
                self.calls.append(Call(alias[1:], result, arguments))
        if name.endswith("partial") and arguments:  # It may be given any text, now or later.
            bound = {each.lstrip(".") for each in arguments[0] if type(each) is str}
            self.calls += [
                Call(each, result, (result,)) for each in sorted(bound & QUERY_FUNCTIONS)
            ]
        if not callee.isdisjoint(self.comprehensions):
            self.stored[".0"] |= given
            result = callee
        elif name in _REPACKING:
            is_lookup = name == ".get" and GLOBALS in receiver
            result = given | ({ANYTHING} if is_lookup else receiver)
        elif name in ("getattr", "eval"):
            match [*arguments[1]] if len(arguments) > 1 else []:
                case [Text(literal)]:
                    result = self._attribute(arguments[0], literal)
                case _:
                    result = frozenset({ANYTHING})
        elif name in ("map", "filter") and arguments:
            self.passed.update(*arguments[1:])
            self._call(*arguments)  # The function is only called, with the rest.
            self.stack.pop()
        elif name in ("type", "globals"):
            result = frozenset({".__class__" if name == "type" else GLOBALS})
        elif name == "vars":
            self._list(given)
        elif name in _NUMERIC:
            result = _NONE
        elif name not in _CONSUMING:
            self.passed |= given
            for variable in receiver if name in (".append", ".extend", ".update", ".add") else ():
                self.stored[variable] |= given
        self.stack.append(result)
