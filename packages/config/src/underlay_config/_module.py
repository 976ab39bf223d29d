"""What a config module and its sections become."""

import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple, overload

from . import _registry
from ._literals import canonical, source_code
from ._messages import located, warn
from ._option import Setting, Source
from ._patch import ConfigPatch, patch_of
from ._scope import Scope, assign_all
from ._transport import try_import
from ._values import thaw

_ABSENT: Any = object()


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


class _Options(ModuleType):
    """Attribute access. There is no `__getattr__`, as merely having one slows every read."""

    __slots__ = ()
    __scope__: Scope

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__scope__.bindings and self._is_ordinary(name, value):
            super().__setattr__(name, value)
        else:
            cell = self.__scope__.find(name, AttributeError).use()
            cell.assign(Setting(cell.rules.check(value), "assignment"))

    def __delattr__(self, name: str) -> None:
        if name not in self.__scope__.bindings and self._is_ordinary(name, None):
            super().__delattr__(name)
        else:
            self.__scope__.find(name, AttributeError).cell.delete(sys._getframe(1))

    def _is_ordinary(self, name: str, value: object) -> bool:
        """Whether this is Python's own attribute, a new submodule, or a mock of a function."""
        if name in self.__scope__.sections:
            return False
        old = vars(self).get(name)
        submodule = value is sys.modules.get(f"{self.__name__}.{name}", _ABSENT)
        return name.startswith("__") or submodule or callable(old) or isinstance(old, ModuleType)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *dir(type(self))})

    def __cache_key__(self) -> object:
        return self.__scope__.fingerprint.get().text

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.__scope__.module, self.__scope__.path)


def _receive(module: str, path: str) -> object:
    if module not in _registry.modules:
        try_import(module)
    if module not in _registry.modules:
        raise ImportError(f"this process has no config module {module}; it must be importable here")
    found: object = _registry.modules[module]
    for name in filter(None, path.split(".")):
        found = getattr(found, name)
    return found


class SubConfigProxy(_Options):
    """A section of a config module: what a nested class becomes. Its attributes are options."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<config section {self.__name__}>"


class ConfigModule(_Options):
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
            if cell is None or type(value) is not cell.unchecked or cell in changes:
                patch._changes = self.__scope__.check_patch(values)
                break
            changes[cell] = value
        return patch

    def _make_closure_patcher(self, /, **changes: object) -> Callable[[], Callable[[], None]]:
        """The cheapest override: returns `change()`, which applies it and returns `revert()`."""
        patch = self.patch(changes)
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
        binding = self.__scope__.find(name)
        cell, declared = binding.cell, binding.declared
        (value, source, where), default = cell.setting(), cell.rules.default
        return OptionInfo(
            *(name, thaw(value), thaw(default), source, where, declared.env, declared.doc),
            hashed=cell.hashed,
            changed=canonical(value) != canonical(default),
        )

    def describe(self) -> list[OptionInfo]:
        """`explain` for every option, in the order declared. Aliases are left out."""
        return [self.explain(name) for name in self.__scope__.cells]

    def reset(self) -> None:
        """Drop every process-wide assignment and loaded value. The environment and patches stay."""
        for cell in self.__scope__.cells.values():
            cell.share(cell.initial)

    def load_file(self, path: str | os.PathLike[str], *, table: str | None = None) -> None:
        """Assign the options in a `.toml` or `.json` file, or in its `table` (`"tool.mylib"`).

        Sections are tables or dotted keys. Errors name the file and the key, and change nothing.
        """
        from ._files import read_table

        where = os.fsdecode(path)
        with located(where):
            changes = self.__scope__.check(read_table(where, table), from_file=True)
        assign_all(changes, "file", where)

    def save_config(self) -> bytes:
        """Every option but those listed in `_save_config_ignore`, for `load_config`."""
        from ._saved import encode

        return encode({n: v for n, v in self.shallow_copy_dict().items() if self._is_saved(n)})

    def load_config(self, saved: bytes | Mapping[str, object]) -> None:
        """Assign the options from `save_config`, or from a dict. Loading runs no code."""
        from ._saved import decode

        scope = self.__scope__
        values = saved if isinstance(saved, Mapping) else decode(saved, scope)
        # A saved config lists deprecated options that nobody set, which earns no warning.
        idle = {name for name in scope.cells.keys() - scope.quiet if self._holds(name, values)}
        assign_all(scope.check({n: v for n, v in values.items() if n not in idle}), "assignment")

    def _holds(self, name: str, values: Mapping[str, object]) -> bool:
        now = self.__scope__.cells[name].read()
        return name in values and canonical(values[name]) == canonical(now)

    def save_config_portable(self) -> dict[str, Any]:
        """A sorted dict, less `_private` names and prefixes in `_cache_config_ignore_prefix`."""
        prefixes = self._listed("_cache_config_ignore_prefix")
        return {
            name: value
            for name, value in sorted(self.get_config_copy().items())
            if "._" not in f".{name}" and not name.startswith(prefixes)
        }

    def codegen_config(self) -> str:
        """A line `module.name = value` for each changed option; it needs only that import.

        Warns about changed options that are left out: those in `_save_config_ignore`, and members
        of an enum that was defined inside a function.
        """
        module, lines, left_out = self.__scope__.module, [], []
        for option in self.describe():
            if option.changed:
                code = source_code(option.value, module) if self._is_saved(option.name) else None
                if code is None:
                    left_out.append(option.name)
                else:
                    lines.append(f"{module}.{option.name} = {code}")
        if left_out:
            warn(f"these changed options of {module} are left out: {', '.join(left_out)}")
        return "\n".join(lines)

    def _is_saved(self, name: str) -> bool:
        ignored = self._listed("_save_config_ignore")
        return not f"{name}.".startswith(tuple(f"{entry}." for entry in ignored))

    def _listed(self, name: str) -> tuple[str, ...]:
        listed = getattr(self, name, None) or ()
        return (listed,) if isinstance(listed, str) else tuple(listed)

    def shallow_copy_dict(self) -> dict[str, Any]:
        """Every option by its dotted name. Containers are the read-only ones that options hold."""
        return {name: cell.read() for name, cell in self.__scope__.cells.items()}

    def get_config_copy(self) -> dict[str, Any]:
        """Every option by its dotted name, as a deep copy that can be edited."""
        return {name: thaw(value) for name, value in self.shallow_copy_dict().items()}

    def to_dict(self) -> dict[str, Any]:
        """`get_config_copy()`, with a `FutureWarning`."""
        warn("to_dict() gives a copy; call get_config_copy() instead", FutureWarning)
        return self.get_config_copy()


def _patch_arguments(first: Any, value: object, more: dict[str, Any]) -> Any:
    if isinstance(first, str) and value is not _ABSENT and not more:
        return {first: value}
    if isinstance(first, (dict, Mapping)) and value is _ABSENT:
        return dict(**first, **more) if more else first
    raise TypeError('write patch("name", value), patch(name=value) or patch({"name": value})')


def patch_object(obj: object, name: str, value: object) -> Any:
    """A patch of one option of a config module or section; `mock.patch.object` for anything else.

    >>> import math
    >>> with patch_object(math, "pi", 3):
    ...     math.pi
    3
    """
    if isinstance(obj, _Options):
        return patch_of(obj.__scope__.check_patch({name: value}))
    from unittest import mock

    return mock.patch.object(obj, name, value)
