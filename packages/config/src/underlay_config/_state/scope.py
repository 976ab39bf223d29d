"""The options of a module or section by name: finding them, and checking a set of changes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._values.messages import suggestion, warn
from .._values.option import Declaration, Rules
from .._values.printing import canonical
from .cell import Cell, Setting
from .frames import Changes
from .hashing import Fingerprint


class Binding:
    """One name of a cell. A cell has several when it has aliases."""

    def __init__(self, label: str, cell: Cell, declared: Declaration) -> None:
        self.label, self.cell, self.declared = label, cell, declared
        self._warned = False

    def read(self, holder: object) -> Any:
        return self.use().read()

    def use(self) -> Cell:
        """The cell, after the warning that is due if the name is deprecated."""
        advice = self.declared.deprecated
        if advice and not self._warned:
            instead = f"use {self.declared.alias_of}" if self.declared.alias_of else ""
            advice = advice if isinstance(advice, str) else instead
            warn(f"{self.label} is deprecated{': ' if advice else ''}{advice}", FutureWarning)
            self._warned = True
        return self.cell


class Scope:
    """The options under a module or section, by their dotted names from there."""

    def __init__(self, module: str, path: str, bindings: dict[str, Binding]) -> None:
        self.module, self.path, self.bindings = module, path, bindings
        self.label = f"{module}.{path}" if path else module
        self.cells = {name: b.cell for name, b in bindings.items() if not b.declared.alias_of}
        # The names that a patch can use with no warning, and that never mean the same option.
        self.simple = {
            n: cell for n, cell in self.cells.items() if not bindings[n].declared.deprecated
        }
        parents = {name.rpartition(".")[0] + "." for name in bindings if "." in name}
        self.sections = {name[:at] for name in parents for at, c in enumerate(name) if c == "."}
        # An alias of an option elsewhere counts, or the hash would miss a change to it.
        own = set(self.cells.values())
        foreign = {name: b.cell for name, b in bindings.items() if b.cell not in own}
        self.fingerprint = Fingerprint(self.cells | foreign)

    def has(self, name: str) -> bool:
        """Whether this is the name of an option or of a section."""
        return name in self.bindings or name in self.sections

    def find(self, name: str, error: type[Exception] = KeyError) -> Binding:
        if not isinstance(name, str):
            raise TypeError(f"the name of an option is a string, got {name!r}")
        if name in self.bindings:
            return self.bindings[name]
        if name in self.sections:
            example = next(known for known in self.bindings if known.startswith(f"{name}."))
            raise error(f"{self.label}.{name} is a section; name an option in it, as {example!r}")
        raise error(f"{self.label} has no option {name[:200]!r}{suggestion(name, self.bindings)}")

    def flatten(self, values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Dotted names and their values, where a section may be given as a dict."""
        for key, value in values.items():
            # Names in pyproject.toml are usually written with hyphens.
            name = prefix + key.replace("-", "_") if isinstance(key, str) else key
            if name in self.sections and isinstance(value, Mapping):
                yield from self.flatten(value, f"{name}.")
            else:
                yield name, value

    def check(
        self, values: Mapping[str, Any], read: Callable[[Rules, Any], object] | None = None
    ) -> Changes:
        """Every value as it will be stored, or the first error. Changes nothing.

        `read` gives the meaning of a value that was stored. A stored config lists deprecated
        options that nobody set, and those earn no warning.
        """
        changes: Changes = {}
        for name, value in self.flatten(values):
            if read and value is None and name in self.sections:  # A heading with nothing under it.
                continue
            binding = self.find(name)
            cell = binding.cell
            value = cell.rules.check(read(cell.rules, value) if read else value)
            if binding.declared.deprecated:
                idle = read and name in self.cells and canonical(value) == canonical(cell.read())
                if not idle:
                    binding.use()
            if cell in changes and canonical(changes[cell]) != canonical(value):
                raise ValueError(f"{cell.rules.label} is given twice, with different values")
            changes[cell] = value
        return changes


def assign_all(settings: Mapping[Cell, Setting]) -> None:
    for cell, setting in settings.items():
        cell.assign(setting)
