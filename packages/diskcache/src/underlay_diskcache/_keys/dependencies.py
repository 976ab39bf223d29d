"""All that lies behind a key's values: their code, what it reads, and its libraries' state."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from .._libraries.registry import WITH_MODES, loaded
from .dataflow import Call
from .definitions import name_of, owner_of
from .ignore import NOTHING, WHOLE, Paths, below
from .installed import Library, library_named
from .metadata import ASKING, Part, metadata, reads_metadata
from .plan import Plan
from .planning import Planner
from .queries import queried_globals
from .tokens import Token, digest
from .walker import Walker

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
# Each definition among a key's values has a plan of all that it reaches. Once those plans have
# repeated this many definitions, the rest share one, or classes that reach each other would cost
# the square of their number.
_MAX_REPEATS = 1000

Given = tuple[Any, dict[str, Any]] | None
"""The function that is called and its arguments by name, where they are known."""


class _Facts(NamedTuple):
    """What follows from the libraries in a key."""

    versions: list[tuple[str, str]]
    with_modes: list[str]
    reads_metadata: bool


@lru_cache(maxsize=256)
def _facts(libraries: frozenset[Library]) -> _Facts:
    return _Facts(
        sorted({version for library in libraries for version in library.versions}),
        [name for name in WITH_MODES if any(name in library.reaches for library in libraries)],
        any(map(reads_metadata, libraries)),
    )


class Dependencies:
    """The code behind a walker's values, what that code reads, and so on until nothing is new."""

    def __init__(
        self, planner: Planner, walker: Walker, base: "Dependencies | None" = None
    ) -> None:
        """With a `base`, gather only what an item adds to the dependencies of its call."""
        self.planner, self.walker, self._base = planner, walker, base
        self.plans: list[Plan] = []
        self.parts: list[tuple[str, Token]] = []
        self.libraries: frozenset[Library] = base.libraries if base else frozenset()
        self.patches_and_settings: tuple[Any, ...] = ()  # As they were, if any could count.
        self.is_fixed = True  # Whether the plans' guards and values would show any change.
        self.blind_spot: str | None = None  # Why no key can cover this code, if none can.
        self._added: set[object] = base._added.copy() if base else set()
        self._followed = self._repeats = 0
        self._queries: list[tuple[FunctionType, Call]] = []
        self._read: set[int] = set()

    def add_plan(self, plan: Plan, values: tuple[Any, ...]) -> None:
        """Take in a plan, and digest its live values."""
        self.plans.append(plan)
        self.blind_spot = self.blind_spot or plan.blind_spot
        self._queries += plan.queries
        if plan.libraries:  # Most calls use one plan's, whose hash is then known.
            self.libraries = self.libraries | plan.libraries if self.libraries else plan.libraries
        if plan.identities:
            self._repeats += len(self._read & plan.identities)
            self._read |= plan.identities
        for (label, skip), value in zip(plan.live, values, strict=True) if values else ():
            self._add(label, value, skip)

    def _add(self, label: str, value: Any, skip: Paths = NOTHING) -> None:
        """Digest a value that code reads."""
        self.walker.home = self.planner.home
        self.parts.append((label, self.walker.variable(label, value, skip)))
        self.walker.home = None

    def complete(self, ambient: bool = True, given: Given = None) -> bytes:
        """Follow all that is left, and digest it. `ambient` adds what no code names."""
        definitions = self.walker.definitions  # It grows.
        while True:
            while self._followed < len(definitions):
                if self._repeats > _MAX_REPEATS:
                    root, self._followed = tuple(definitions[self._followed :]), len(definitions)
                else:
                    root, self._followed = definitions[self._followed], self._followed + 1
                self.add_plan(*self.planner.current(root))
            facts = _facts(self.libraries)
            for mark, label, value in self._ambient(facts) if ambient else ():
                if mark not in self._added:
                    self._added.add(mark)
                    self._add(label, value)
            if ambient and self._queries:
                self._add_queried(given)
            if self._followed == len(definitions):
                return digest((PYTHON, self._finish(), self.parts, facts.versions))

    def complete_by_name(self) -> bytes:
        """Digest what counts under `code=False`: of all code, only the functions in values."""
        for definition in self.walker.definitions:  # It grows.
            if not isinstance(definition, type | ModuleType):
                self.add_plan(*self.planner.current(definition))
        self.libraries = frozenset()
        return digest((self._finish(), self.parts))

    def _finish(self) -> list[bytes]:
        """Raise for any value that had no key. Return the digests of the plans."""
        self.walker.check()
        self.planner.trim(self.plans)
        self.blind_spot = self.blind_spot or self.walker.blind_spot
        return [plan.digest for plan in self.plans]

    def versions(self) -> list[tuple[str, str]]:
        """Return the version of each distribution in use."""
        return _facts(self.libraries).versions

    def _ambient(self, facts: _Facts) -> list[Part]:
        """Return what no code names: patches, settings, modes and metadata."""
        parts: list[Part] = []
        if self.libraries:
            patches, settings = self.patches_and_settings = patches_and_settings()
            if patches or settings:
                for label, value in _affecting(self.libraries, patches, settings):
                    parts.append(((label, id(value)), label, value))
        if facts.with_modes:
            self.is_fixed = False
            for modes in loaded("modes", *facts.with_modes):
                changed = modes(lambda cls: owner_of(cls) is None)
                parts += [(name, f"mode {name}", value) for name, value in changed.items()]
        plans = self._base.plans + self.plans if self._base else self.plans
        for plan in plans:
            if facts.reads_metadata or plan.lists_attributes or not plan.names.isdisjoint(ASKING):
                return [*parts, *metadata(plans, facts.reads_metadata, self.walker.variables())]
        return parts

    def _add_queried(self, given: Given) -> None:
        names = {name for name, _ in self.versions()} | {each.top for each in self.libraries}
        self.is_fixed = self.is_fixed and not self.libraries
        for function, call in self._queries:
            arguments = given[1] if given and function is given[0] else {}
            for name, is_read in queried_globals(function, call, arguments, names):
                mark, skip = (id(function.__globals__), name), below(self.planner.scope, name)
                if mark not in self._added and WHOLE not in skip:
                    self._added.add(mark)
                    value = function.__globals__.get(name)
                    # A text can do nothing useful with an open file, which most scripts have.
                    if is_read or Walker(self.walker).can_key(value, skip):
                        self._add(f"global {name}", value, skip)


