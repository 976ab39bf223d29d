"""All that lies behind a key's values: their code, what it reads, and its libraries' state."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from .._libraries.registry import WITH_MODES, loaded
from .dataflow import Flow
from .definitions import is_definition, look_up, name_of, owner_of
from .global_state import affecting, patches_and_settings
from .ignore import NOTHING, WHOLE, Paths, below
from .installed import Library
from .metadata import ASKING, Part, metadata, reads_metadata
from .plan import Plan, variable_of
from .planning import make_plan
from .queries import queried_globals
from .tokens import ATOMS, Token, digest
from .walker import Walker

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
_SPARE_PLANS = 4096
# Each definition among a key's values has a plan of all that it reaches. Once those plans have
# repeated this many definitions, the rest share one, or classes that reach each other would cost
# the square of their number.
_MAX_REPEATS = 1000


class Planner:
    """Keeps the plans of the definitions that one function's calls have met."""

    def __init__(self, scope: Paths, home: str | None = None) -> None:
        self.scope = scope
        self.home = home
        self._plans: dict[object, Plan] = {}
        self._limit = _SPARE_PLANS

    def current(self, root: Any) -> tuple[Plan, tuple[Any, ...]]:
        """Return a plan that holds now for a definition or a tuple of them, and its live values."""
        identity = tuple(map(id, root)) if type(root) is tuple else id(root)
        plan = self._plans.get(identity)
        if plan is not None and (values := plan.read()) is not None:
            return plan, values
        plan, values = make_plan(root, self.scope)
        if not any(map(_is_short_lived, root if type(root) is tuple else [root])):
            self._plans[identity] = plan
        return plan, values

    def trim(self, in_use: list[Plan]) -> None:
        """Drop the plans of code that was made at run time, if they have piled up."""
        if len(self._plans) > self._limit:
            needed = set(map(id, in_use))
            self._plans = {
                identity: plan
                for identity, plan in self._plans.copy().items()
                if id(plan) in needed or look_up(*name_of(plan.root)) is plan.root
            }
            self._limit = 2 * len(self._plans) + _SPARE_PLANS


