"""All that lies behind a key's values: their code, what it reads, and its libraries' state."""

import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .._libraries.registry import loaded
from .definitions import name_of, owner_of
from .global_state import bearing_on, surroundings
from .ignore import NOTHING, Paths
from .installed import Library
from .plan import Plan
from .planning import make_plan
from .tokens import Token, digest
from .walker import Walker

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
_MAX_PLANS = 512

# What plans leave out because code seldom looks at it, and the names by which code does look.
_REFLECTION: list[tuple[str, frozenset[str], Callable[[Any], Any]]] = [
    ("docstring", frozenset({"__doc__", "getdoc"}), lambda each: each.__doc__),
    (
        "annotations",
        frozenset({"__annotations__", "get_annotations", "get_type_hints", "signature"}),
        lambda each: each.__annotations__ if inspect.isfunction(each) else None,
    ),
    (
        "subclasses",
        frozenset({"__subclasses__"}),
        lambda each: type.__subclasses__(each) if isinstance(each, type) else None,
    ),
]
_REFLECTING = frozenset().union(*(names for _, names, _ in _REFLECTION))


class Planner:
    """Keeps the plans of the definitions that one function's calls have met."""

    def __init__(self, scope: Paths, home: str | None = None) -> None:
        self.scope = scope
        self.home = home
        self._plans: dict[int, Plan] = {}

    def current(self, definition: Any) -> tuple[Plan, tuple[Any, ...]]:
        """Return a plan that holds now, and its live values."""
        plan = self._plans.get(id(definition))
        if plan is not None and (values := plan.read()) is not None:
            return plan, values
        plan, values = make_plan(definition, self.scope)
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        # A closure passed as an argument is seldom seen again, and may hold a lot.
        holds = ("__closure__", "__defaults__", "__kwdefaults__")
        is_local = inspect.isfunction(definition) and "<" in definition.__qualname__
        if not (is_local and any(getattr(definition, name) for name in holds)):
            self._plans[id(definition)] = plan
        return plan, values


class Dependencies:
    """The code behind a walker's values, what that code reads, and so on until nothing is new."""

    def __init__(
        self, planner: Planner, walker: Walker, base: "Dependencies | None" = None
    ) -> None:
        self.planner, self.walker = planner, walker
        self.plans: list[Plan] = []
        self.parts: list[tuple[str, Token]] = []
        self.libraries: set[Library] = set(base.libraries) if base else set()
        self.reflection: set[str] = set(base.reflection) if base else set()
        self.surroundings: tuple[Any, Any] = base.surroundings if base else ((), ())
        self._added: set[object] = set(base._added) if base else set()
        self._followed = 0

    def add(self, label: str, value: Any, skip: Paths = NOTHING) -> None:
        """Digest a value that code reads."""
        self.walker.home = self.planner.home
        self.parts.append((label, self.walker.token(value, label, skip)))
        self.walker.home = None

    def add_plan(self, plan: Plan, values: tuple[Any, ...]) -> None:
        """Take in a plan, and digest its live values."""
        self.plans.append(plan)
        self.libraries |= plan.libraries
        self.reflection |= plan.names & _REFLECTING
        for (label, skip), value in zip(plan.live, values, strict=True):
            self.add(label, value, skip)

    def complete(self, ambient: bool = True) -> bytes:
        """Follow all that is left, and digest it. `ambient` adds patches, settings and modes."""
        definitions = self.walker.definitions
        while True:
            while self._followed < len(definitions):
                self._followed += 1
                self.add_plan(*self.planner.current(definitions[self._followed - 1]))
            for mark, label, value in list(self._indirect()) if ambient else ():
                if mark not in self._added:
                    self._added.add(mark)
                    self.add(label, value)
            if self._followed == len(definitions):
                return digest((PYTHON, [p.digest for p in self.plans], self.parts, self.versions()))

    def complete_by_name(self) -> bytes:
        """Digest what counts under `code=False`: of all code, only the functions in values."""
        for definition in self.walker.definitions:  # It grows.
            if not isinstance(definition, type | ModuleType):
                self.add_plan(*self.planner.current(definition))
        self.libraries.clear()
        return digest(([plan.digest for plan in self.plans], self.parts))

    def versions(self) -> list[tuple[str, str]]:
        """Return the version of each distribution in use."""
        return sorted({version for library in self.libraries for version in library.versions})

    def blind_spot(self) -> str | None:
        """Return why no key can cover this code, if none can."""
        found = (plan.blind_spot for plan in self.plans if plan.blind_spot)
        return next(found, self.walker.blind_spot)

    def uses_torch(self) -> bool:
        """Tell whether torch's modes can matter."""
        return any("torch" in library.reaches for library in self.libraries)

    def _indirect(self) -> Iterator[tuple[object, str, Any]]:
        """Yield what no code names, each with a mark that tells it from the rest."""
        if self.libraries:
            self.surroundings = surroundings()
            if any(self.surroundings):
                for label, value in bearing_on(self.libraries, *self.surroundings):
                    yield (label, id(value)), label, value
            for modes in loaded("modes", "torch") if self.uses_torch() else ():
                for name, value in modes(lambda cls: owner_of(cls) is None).items():
                    yield name, f"mode {name}", value
        for kind, names, look in _REFLECTION if self.reflection else ():
            if not names.isdisjoint(self.reflection):
                for each in (each for plan in self.plans for each in plan.definitions):
                    yield (kind, id(each)), f"{kind} {name_of(each)[1]}", look(each)
