"""The methods of a config module."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from .._state import frames
from .._state.cell import Setting, Source
from .._state.scope import Scope, assign_all
from .._state.snapshot import ConfigSnapshot, snapshot
from .._values.data import copy_value, holds_function, is_editable
from .._values.messages import warn
from .._values.option import Rules
from .._values.printing import canonical, source_code
from .attributes import Options, receive_module
from .sweep import SweepRun, sweep


class OptionInfo(NamedTuple):
    """One option as this context sees it, from `explain` or `describe`."""

    name: str
    value: Any
    default: Any
    source: Source
    """`"default"`, `"env"`, `"file"`, `"command line"`, `"assignment"` or `"patch"`."""
    where: str | None
    """The variable, file or flag that gave the value."""
    variable: str | None
    """The environment variable that sets the option, whether or not it did."""
    help: str
    hashed: bool
    changed: bool
    """Whether the value differs from the default."""


class ConfigModule(Options):
    """A module after `install_config_module`. Its attributes are options and sections.

    Assignment is process-wide, and `patch` is local to a thread or task. Every way in checks all
    of its changes first, so that an error leaves everything as it was.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return receive_module, (self.__scope__.module, "")

    def parse_args(self, argv: Iterable[str] | None = None) -> ConfigSnapshot:
        """Assign the options on the command line, and return a snapshot for spawned workers.

        It takes `--a.b value`, `--a.b=value`, `a.b=value`, `--flag`, `--no-flag`, and
        `--config FILE` any number of times; flags outrank files. `--help` lists the options. A
        mistake exits with status 2 and changes nothing.
        """
        from .._sources.command_line import parse_args

        parse_args(self, argv)
        return snapshot()

    def add_arguments(self, parser: Any) -> None:
        """Make an `argparse.ArgumentParser` take what `parse_args` takes, beside its own arguments.

        Parsing then assigns the options. They are not put in the namespace that it returns.
        """
        from .._sources.command_line import add_arguments

        add_arguments(self, parser)

    def sweep(
        self, points: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
    ) -> list[SweepRun]:
        """A run for each combination in a dict of lists, or for each dict in a list.

        The last option of a grid changes fastest. Every value is checked before this returns.
        """
        return sweep(self.__scope__, points)

    def _make_closure_patcher(self, /, **changes: object) -> Callable[[], Callable[[], None]]:
        """The cheapest override: returns `change()`, which applies it and returns `revert()`."""
        return frames.closure(Options.patch(self, changes))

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
        """Assign the options in a YAML, TOML or JSON file, or in its `table` (`"tool.mylib"`).

        Sections are tables or dotted keys. It also reads what `save_config` wrote. Errors name the
        file and the key, and change nothing.
        """
        from .._sources.files import read_file

        assign_all(read_file(self.__scope__, os.fsdecode(path), table))

    def save_file(self, path: str | os.PathLike[str], *, changed: bool = False) -> None:
        """Write the options as YAML, TOML or JSON, which `load_file` reads back to the same hash.

        With `changed=True`, it leaves out those at their default. It always leaves out those in
        `_save_config_ignore`. It makes the folder, and replaces the file in one step.
        """
        from .._sources.files import write_file

        scope, values = self.__scope__, {}
        for name, value in _savable(scope).items():
            cell = scope.cells[name]
            # A function cannot be written, but a default needs no writing. A value that undoes a
            # variable does, or the variable would win when the file is loaded.
            if not (changed or holds_function(value)) or any(
                canonical(value) != canonical(v) for v in (cell.rules.default, cell.initial.value)
            ):
                values[name] = (cell.rules, value)
        write_file(os.fsdecode(path), values)

    def save_config(self) -> bytes:
        """Every option but those listed in `_save_config_ignore`, for `load_config`.

        An option that holds a function is a `TypeError`.
        """
        from .._sources.saved import encode

        return encode(_savable(self.__scope__))

    def load_config(self, saved: bytes | Mapping[str, object]) -> None:
        """Assign the options from `save_config`, or from a dict. Loading runs no code.

        A dict may have been through JSON: as in a file, a list can stand for a tuple or a set, and
        a string for a path or an enum.
        """
        from .._sources.saved import decode, read_tagged

        if isinstance(saved, Mapping):
            changes = self.__scope__.check(saved, Rules.from_dict)
        else:
            changes = self.__scope__.check(decode(saved), read_tagged)
        assign_all({cell: Setting(value, "assignment") for cell, value in changes.items()})

    def save_config_portable(self) -> dict[str, Any]:
        """A sorted dict, less `_private` names and prefixes in `_cache_config_ignore_prefix`."""
        prefixes = _listed(self.__scope__, "_cache_config_ignore_prefix")
        values = sorted(ConfigModule.get_config_copy(self).items())
        return {n: v for n, v in values if "._" not in f".{n}" and not n.startswith(prefixes)}

    def codegen_config(self) -> str:
        """A line `module.name = value` for each changed option; it needs only that import.

        Warns about changed options that are left out: those in `_save_config_ignore`, functions,
        and members of an enum that was defined inside a function.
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
        """Every option by its dotted name. Lists, sets and dicts are the options' own."""
        return {name: cell.read() for name, cell in self.__scope__.cells.items()}

    def get_config_copy(self) -> dict[str, Any]:
        """Every option by its dotted name, as a deep copy that can be edited."""
        return {name: copy_value(cell.read()) for name, cell in self.__scope__.cells.items()}

    def to_dict(self) -> dict[str, Any]:
        """`get_config_copy()`, with a `FutureWarning`."""
        warn("to_dict() gives a copy; call get_config_copy() instead", FutureWarning)
        return ConfigModule.get_config_copy(self)


def _explain(scope: Scope, name: str) -> OptionInfo:
    binding = scope.find(name)
    cell = binding.cell
    value, source, where = cell.setting()
    return OptionInfo(
        name=name,
        value=copy_value(value),
        default=copy_value(cell.rules.default),
        source=source,
        where=where,
        variable=binding.declared.env,
        help=binding.declared.doc,
        hashed=cell.hashed,
        changed=cell.canonical(value) != canonical(cell.rules.default),
    )


def _savable(scope: Scope) -> dict[str, Any]:
    """Without the options, or whole sections, that `_save_config_ignore` lists."""
    ignored = tuple(f"{name}." for name in _listed(scope, "_save_config_ignore"))
    kept = {name: cell for name, cell in scope.cells.items() if not f"{name}.".startswith(ignored)}
    # An edit in place may have left a value that could not be loaded again.
    values = {name: (cell, cell.read()) for name, cell in kept.items()}
    return {n: cell.rules.check(v) if is_editable(v) else v for n, (cell, v) in values.items()}


def _listed(scope: Scope, name: str) -> tuple[str, ...]:
    listed = (name in scope.bindings and scope.bindings[name].cell.read()) or ()
    return (listed,) if isinstance(listed, str) else tuple(listed)