def _is_short_lived(definition: Any) -> bool:
    """Tell a closure that holds data, which may be large and is seldom seen again."""
    if type(definition) is not FunctionType or "<" not in definition.__qualname__:
        return False
    held = [*(definition.__defaults__ or ()), *(definition.__kwdefaults__ or {}).values()]
    try:
        held += [cell.cell_contents for cell in definition.__closure__ or ()]
    except ValueError:  # A cell is still empty.
        return True
    return any(sys.getsizeof(each) > 1000 if type(each) in ATOMS else True for each in held)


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
        self.planner, self.walker, self._base = planner, walker, base
        self.plans: list[Plan] = []
        self.parts: list[tuple[str, Token]] = []
        self.libraries: set[Library] = set(base.libraries) if base else set()
        self.patches_and_settings: tuple[Any, Any] = base.patches_and_settings if base else ((), ())
        self.arguments: tuple[Any, dict[str, Any]] = (None, {})  # The function, and its own.
        self.is_fixed = True  # Whether the plans' guards and values would show any change.
        self._added: set[object] = set(base._added) if base else set()
        self._variables: list[tuple[str, Any, int, int]] = []
        self._followed = self._repeats = 0
        self._queries: list[tuple[FunctionType, Flow]] = []
        self._read: set[int] = set()

    def token(self, label: str, value: Any, skip: Paths = NOTHING) -> Token:
        """Digest the value of an argument or a variable."""
        if type(value) in ATOMS:
            return value
        start = len(self.walker.held)
        token = self.walker.token(value, label, skip)
        self.note(label, value, start)
        return token

    def note(self, label: str, value: Any, start: int = 0) -> None:
        """Note the variable that holds the definitions which the walker has met since `start`."""
        self._variables.append((label, value, start, len(self.walker.held)))

    def add(self, label: str, value: Any, skip: Paths = NOTHING) -> None:
        """Digest a value that code reads."""
        self.walker.home = self.planner.home
        self.parts.append((label, self.token(label, value, skip)))
        self.walker.home = None

    def add_plan(self, plan: Plan, values: tuple[Any, ...]) -> None:
        """Take in a plan, and digest its live values."""
        self.plans.append(plan)
        if plan.libraries:
            self.libraries |= plan.libraries
        if plan.has_queries:
            self._queries += [each for each in plan.flows if each[1].calls]
        if plan.identities:
            self._repeats += len(self._read & plan.identities)
            self._read |= plan.identities
        for (label, skip), value in zip(plan.live, values, strict=True) if values else ():
            self.add(label, value, skip)

    def complete(self, ambient: bool = True) -> bytes:
        """Follow all that is left, and digest it. `ambient` adds what no code names."""
        definitions = self.walker.definitions
        while True:
            while self._followed < len(definitions):
                if self._repeats > _MAX_REPEATS:
                    root, self._followed = tuple(definitions[self._followed :]), len(definitions)
                else:
                    root, self._followed = definitions[self._followed], self._followed + 1
                self.add_plan(*self.planner.current(root))
            for mark, label, value in list(self._indirect()) if ambient else ():
                if mark not in self._added:
                    self._added.add(mark)
                    self.add(label, value)
            if ambient and self._queries:
                self._add_queried()
            if self._followed == len(definitions):
                self.walker.check()
                self.planner.trim(self.plans)
                return digest((PYTHON, [p.digest for p in self.plans], self.parts, self.versions()))

    def complete_by_name(self) -> bytes:
        """Digest what counts under `code=False`: of all code, only the functions in values."""
        for definition in self.walker.definitions:  # It grows.
            if not isinstance(definition, type | ModuleType):
                self.add_plan(*self.planner.current(definition))
        self.walker.check()
        self.planner.trim(self.plans)
        self.libraries.clear()
        return digest(([plan.digest for plan in self.plans], self.parts))

    def let_go(self) -> None:
        """Release the values that were walked."""
        self.walker.let_go()
        self._variables.clear()
        self.arguments = (None, {})

    def versions(self) -> list[tuple[str, str]]:
        """Return the version of each distribution in use."""
        return _facts(frozenset(self.libraries)).versions

    def blind_spot(self) -> str | None:
        """Return why no key can cover this code, if none can."""
        for plan in self.plans:
            if plan.blind_spot:
                return plan.blind_spot
        return self.walker.blind_spot

    def _indirect(self) -> Iterator[Part]:
        """Yield what no code names: patches, settings, modes and metadata."""
        libraries, facts = self.libraries, _facts(frozenset(self.libraries))
        if libraries:
            self.patches_and_settings = patches_and_settings()
            if any(self.patches_and_settings):
                for label, value in affecting(libraries, *self.patches_and_settings):
                    yield (label, id(value)), label, value
            if facts.with_modes:
                self.is_fixed = False
                for modes in loaded("modes", *facts.with_modes):
                    for name, value in modes(lambda cls: owner_of(cls) is None).items():
                        yield name, f"mode {name}", value
        plans = self._base.plans + self.plans if self._base else self.plans
        has_reader = facts.reads_metadata
        for plan in plans:
            if has_reader or plan.lists_attributes or not plan.names.isdisjoint(ASKING):
                asked = {name for each in plans for name in each.names & ASKING}
                yield from metadata(plans, asked, has_reader, self._handed)
                break

    def _handed(self, only_called: set[str]) -> list[Any]:
        """Return the definitions in values, but for tables of them that code only calls into."""
        handed = self._base._handed(only_called) if self._base else []
        held = self.walker.held
        for label, value, start, end in self._variables if held else ():
            members = [value]
            if type(value) in (list, tuple, dict):
                members = list(value.values() if type(value) is dict else value)
            direct = [each for each in members if type(each) not in ATOMS and is_definition(each)]
            if variable_of(label) not in only_called:
                handed += held[start:end] or direct  # A second name for a value is not walked.
            elif len(direct) < end - start:
                handed += held[start:end]
        return handed

    def _add_queried(self) -> None:
        names = {name for name, _ in self.versions()} | {each.top for each in self.libraries}
        self.is_fixed = self.is_fixed and not self.libraries
        for function, flow in self._queries:
            arguments = self.arguments[1] if function is self.arguments[0] else {}
            for name, is_read in queried_globals(function, flow, arguments, names):
                mark, skip = (id(function.__globals__), name), below(self.planner.scope, name)
                if mark not in self._added and WHOLE not in skip:
                    self._added.add(mark)
                    value = function.__globals__.get(name)
                    # A text can do nothing useful with an open file, which most scripts have.
                    if is_read or Walker(self.walker).can_key(value, skip):
                        self.add(f"global {name}", value, skip)
