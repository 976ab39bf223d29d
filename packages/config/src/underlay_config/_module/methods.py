"""The methods of a config module.

None calls another through `self`, where a function of the user's by that name would hide it.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, overload

from .._state import frames
from .._state.cell import Source
from .._state.patch import ConfigPatch, patch_of
from .._state.scope import Scope, assign_all
from .._values.data import thaw
from .._values.messages import located, warn
from .._values.printing import canonical, source_code
from .attributes import Options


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


_ABSENT: Any = object()


class ConfigModule(Options):
    """A module after `install_config_module`. Its attributes are options and sections.

    Assignment is process-wide, and `patch` is local to a thread or task. Every way in checks all
    of its changes first, so that an error leaves everything as it was.
    """

    __slots__ = ()

    @overload
    def patch(self, name: str, value: object, /) -> ConfigPatch: ...
    @overload
    def patch(self, values: Mapping[str, object] = ..., /, **more: object) -> ConfigPatch: ...
    def patch(self, first: Any = _ABSENT, value: Any = _ABSENT, /, **values: Any) -> ConfigPatch:
        """Override options in this thread or task, as a context manager or a decorator.

        Write `patch("a", 1)`, `patch(a=1, b=2)` or `patch({"section.a": 1})`. An unknown name is a
        `KeyError`, a wrong type a `TypeError` and a bad value a `ValueError`, raised at once.
        """
        if first is not _ABSENT:
            values = _patch_arguments(first, value, values)
        patch = ConfigPatch()
        changes = patch._changes = {}
        cells = self.__scope__.quiet
        for name, value in values.items():
            cell = cells.get(name)
            if cell is None or cell in changes:  # A mistake, a warning, a section or an alias.
                return patch_of(self.__scope__.check(values))
            if type(value) not in cell.unchecked:
                value = cell.rules.check(value)
                cell.allow_patches()
            changes[cell] = value
        return patch

    def _make_closure_patcher(self, /, **changes: object) -> Callable[[], Callable[[], None]]:
        """The cheapest override: returns `change()`, which applies it and returns `revert()`."""
        patch = ConfigModule.patch(self, changes)
        enter, revert = patch.__enter__, patch.__exit__

        def change() -> Callable[[], None]:
            enter()
            return revert

        return change

    def get_hash(self) -> bytes:
        """A digest of the hashed options as this context sees them, the same in every process."""
        return self.__scope__.fingerprint.get().digest

    def explain(self, name: str) -> OptionInfo:
        """An option's value, and where it came from."""
        return _explain(self.__scope__, name)

    def describe(self) -> list[OptionInfo]:
        """`explain` for every option, in the order declared. Aliases are left out."""
        return [_explain(self.__scope__, name) for name in self.__scope__.cells]

    def reset(self) -> None:
        """Drop assigned and loaded values. Those from the environment and from patches stay."""
        for cell in self.__scope__.cells.values():
            cell.share(cell.initial)
        frames.restore(set(self.__scope__.cells.values()))

    def load_file(self, path: str | os.PathLike[str], *, table: str | None = None) -> None:
        """Assign the options in a `.toml` or `.json` file, or in its `table` (`"tool.mylib"`).

        Sections are tables or dotted keys. Errors name the file and the key, and change nothing.
        """
        from .._sources.files import read_table

        where = os.fsdecode(path)
        with located(where):
            changes = self.__scope__.check(read_table(where, table), from_file=True)
        assign_all(changes, "file", where)

    def save_config(self) -> bytes:
        """Every option but those listed in `_save_config_ignore`, for `load_config`."""
        from .._sources.saved import encode

        return encode(_savable(self.__scope__))

    def load_config(self, saved: bytes | Mapping[str, object]) -> None:
        """Assign the options from `save_config`, or from a dict. Loading runs no code."""
        from .._sources.saved import decode

        scope = self.__scope__
        values = saved if isinstance(saved, Mapping) else decode(saved, scope)
        # A saved config lists deprecated options that nobody set, which earns no warning.
        idle = {
            name
            for name in (scope.cells.keys() - scope.quiet) & values.keys()
            if canonical(thaw(values[name])) == canonical(scope.cells[name].read())
        }
        assign_all(scope.check({n: v for n, v in values.items() if n not in idle}), "assignment")

    def save_config_portable(self) -> dict[str, Any]:
        """A sorted dict, less `_private` names and prefixes in `_cache_config_ignore_prefix`."""
        prefixes = _listed(self.__scope__, "_cache_config_ignore_prefix")
        values = sorted(self.__scope__.copies().items())
        return {n: v for n, v in values if "._" not in f".{n}" and not n.startswith(prefixes)}

    def codegen_config(self) -> str:
        """A line `module.name = value` for each changed option; it needs only that import.

        Warns about changed options that are left out: those in `_save_config_ignore`, and members
        of an enum that was defined inside a function.
        """
        scope = self.__scope__
        saved, lines, left_out = _savable(scope), [], []
        for name in scope.cells:
            if _explain(scope, name).changed:
                if name in saved and (expression := source_code(saved[name], scope.module)):
                    lines.append(f"{scope.module}.{name} = {expression}")
                else:
                    left_out.append(name)
        if left_out:
            warn(f"these changed options of {scope.module} are left out: {', '.join(left_out)}")
        return "\n".join(lines)

    def shallow_copy_dict(self) -> dict[str, Any]:
        """Every option by its dotted name. Containers are the read-only ones that options hold."""
        return self.__scope__.values()

    def get_config_copy(self) -> dict[str, Any]:
        """Every option by its dotted name, as a deep copy that can be edited."""
        return self.__scope__.copies()

    def to_dict(self) -> dict[str, Any]:
        """`get_config_copy()`, with a `FutureWarning`."""
        warn("to_dict() gives a copy; call get_config_copy() instead", FutureWarning)
        return self.__scope__.copies()


def _patch_arguments(first: Any, value: object, more: dict[str, Any]) -> Any:
    if isinstance(first, str) and value is not _ABSENT and not more:
        return {first: value}
    if isinstance(first, (dict, Mapping)) and value is _ABSENT:
        return dict(**first, **more) if more else first
    raise TypeError('write patch("name", value), patch(name=value) or patch({"name": value})')


def _explain(scope: Scope, name: str) -> OptionInfo:
    binding = scope.find(name)
    cell, declared = binding.cell, binding.declared
    (value, source, where), default = cell.setting(), cell.rules.default
    return OptionInfo(
        *(name, thaw(value), thaw(default), source, where, declared.env, declared.doc),
        hashed=cell.hashed,
        changed=canonical(value) != canonical(default),
    )


def _savable(scope: Scope) -> dict[str, Any]:
    """Without the options, or whole sections, that `_save_config_ignore` lists."""
    ignored = tuple(f"{name}." for name in _listed(scope, "_save_config_ignore"))
    return {n: value for n, value in scope.values().items() if not f"{n}.".startswith(ignored)}


def _listed(scope: Scope, name: str) -> tuple[str, ...]:
    listed = (name in scope.bindings and scope.bindings[name].cell.read()) or ()
    return (listed,) if isinstance(listed, str) else tuple(listed)
