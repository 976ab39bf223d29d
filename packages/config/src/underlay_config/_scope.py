"""The options of a module or section by name: looking them up, and checking a set of changes."""

from collections.abc import Iterator, Mapping
from typing import Any

from ._cell import Cell
from ._hashing import Fingerprint
from ._layers import Changes
from ._literals import canonical
from ._messages import suggestion, warn
from ._option import Declaration
from ._rules import Setting, Source


class Binding:
    """One name of a cell. A cell has several when it has aliases."""

    def __init__(self, label: str, cell: Cell, declared: Declaration) -> None:
        self.label, self.cell, self.declared = label, cell, declared
        self._warned = False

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
        # The names that a patch may use with no warning.
        self.quiet = {name: b.cell for name, b in bindings.items() if not b.declared.deprecated}
        self.sections = {name[:at] for name in bindings for at, c in enumerate(name) if c == "."}
        # An alias of an option elsewhere counts, or the hash would miss a change to it.
        own = set(self.cells.values())
        foreign = {name: b.cell for name, b in bindings.items() if b.cell not in own}
        self.fingerprint = Fingerprint(self.cells | foreign)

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

    def check(self, values: Mapping[str, Any], *, from_file: bool = False) -> Changes:
        """Every value as it will be stored, or the first error. Changes nothing."""
        changes: Changes = {}
        for name, value in self.flatten(values):
            cell = self.find(name).use()
            value = cell.rules.check(cell.rules.from_file(value) if from_file else value)
            if cell in changes and canonical(changes[cell]) != canonical(value):
                raise ValueError(f"{cell.rules.label} is given twice, with different values")
            changes[cell] = value
        return changes

    def check_patch(self, values: Mapping[str, Any]) -> Changes:
        changes = self.check(values)
        for cell in changes:
            cell.allow_patches()
        return changes


def assign_all(changes: Changes, source: Source, where: str | None = None) -> None:
    for cell, value in changes.items():
        cell.assign(Setting(value, source, where))
