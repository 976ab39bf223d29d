"""What a module's code says that its namespace does not: comments, and which names are imports."""

import re
import sys
from types import CodeType, FrameType, ModuleType
from typing import Any

_MARKER = "@compile_ignored"


def _source_of(module: ModuleType) -> str:
    import linecache

    path = vars(module).get("__file__")
    if not path or path.endswith((".pyc", ".so", ".pyd")):
        return ""
    linecache.checkcache(path)
    return "".join(linecache.getlines(path, vars(module)))


def bound_names(module: ModuleType) -> tuple[set[str], set[str], set[str]]:
    """Three sets of names, from the bytecode, which every module has.

    They are those that the code binds anywhere, even under `if TYPE_CHECKING`; those that only
    `from ... import` binds; and those that may be bound after installing.
    """
    import dis

    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_globals is vars(module) and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    code: CodeType = frame.f_code if frame else compile(_source_of(module), "", "exec")
    here = frame.f_lineno if frame else sys.maxsize  # Read once, as it scans the code each time.
    imported: set[str] = set()
    assigned: set[str] = set()
    rebound: set[str] = set()
    later: set[str] = set()
    installs_again = False
    before: Any = None
    last: Any = None
    for step in dis.get_instructions(code):
        # By line and not by offset: from Python 3.12, `except` blocks are compiled to the end.
        is_later = ((step.positions and step.positions.lineno) or 0) > here
        installs_again |= is_later and step.argval == "install_config_module"
        if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            (imported if last.opname == "IMPORT_FROM" else assigned).add(step.argval)
            if step.opname == "STORE_GLOBAL":  # A name that some function declares `global`.
                rebound.add(step.argval)
            elif is_later:
                later.add(step.argval)
        elif step.opname == "IMPORT_NAME" and last.argval == ("*",):
            imported |= _exports("." * before.argval + step.argval, module.__package__)
        if step.opname != "EXTENDED_ARG":
            before, last = last, step
    return imported | assigned, imported - assigned, rebound if installs_again else rebound | later


def _exports(name: str, package: str | None) -> set[str]:
    """What `from name import *` brought, if that statement ran."""
    from importlib.util import resolve_name

    origin = sys.modules.get(resolve_name(name, package)) if package or name[0] != "." else None
    public = [key for key in getattr(origin, "__dict__", ()) if not key.startswith("_")]
    return set(getattr(origin, "__all__", public))


def marked_names(module: ModuleType) -> set[str]:
    """The dotted names that a `# @compile_ignored` comment marks."""
    source = _source_of(module)
    if _MARKER not in source:
        return set()
    import ast
    import io
    import tokenize

    alone: set[int] = set()
    marked: set[int] = set()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        # Prose that mentions the marker must not drop an option from the hash.
        if token.type == tokenize.COMMENT and re.search(rf"[#\[]\s*{_MARKER}\b", token.string):
            marked.add(token.start[0])
            if token.line.lstrip().startswith("#"):
                alone.add(token.start[0])

    def is_marked(node: Any) -> bool:
        lines = range(node.lineno, node.end_lineno + 1)
        return node.lineno - 1 in alone or not marked.isdisjoint(lines)

    names: set[str] = set()

    def visit(parent: ast.AST, prefix: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.ClassDef):
                visit(node, f"{prefix}{node.name}.")
            elif isinstance(node, (ast.Assign, ast.AnnAssign)):
                if is_marked(node):
                    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                    parts = (
                        part for target in targets for part in getattr(target, "elts", [target])
                    )
                    names.update(prefix + ast.unparse(part) for part in parts)
            elif not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.expr)):
                visit(node, prefix)

    visit(ast.parse(source), "")
    return names
