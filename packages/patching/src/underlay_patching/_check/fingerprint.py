"""A digest of a function's source that users can pin.

The digest is a stored format: the same source must give the same value in every release of this
package and of Python. So it is not `ast.dump`, whose text changes, nor bytecode.
"""

import ast
import functools
import inspect
import linecache
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from .._libraries import torch

# Spelling, not meaning: a string's `u` prefix, and brackets round an annotated name.
_IGNORED_FIELDS = {"ctx", "kind", "simple", "type_comment"}


def fingerprint(fn: Callable[..., Any] | property) -> str:
    """Sixteen hex digits that change when the source of a function or class does.

    They cover its decorators, parameters and body, and not what it calls. They ignore its own
    name, comments, docstrings, layout and the version of Python, and stay the same in later
    releases of this package, so they can be written into code as `patch(..., pin=...)`.

    Raises:
        ValueError: There is no Python source for it.

    >>> def area(w, h): return w * h
    >>> def size(w, h):
    ...     "Tidied up."
    ...     return (w*h)  # the same
    >>> fingerprint(area) == fingerprint(size)
    True
    """
    import hashlib

    source = _written(fn)
    parts = (source.fget, source.fset, source.fdel) if isinstance(source, property) else (source,)
    tokens = (token for part in parts if part for token in _tokens(_definition(_written(part))))
    return hashlib.sha256(" ".join(tokens).encode("ascii")).hexdigest()[:16]


def _written(fn: Any) -> Any:
    """The function or class that someone wrote, under whatever holds it."""
    while not isinstance(fn, type):
        fn = inspect.unwrap(fn)
        if isinstance(fn, MethodType):
            fn = fn.__func__
        elif isinstance(
            fn, (functools.partial, functools.partialmethod, functools.cached_property)
        ):
            fn = fn.func
        elif torch.is_module(fn):
            fn = torch.uncompiled(fn).forward
        elif callable(fn) and isinstance(type(fn).__call__, FunctionType):
            fn = type(fn).__call__
        else:
            break
    return fn


def _definition(fn: Any) -> ast.AST:
    # The whole file is parsed: dedenting one definition would change its multi-line strings.
    try:
        if isinstance(fn, type):
            lines, index = inspect.findsource(fn)
            name, line = fn.__name__, index + 1
        else:
            linecache.checkcache(fn.__code__.co_filename)
            lines = linecache.getlines(fn.__code__.co_filename, fn.__globals__)
            name, line = fn.__code__.co_name, fn.__code__.co_firstlineno
        found = _definitions("".join(lines))[name, line]
    except (AttributeError, KeyError, OSError, SyntaxError, TypeError):
        raise ValueError(
            f"cannot fingerprint {fn!r}: it has no Python source, or its file has changed since "
            "it was imported"
        ) from None
    return found[0] if len(found) == 1 else _lambda_of(fn.__code__, found)


@functools.lru_cache(maxsize=2)
def _definitions(source: str) -> dict[tuple[str, int], list[Any]]:
    found: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found[node.name, line] = [node]
    return found


def _lambda_of(code: CodeType, candidates: list[ast.Lambda]) -> ast.AST:
    """Of the lambdas on one line, the innermost that spans the code's instructions."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def within(node: Any) -> list[bool]:
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return [start <= first and last <= end for first, last in spans]

    # The instructions of a lambda that only returns another all lie within that other.
    is_innermost = not any(isinstance(const, CodeType) for const in code.co_consts)
    for node in reversed(candidates):
        if spans and all(within(node)) and (is_innermost or any(within(node.body))):
            return node
    raise ValueError("cannot fingerprint a lambda that shares its line with another; use def")


def _tokens(root: ast.AST) -> Iterator[str]:
    """The tree, flat. Empty fields are left out, so a field that Python adds changes nothing."""
    pending: list[Any] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.Constant):
            # `hex`, as `repr` refuses huge ints; `ascii`, as it follows no table of Unicode.
            yield "=" + (hex(item.value) if type(item.value) is int else ascii(item.value))
        elif isinstance(item, ast.AST):
            fields = {name: _meaning(item, value) for name, value in ast.iter_fields(item)}
            for name in _IGNORED_FIELDS | ({"name"} if item is root else set()):
                fields.pop(name, None)
            kept = sorted(name for name, value in fields.items() if value)
            yield f"{type(item).__name__}({','.join(kept)})"
            pending += [fields[name] for name in reversed(kept)]
        elif isinstance(item, list):
            yield f"[{len(item)}]"
            pending += reversed(item)
        else:
            yield ascii(item)


def _meaning(node: ast.AST, value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if not isinstance(node, ast.JoinedStr):
        return [item for item in value if not _does_nothing(item)]
    # Releases of Python cut the literal text of an f-string into different pieces.
    pieces: list[Any] = []
    for piece in value:
        if isinstance(piece, ast.Constant) and pieces and isinstance(pieces[-1], ast.Constant):
            pieces[-1] = ast.Constant(f"{pieces[-1].value!s}{piece.value!s}")
        elif not isinstance(piece, ast.Constant) or piece.value:
            pieces.append(piece)
    return pieces


def _does_nothing(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)
