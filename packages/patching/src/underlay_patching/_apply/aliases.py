"""Finding the copies that `from module import name` has made of a module's attribute."""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .dependencies import namespace

Place = tuple[ModuleType, str]


def holders(*values: object) -> list[Place]:
    """Every attribute of a loaded module that is one of `values`."""
    wanted = set(map(id, values))
    found = []
    for module in {id(module): module for module in list(sys.modules.values())}.values():
        if not wanted.isdisjoint(map(id, list(namespace(module).values()))):
            found += [
                (module, k) for k, held in namespace(module).copy().items() if id(held) in wanted
            ]
    return found


def is_copy(place: Place, of: Place, original: object, homes: list[Place] | None = None) -> bool:
    """Whether an attribute that holds the same object as `of` was imported from it.

    Holding it is not enough. `saved = module.name` is kept on purpose, and a module that took
    `sqrt` from `math` has no say over `math.sqrt`. With `homes`, the object is a replacement,
    which may as well have been imported from one of those.
    """
    late = homes is not None
    target, name = of
    home = getattr(original, "__module__", None) or ""
    # A package speaks for what its own submodules define.
    is_home = f"{home}.".startswith(f"{target.__name__}.")
    pending, seen = [place], set(homes or ())
    for module, attribute in pending:
        if (module, attribute) in seen:
            continue
        seen.add((module, attribute))
        same_name = attribute == name
        if same_name and (module is target or (is_home and not late)):
            return True
        space = namespace(module)
        tree = _parsed(space)
        if tree is None:  # a notebook, or a module that was made by hand
            is_saved = late or space.get("__name__") == "__main__"
            if space.get("__name__") != home and (same_name or not is_saved):
                return True
            continue
        origins = list(_origins(tree, space.get("__package__") or "", attribute))
        if same_name and is_home and not origins:  # stored by a lazy module
            return True
        pending += origins
    return False


def _parsed(space: dict[str, Any]) -> ast.AST | None:
    try:
        lines = linecache.getlines(space.get("__file__") or "", space)
        return ast.parse("".join(lines)) if lines else None
    except (SyntaxError, ValueError):  # an extension module
        return None


def _origins(tree: ast.AST, package: str, attribute: str) -> Iterator[Place]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.ImportFrom):
            continue
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = sys.modules.get(f"{base}.{node.module or ''}".strip("."))
        for alias in node.names:
            name = attribute if alias.name == "*" else alias.name
            if module is None or (alias.asname or name) != attribute:
                continue
            if name in namespace(module) or alias.name != "*":
                yield module, name
