"""The digest of a code object: what it does, and nothing of how its source was laid out.

The compiler lets layout show in many ways: no-ops that mark lines, jumps threaded and instructions
fused only within a line, exits copied so that each has a line number. So the digest is that of the
flow graph, with constants and names in place of their indices.
"""

import dis
import inspect
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from .tokens import Token, digest, in_order

UNKNOWN_PYTHON = (
    None
    if sys.implementation.name == "cpython" and sys.version_info < (3, 15)
    else f"this release of underlay-diskcache reads the bytecode of CPython 3.11 to 3.14, and this "
    f"is {sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}. Upgrade it"
)
"""Why no code can be keyed here, if none can: a new instruction could read what we do not see."""

# `PUSH_NULL` and `LOAD_METHOD` only choose a calling convention, which for `name.method()` depends
# on whether the module imports `name` anywhere.
_NO_EFFECT = frozenset({"NOP", "RESUME", "EXTENDED_ARG", "PRECALL", "PUSH_NULL", "NOT_TAKEN"})
_SYNONYMS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP",
}
# Fused, these can straddle the edge of a `try`. Which side they are on is of no consequence.
_CANNOT_RAISE = {"STORE_FAST", "LOAD_FAST"} if "LOAD_FAST_CHECK" in dis.opmap else {"STORE_FAST"}
_EXITS = frozenset({"RETURN_VALUE", "RAISE_VARARGS", "RERAISE"})
_OPPOSITES = {"POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE", "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE"}
_TEST = re.compile("(POP_)?JUMP_IF_(TRUE|FALSE)(_OR_POP)?")
_NAMED = frozenset(dis.hasname + dis.haslocal + dis.hasfree)
JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ITERABLE_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


class Step(NamedTuple):
    """An instruction, in the spelling that all supported Pythons share."""

    offset: int
    op: str
    arg: Any = None
    target: int | None = None


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and all the code in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def assigned_attributes(code: CodeType) -> Iterator[str]:
    """Yield the attributes that `code` assigns. `dis` is too slow for a class as big as pandas'."""
    raw, store, extend = code.co_code, dis.opmap["STORE_ATTR"], dis.opmap["EXTENDED_ARG"]
    operations, index = raw[::2], -1
    while (index := operations.find(store, index + 1)) >= 0:
        high = raw[2 * index - 1] if operations[index - 1] == extend else 0
        yield code.co_names[high << 8 | raw[2 * index + 1]]


def steps(code: CodeType) -> list[Step]:
    """List the instructions that have an effect."""
    if UNKNOWN_PYTHON:
        raise TypeError(f"cannot key the code of `{code.co_qualname}`: {UNKNOWN_PYTHON}")
    found: list[Step] = []
    is_class_body = not code.co_flags & inspect.CO_OPTIMIZED
    for step in _spelled_out(code):
        describes_class = is_class_body and step.arg in ("__doc__", "__firstlineno__")
        if describes_class and step.op == "STORE_NAME" and found[-1].op == "LOAD_CONST":
            found.pop()
        else:
            found.append(step)
    return found


def _spelled_out(code: CodeType) -> Iterator[Step]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in _NO_EFFECT:
            continue
        offset, arg = instruction.offset, instruction.arg
        op = _SYNONYMS.get(instruction.opname, instruction.opname)
        if instruction.opcode in JUMPS:
            yield Step(offset, re.sub("_FORWARD|_BACKWARD", "", op), target=instruction.argval)
        elif arg is None:
            yield Step(offset, op)
        elif op == "LOAD_SMALL_INT":
            yield Step(offset, "LOAD_CONST", arg)
        elif op == "BINARY_OP" and instruction.argrepr == "[]":
            yield Step(offset, "BINARY_SUBSCR")
        elif op == "RETURN_CONST":
            yield Step(offset, "LOAD_CONST", code.co_consts[arg])
            yield Step(offset, "RETURN_VALUE")
        elif instruction.opcode in dis.hasconst:  # `dis` gives no value for `KW_NAMES`.
            yield Step(offset, op, code.co_consts[arg])
        elif op == "LOAD_SUPER_ATTR":
            yield Step(offset, op, (instruction.argval, arg & 2))
        elif instruction.opcode not in _NAMED:
            yield Step(offset, op, arg)
        elif isinstance(instruction.argval, tuple):  # Two in one, such as `STORE_FAST_LOAD_FAST`.
            for half, name in zip(re.findall("[A-Z]+_FAST", op), instruction.argval, strict=True):
                yield Step(offset, half, name)
        else:
            yield Step(offset, op, instruction.argval)


