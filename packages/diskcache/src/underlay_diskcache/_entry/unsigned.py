"""Reading a pickle that anyone may have written.

An `Unpickler` that finds no class is not enough. A few bytes still make it allocate gigabytes for
its memo, overflow the C stack in hashing a deep tuple, or call `__setstate__` on an array. So this
reads the opcodes of plain data itself, and knows no others.
"""

import pickle
import struct
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from ._builders import PLAIN, build

_MAX_DEPTH = 500  # of tuples and frozensets, which C hashes and compares by recursion
_WORK_PER_BYTE = 100
_BUILD = object()

_U8, _U32, _U64 = struct.Struct("<B"), struct.Struct("<I"), struct.Struct("<Q")
_NUMBERS = {
    pickle.BININT1[0]: _U8,
    pickle.BININT2[0]: struct.Struct("<H"),
    pickle.BININT[0]: struct.Struct("<i"),
    pickle.BINFLOAT[0]: struct.Struct(">d"),
}
_SIZED: dict[int, tuple[struct.Struct, type]] = {
    pickle.SHORT_BINUNICODE[0]: (_U8, str),
    pickle.BINUNICODE[0]: (_U32, str),
    pickle.BINUNICODE8[0]: (_U64, str),
    pickle.SHORT_BINBYTES[0]: (_U8, bytes),
    pickle.BINBYTES[0]: (_U32, bytes),
    pickle.BINBYTES8[0]: (_U64, bytes),
    pickle.BYTEARRAY8[0]: (_U64, bytearray),
    pickle.LONG1[0]: (_U8, int),
    pickle.LONG4[0]: (_U32, int),
}
_REFERENCES = {pickle.BINGET[0]: _U8, pickle.LONG_BINGET[0]: _U32}
_SKIPPED = {pickle.PROTO[0]: 1, pickle.FRAME[0]: 8}
_CONSTANTS = {pickle.NONE: None, pickle.NEWTRUE: True, pickle.NEWFALSE: False}
_EMPTY = {pickle.EMPTY_LIST: list, pickle.EMPTY_DICT: dict, pickle.EMPTY_SET: set}
_SHORT_TUPLES = {pickle.EMPTY_TUPLE: 0, pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
_MEMOIZE, _STOP = pickle.MEMOIZE[0], pickle.STOP[0]


def load_unsigned(data: bytes, arrays: list[Any]) -> Any:
    """The plain value in `data`. Anything else raises, in time and memory bounded by its length."""
    machine = _Machine(arrays, work=1_000_000 + _WORK_PER_BYTE * len(data))
    stack, memo = machine.stack, list[Any]()
    position = 0
    while True:
        opcode = data[position]
        position += 1
        if opcode == _MEMOIZE:
            memo.append(stack[-1])
        elif number := _NUMBERS.get(opcode):
            stack.append(number.unpack_from(data, position)[0])
            position += number.size
        elif opcode in _SIZED:
            length, kind = _SIZED[opcode]
            start = position + length.size
            position = start + length.unpack_from(data, position)[0]
            raw = data[start:position]  # if this is cut short, reading the next opcode fails
            if kind is str:
                stack.append(raw.decode("utf-8", "surrogatepass"))
            else:
                stack.append(
                    int.from_bytes(raw, "little", signed=True) if kind is int else kind(raw)
                )
        elif reference := _REFERENCES.get(opcode):
            stack.append(memo[reference.unpack_from(data, position)[0]])
            position += reference.size
        elif opcode in _SKIPPED:
            position += _SKIPPED[opcode]
        elif opcode == _STOP:
            return stack.pop()
        else:
            machine.run(data[position - 1 : position])


class _Machine:
    """The opcodes that have no operand."""

    def __init__(self, arrays: list[Any], work: int) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._arrays = iter(arrays)
        self._work = work
        # For each tuple and frozenset: its depth, the work of hashing it, and itself to pin its id.
        self._nests: dict[int, tuple[int, int, object]] = {}

    def run(self, opcode: bytes) -> None:
        stack = self.stack
        if opcode == pickle.MARK:
            self._marks.append(len(stack))
        elif opcode in _EMPTY:
            stack.append(_EMPTY[opcode]())
        elif opcode in _CONSTANTS:
            stack.append(_CONSTANTS[opcode])
        elif opcode in (pickle.APPEND, pickle.APPENDS):
            items = self._take(1 if opcode == pickle.APPEND else None)
            self._top(list).extend(items)
        elif opcode in (pickle.SETITEM, pickle.SETITEMS):
            items = self._take(2 if opcode == pickle.SETITEM else None)
            pairs = zip(self._afford(items[::2]), items[1::2], strict=True)
            self._top(dict, OrderedDict).update(pairs)
        elif opcode == pickle.ADDITEMS:
            items = self._afford(self._take(None))
            self._top(set).update(items)
        elif opcode in _SHORT_TUPLES or opcode == pickle.TUPLE:
            self._push_nest(tuple(self._take(_SHORT_TUPLES.get(opcode))))
        elif opcode == pickle.FROZENSET:
            self._push_nest(frozenset(self._afford(self._take(None))))
        elif opcode in (pickle.POP, pickle.POP_MARK):
            self._take(1 if opcode == pickle.POP else None)
        elif opcode == pickle.NEXT_BUFFER:
            stack.append(next(self._arrays))
        elif opcode == pickle.STACK_GLOBAL:
            if [self._exactly(part, str) for part in self._take(2)] != [build.__module__, "build"]:
                raise ValueError("an unsigned entry may not name a class or function")
            stack.append(_BUILD)
        elif opcode == pickle.REDUCE:
            self._build(*self._take(2))
        else:
            raise ValueError(f"an unsigned entry may not use the opcode {opcode!r}")

    def _build(self, function: object, arguments: object) -> None:
        self._exactly(function, object)
        name, *rest = self._exactly(arguments, tuple)
        for argument, kind in zip(rest, PLAIN[self._exactly(name, str)], strict=True):
            if kind is not None:
                self._afford([self._exactly(argument, kind)])
        built = build(name, *rest)
        if name == "torch.size":
            self._push_nest(built)
        else:
            self.stack.append(built)

    def _take(self, count: int | None) -> list[Any]:
        """Pop `count` items, or with None, those since the last mark."""
        start = self._marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise ValueError("the pickle's stack is empty")
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _top(self, *kinds: type) -> Any:
        return self._exactly(self.stack[-1], *kinds)

    @staticmethod
    def _exactly(value: object, *kinds: type) -> Any:
        if type(value) not in kinds:
            raise ValueError(f"expected {kinds[0].__name__}, not {type(value).__name__}")
        return value

    def _push_nest(self, nest: tuple[Any, ...] | frozenset[Any]) -> None:
        depth, work = self._measure(nest)
        if depth >= _MAX_DEPTH:
            raise ValueError("tuples are nested too deeply")
        self._nests[id(nest)] = depth + 1, work + 1, nest
        self.stack.append(nest)

    def _afford(self, items: list[Any]) -> list[Any]:
        """Pay for hashing `items`: a tuple that holds one tuple twice, 60 deep, would never end."""
        self._work -= self._measure(items)[1]
        if self._work < 0:
            raise ValueError("the pickle asks for too much work")
        return items

    def _measure(self, items: Iterable[Any]) -> tuple[int, int]:
        depth = work = 0
        for item in items:
            if nest := self._nests.get(id(item)):
                depth, work = max(depth, nest[0]), work + nest[1]
            elif type(item) is int:
                work += 1 + item.bit_length() // 64
            else:
                work += 1 + (len(item) // 64 if type(item) in (str, bytes) else 0)
        return depth, work