def patches_and_settings() -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Return the active patches and the declared settings, the same objects until changed."""
    return (
        getattr(sys.modules.get("underlay_patching"), "active_patches", tuple)(),
        getattr(sys.modules.get("underlay_config"), "declared_settings", tuple)(),
    )


def _affecting(
    libraries: frozenset[Library], patches: tuple[Any, ...], settings: tuple[Any, ...]
) -> Iterator[tuple[str, Any]]:
    """Yield the patches and settings that can change what `libraries` do, with their labels.

    Those of the user's own modules are not among them, as the walk of that code finds them.
    """
    reached = {name for library in libraries for name in library.reaches}
    any_installed = any(not each.standard and "underlay" not in each.top for each in libraries)

    def matters(module: str) -> bool:
        library = library_named(module)
        if library is None:
            return False
        # No metadata tells which parts of the standard library an installed one uses.
        return not reached.isdisjoint(library.provides) or (library.standard and any_installed)

    for patch in patches:
        if matters(patch.module):
            target = ".".join(filter(None, (*name_of(patch.target), patch.name)))
            target += "" if getattr(patch, "aliases", True) else " alone"
            yield f"patch {target}", patch.replacement
    owned = {
        module if isinstance(setting, ModuleType) else setting.key: setting
        for module, setting in settings
        if matters(module)
    }
    for name in sorted(owned):  # Not in the order of their imports.
        yield f"settings {name}", owned[name]