def code_digest(code: CodeType) -> bytes:
    """Digest the signature and the behaviour of `code`, nested code included."""
    flags = code.co_flags & _FLAGS
    starred = bool(flags & inspect.CO_VARARGS) + bool(flags & inspect.CO_VARKEYWORDS)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
    signature = (code.co_name, flags, code.co_posonlyargcount, code.co_argcount, parameters)
    return digest((signature, code.co_freevars, _Flow(code).listing()))


def _constant(value: Any) -> Token:
    if isinstance(value, CodeType):
        return ["code", code_digest(value)]
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if isinstance(value, frozenset):
        return ["set", in_order(map(_constant, value))]
    if isinstance(value, slice):
        return ["slice", value.start, value.stop, value.step]
    return value


_Node = tuple[bytes, tuple[int, ...]]


class _Flow:
    """A code object's instructions as a graph, in which a plain jump is only an edge."""

    def __init__(self, code: CodeType) -> None:
        self.steps = steps(code)
        self.offsets = [step.offset for step in self.steps]
        self.handlers = {
            index: entry
            for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
            for index in range(self.at(entry.start), self.at(entry.end))
        }

    def at(self, offset: int | None) -> int:
        """Return the index of the first step at or after an offset."""
        return bisect_left(self.offsets, offset or 0)

    def landing(self, index: int) -> int:
        """Follow plain jumps, as far as one that closes an empty loop."""
        passed = set()
        while index < len(self.steps) and self.steps[index].op == "JUMP" and index not in passed:
            passed.add(index)
            index = self.at(self.steps[index].target)
        return index

    def branch(self, index: int) -> tuple[str, int]:
        """Return a conditional jump and where it ends up: `a and b or c` skips the second test."""
        op, target = self.steps[index].op, self.landing(self.at(self.steps[index].target))
        while op.endswith("_OR_POP") and (test := _TEST.fullmatch(self.steps[target].op)):
            if test[2] in op:
                op, target = test[0], self.landing(self.at(self.steps[target].target))
            else:
                op, target = "POP_" + op.removesuffix("_OR_POP"), self.landing(target + 1)
        return op, target

    def node(self, index: int) -> _Node:
        _, op, arg, target = self.steps[index]
        edges = [] if op in _EXITS else [self.landing(index + 1)]
        if op == "JUMP":
            edges = [self.landing(index)]
        elif target is not None:
            op, target = self.branch(index)
            edges.insert(0 if op in _OPPOSITES else 1, target)
            op = _OPPOSITES.get(op, op)
        handling = None
        if op not in _CANNOT_RAISE and (handler := self.handlers.get(index)):
            edges.append(self.landing(self.at(handler.target)))
            handling = (handler.depth, handler.lasti)
        return digest((op, _constant(arg), handling)), tuple(edges)

    def listing(self) -> list[_Node]:
        """Number the nodes in the order that they are reached, with equal tails merged."""
        nodes = [*map(self.node, range(len(self.steps))), (b"", ())]
        same = list(range(len(nodes)))  # For each node, the last one that equals it.
        last: dict[_Node, int] = {}
        for index in reversed(range(len(self.steps))):
            label, edges = nodes[index]
            same[index] = last.setdefault((label, tuple(same[edge] for edge in edges)), index)
        order = [same[self.landing(0)]]
        numbers = {order[0]: 0}
        listing = []
        for index in order:  # It grows.
            label, edges = nodes[index]
            for edge in (same[edge] for edge in edges):
                if edge not in numbers:
                    numbers[edge] = len(order)
                    order.append(edge)
            listing.append((label, tuple(numbers[same[edge]] for edge in edges)))
        return listing
