"""Telling the copies that `from module import name` has made from other variables."""

import ast
import functools
import linecache
import sys
from collections.abc import Iterator, Set
from typing import Any

from .._libraries.cpython import namespace

Variable = tuple[Any, str]  # a module, and one of its variables


def is_copy(copy: Variable, of: Variable, original: object, earlier: Set[object] | None) -> bool:
    """Whether an attribute that holds the same object as `of` was imported from it.

    Holding it is not enough. `saved = module.name` is kept on purpose, and patching a module
    that took `sqrt` from `math` must leave `math.sqrt`. For a replacement, `earlier` gives
    the places that held it before it was applied, from which it may also have been imported.
    """
    late = earlier is not None
    target, name = of
    home = getattr(original, "__module__", None) or ""
    # A package counts as the home of what its own submodules define.
    is_home = f"{home}.".startswith(f"{target.__name__}.")
    pending, seen = [copy], set()
    for module, attribute in pending:
        space = namespace(module)
        if (key := (id(space), attribute)) in seen or key in (earlier or ()):
            continue
        seen.add(key)
        same_name = attribute == name
        if same_name and (module is target or (is_home and not late)):
            return True
        imports = _imports("".join(linecache.getlines(space.get("__file__") or "", space)))
        if imports is None:  # a notebook, or a module that was made by hand
            is_saved = late or space.get("__name__") == "__main__"
            if space.get("__name__") != home and (same_name or not is_saved):
                return True
            continue
        origins = list(_origins(imports, space.get("__package__") or "", attribute))
        if same_name and is_home and not origins:  # stored by a lazy module
            return True
        pending += origins
    return False


@functools.lru_cache(maxsize=16)
def _imports(source: str) -> dict[str, list[tuple[ast.ImportFrom, str]]] | None:
    """For each name that a module binds with `from`, the statements and the names imported."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # an extension module
        return None
    found: dict[str, list[tuple[ast.ImportFrom, str]]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                found.setdefault(alias.asname or alias.name, []).append((node, alias.name))
    return found if source else None


def _origins(imports: dict[str, list[Any]], package: str, attribute: str) -> Iterator[Variable]:
    for node, name in (*imports.get(attribute, ()), *imports.get("*", ())):
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = sys.modules.get(f"{base}.{node.module or ''}".strip("."))
        if module is not None and (name != "*" or attribute in namespace(module)):
            yield module, attribute if name == "*" else name
