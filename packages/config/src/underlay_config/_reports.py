"""A module's options written out: explained, as a dict, or as code."""

from typing import Any, NamedTuple

from ._literals import canonical, source_code
from ._messages import warn
from ._rules import Source
from ._scope import Scope
from ._values import thaw


class OptionInfo(NamedTuple):
    """One option as this context sees it, from `explain` or `describe`."""

    name: str
    value: Any
    default: Any
    source: Source
    """`"default"`, `"env"`, `"file"`, `"assignment"` or `"patch"`."""
    where: str | None
    """The variable or file that gave the value."""
    variable: str | None
    """The environment variable that sets the option, whether or not it did."""
    help: str
    hashed: bool
    changed: bool
    """Whether the value differs from the default."""


def explain(scope: Scope, name: str) -> OptionInfo:
    binding = scope.find(name)
    cell, declared = binding.cell, binding.declared
    (value, source, where), default = cell.setting(), cell.rules.default
    return OptionInfo(
        *(name, thaw(value), thaw(default), source, where, declared.env, declared.doc),
        hashed=cell.hashed,
        changed=canonical(value) != canonical(default),
    )


def values(scope: Scope) -> dict[str, Any]:
    return {name: cell.read() for name, cell in scope.cells.items()}


def copies(scope: Scope) -> dict[str, Any]:
    return {name: thaw(value) for name, value in values(scope).items()}


def savable(scope: Scope) -> dict[str, Any]:
    """Without the options, or whole sections, that `_save_config_ignore` lists."""
    ignored = tuple(f"{name}." for name in _listed(scope, "_save_config_ignore"))
    return {n: value for n, value in values(scope).items() if not f"{n}.".startswith(ignored)}


def portable(scope: Scope) -> dict[str, Any]:
    prefixes = _listed(scope, "_cache_config_ignore_prefix")
    return {
        name: value
        for name, value in sorted(copies(scope).items())
        if "._" not in f".{name}" and not name.startswith(prefixes)
    }


def code(scope: Scope) -> str:
    saved, lines, left_out = savable(scope), [], []
    for name in scope.cells:
        if explain(scope, name).changed:
            if name in saved and (expression := source_code(saved[name], scope.module)):
                lines.append(f"{scope.module}.{name} = {expression}")
            else:
                left_out.append(name)
    if left_out:
        warn(f"these changed options of {scope.module} are left out: {', '.join(left_out)}")
    return "\n".join(lines)


def _listed(scope: Scope, name: str) -> tuple[str, ...]:
    listed = (name in scope.bindings and scope.bindings[name].cell.read()) or ()
    return (listed,) if isinstance(listed, str) else tuple(listed)
