"""The options of a module or section by name: finding, changing and hashing them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._values.data import thaw
from .._values.messages import suggestion, warn
from .._values.option import Declaration
from .._values.printing import canonical
from .cell import Cell, Setting, Source
from .frames import Changes, Frame, current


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

    def values(self) -> dict[str, Any]:
        return {name: cell.read() for name, cell in self.cells.items()}

    def copies(self) -> dict[str, Any]:
        return {name: thaw(cell.read()) for name, cell in self.cells.items()}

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


def assign_all(changes: Changes, source: Source, where: str | None = None) -> None:
    for cell, value in changes.items():
        cell.assign(Setting(value, source, where))


_REMEMBERED = 64


class Hashed(NamedTuple):
    text: str  # A line `name=value` for each hashed option, in order of name.
    digest: bytes


class _Shared(NamedTuple):
    """What holds until the next assignment."""

    epoch: object
    lines: dict[Cell, str]
    by_patches: dict[frozenset[tuple[Cell, str]], Hashed]


class Fingerprint:
    """Hashes `cells`. Each attribute is replaced whole, so threads need no lock."""

    __slots__ = ("_cells", "_epoch", "_last", "_shared")

    def __init__(self, cells: dict[str, Cell]) -> None:
        self._cells = sorted(cells.items())
        self._epoch = [object()]  # Replaced after each change to a process-wide value.
        for cell in cells.values():
            cell.epochs.append(self._epoch)
        self._shared = _Shared(None, {}, {})
        self._last: tuple[object, object, Hashed] = (None, None, Hashed("", b""))

    def get(self) -> Hashed:
        epoch, frame, hashed = self._last
        if epoch is not self._epoch[0] or frame is not current():
            # Taken before any value is read, so that a racing assignment voids the result.
            epoch, frame = self._epoch[0], current()
            hashed = self._look_up(epoch, frame)
            self._last = (epoch, frame, hashed)
        return hashed

    def _look_up(self, epoch: object, frame: Frame) -> Hashed:
        """A set of patches seen before costs its own size, however many options there are."""
        shared = self._shared
        if shared.epoch is not epoch:
            lines = {cell: cell.canonical() for _, cell in self._cells if cell.hashed}
            shared = self._shared = _Shared(epoch, lines, {})
        patched = {cell: canonical(frame[cell]) for cell in frame if cell in shared.lines}
        key = frozenset(patched.items())
        hashed = shared.by_patches.get(key)
        if hashed is None:
            import hashlib

            seen = shared.lines | patched
            text = "".join([f"{name}={seen[cell]}\n" for name, cell in self._cells if cell in seen])
            hashed = Hashed(text, hashlib.sha256(text.encode()).digest())
            if len(shared.by_patches) >= _REMEMBERED:
                shared.by_patches.clear()
            shared.by_patches[key] = hashed
        return hashed
