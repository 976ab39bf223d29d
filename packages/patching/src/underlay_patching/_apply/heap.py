"""Who refers to an object, and through what: the chain from it up to a module, class or function.

A pass over the heap takes tens of milliseconds once torch is loaded. So the likely places are
looked at first, and the heap only for an object whose reference count they do not explain.
"""

import functools
import gc
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress, count
from types import FrameType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from .._libraries import cpython, cpython_gc
from .._libraries.cpython import namespace
from .slots import Place

_MAX_LINKS = 6
_MAX_BRANCHES = 16
_TIERS = "_nearby", "_importers", "_tables"  # the likely places, the cheapest first
_CONTAINERS = (dict, list, tuple, functools.partial)
_PARTS: dict[type, tuple[str, ...]] = {
    FunctionType: ("__defaults__", "__kwdefaults__", "__closure__"),
    functools.partial: ("func", "args", "keywords"),
    MethodType: ("__func__",),
}
_NEVER_CALLED = ("__annot", "__builtins__", "__dataclass_fields__", "__orig_", "__pydantic")


@dataclass(frozen=True, eq=False, slots=True)
class Link:
    """`holder` refers to an object, under a key, index or attribute; `None` if it has no name."""

    holder: Any
    key: Any

    @property
    def place(self) -> Place:
        return id(self.holder), self.key


Links = dict[int, list[Link]]  # by the id of the object that they lead to


@dataclass(frozen=True)
class Chain:
    """Links from a value upwards. `module` owns the last holder, unless that is a loose object."""

    links: tuple[Link, ...]
    module: str
    name: str
    is_loose: bool = False

    def __str__(self) -> str:
        text = self.name
        for link, above in zip(self.links[::-1], (None, *self.links[::-1]), strict=False):
            is_item = isinstance(link.holder, (dict, list, tuple))
            if link.key == "__closure__":
                return f"the closure of {text}"
            if link.key not in (None, "__dict__"):
                is_item = is_item and above is not None and above.key != "__dict__"
                text += f"[{link.key!r}]" if is_item else f".{link.key}"
        return text


class _Candidates(list[Any]):
    """A list of our own, which a search does not take for a holder."""


class Search:
    """One look at the heap, for patches of `targets` that were written in `authors`: modules."""

    def __init__(self, targets: Collection[str] = (), authors: Collection[str] = ()) -> None:
        self._modules = {*targets, *authors}
        self._packages = {name.partition(".")[0] for name in targets} - {"__main__"}

    @functools.cached_property
    def _loaded(self) -> dict[str, dict[str, Any]]:
        """The namespaces of the targets' packages, of every module imported since, and of the
        script. With no targets, those of all modules."""
        names, packages = list(sys.modules), tuple(f"{name}." for name in self._packages)
        is_ours = (name in self._packages or name.startswith(packages) for name in names)
        first = next(compress(count(), is_ours), len(names) if self._modules else 0)
        return {name: namespace(sys.modules.get(name)) for name in ("__main__", *names[first:])}

    @functools.cached_property
    def _importers(self) -> list[Any]:
        return _Candidates(self._loaded.values())

    @property
    def _young(self) -> list[Any]:
        return cpython_gc.young()

    @functools.cached_property
    def _nearby(self) -> list[Any]:
        """The modules' namespaces and classes, and the containers in those."""
        level: list[Any] = [namespace(sys.modules.get(name)) for name in self._modules]
        found = _by_id(level)
        for _ in range(3):
            held = gc.get_referents(*level)
            kinds = {k for k in set(map(type, held)) if issubclass(k, (*_CONTAINERS, type))}
            fresh = _by_id(each for each in held if type(each) in kinds and id(each) not in found)
            level = [each for each in fresh.values() if self._is_near(each)]
            found |= _by_id(level)
        return _Candidates(found.values())

    @functools.cached_property
    def _tables(self) -> list[Any]:
        """The classes and objects of the targets' packages, and the registries in all of them."""
        named = self._loaded.items()
        spaces = [space for name, space in named if name.partition(".")[0] in self._packages]
        held, modules = gc.get_referents(*spaces), len(spaces)
        kinds = {
            kind for kind in set(map(type, held)) if issubclass(kind, type) or self._owns(kind)
        }
        owners = _by_id(each for each in held if type(each) in kinds)
        spaces += [each for each in gc.get_referents(*owners.values()) if type(each) is dict]
        held += gc.get_referents(*spaces[modules:])
        tables = _by_id(each for each in held if type(each) in (dict, list))
        tables.pop(id(sys.modules), None)
        return _Candidates([*owners.values(), *spaces, *filter(gc.is_tracked, tables.values())])

    def _owns(self, kind: type) -> bool:
        package = str(kind.__module__).partition(".")[0]
        return package in self._packages and not issubclass(kind, ModuleType)

    def _is_near(self, value: Any) -> bool:
        if issubclass(type(value), type):
            return vars(value).get("__module__") in self._modules
        return gc.is_tracked(value) and value is not sys.modules and value is not __builtins__

    def links_to(
        self,
        values: list[Any],
        ours: list[Any],
        recorded: dict[Place, int],
        has_copies: bool,
        shallow: Collection[int],
    ) -> Links:
        """The links to each value. This empties `values`.

        References from `ours`, and those that `recorded` gives by place and id, are of no interest.
        `has_copies` says that other modules may well have imported a value. The values whose ids
        are in `shallow` are looked for in the likely places only.
        """
        holders: dict[int, Any] = {}
        values[:] = _by_id(values).values()
        values[:] = cpython_gc.held_elsewhere(values, ours, recorded.values())
        wanted = set(map(id, values))
        for tier in "_young", *(_TIERS if has_copies else _TIERS[:1]):
            if values:
                holders |= _by_id(cpython_gc.referrers(values, getattr(self, tier)))
                values[:] = cpython_gc.held_elsewhere(values, [*ours, *holders.values()])
        values[:] = [value for value in values if id(value) not in shallow]
        holders |= _by_id(cpython_gc.referrers(values))
        values.clear()
        ignored = set(map(id, ours))
        return _links((h for key, h in holders.items() if key not in ignored), wanted, recorded)

    def _is_library(self, holder: Any) -> bool:
        """False of the user's namespace, which may only borrow what a library's class owns."""
        name = module_of(holder)
        return not name or name.partition(".")[0] in self._packages or cpython.is_installed(name)

    def chains(self, links: Iterable[Link]) -> dict[Link, list[Chain]]:
        """For each link, the chains from it that end in something with a name."""
        found: dict[Link, list[Chain]] = defaultdict(list)
        level: list[tuple[Link, ...]] = [(link,) for link in links]
        seen: set[object] = set()
        while level := [each for each in level if not _ends(each, found)]:
            above: Links = {}
            tops = _tops(level, above)
            for tier in _TIERS:
                if tops:
                    likely = _by_id(cpython_gc.referrers(tops, getattr(self, tier)))
                    above |= _links(filter(self._is_library, likely.values()), set(map(id, tops)))
                    likely.clear()
                    tops = _tops(level, above)
            # An object of a class that someone wrote belongs to that class, if no module has it.
            for each in level:
                kind = type(each[-1].holder)
                if id(each[-1].holder) not in above and not _is_standard(kind):
                    name = f"<{kind.__qualname__} object>"
                    found[each[0]].append(Chain(each, str(kind.__module__), name, is_loose=True))
            tops[:] = [top for top in tops if _is_standard(type(top))]
            above |= _links(cpython_gc.referrers(tops), set(map(id, tops)))
            tops.clear()
            longer = {
                (each[0], link.place): (*each, link)
                for each in level
                for link in above.get(id(each[-1].holder), ())[:_MAX_BRANCHES]
                if len(each) < _MAX_LINKS
            }
            level = [each for key, each in longer.items() if key not in seen]
            seen.update(longer)
        return found


def _by_id(values: Iterable[Any]) -> dict[int, Any]:
    return {id(value): value for value in values}


def _tops(level: list[tuple[Link, ...]], resolved: Collection[int]) -> list[Any]:
    tops = _by_id(links[-1].holder for links in level)
    return [top for key, top in tops.items() if key not in resolved]


def _is_standard(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in sys.stdlib_module_names


def _ends(links: tuple[Link, ...], found: dict[Link, list[Chain]]) -> bool:
    top = links[-1].holder
    if module := module_of(top):
        name = module
    elif issubclass(type(top), type):
        module, name = top.__module__, f"{top.__module__}.{top.__qualname__}"
    elif type(top) is FunctionType and "<" not in top.__code__.co_qualname:
        module = top.__globals__.get("__name__")
        name = f"{module}.{top.__code__.co_qualname}"
    else:
        return False
    found[links[0]].append(Chain(links, str(module), name))
    return True


def module_of(space: Any) -> str | None:
    """The name of the loaded module whose namespace this is."""
    name = space.get("__name__") if type(space) is dict else None
    return name if isinstance(name, str) and namespace(sys.modules.get(name)) is space else None


def _links(holders: Iterable[Any], wanted: set[int], skip: Collection[Place] = ()) -> Links:
    found: Links = defaultdict(list)
    for holder in holders:
        for key, held in _references(holder, wanted):
            is_inert = isinstance(key, str) and key.startswith(_NEVER_CALLED)
            if not is_inert and (id(holder), key) not in skip:
                found[held].append(Link(holder, key))
    return found


def _references(holder: Any, wanted: set[int]) -> list[tuple[Any, int]]:
    """The key and the id of each wanted object that `holder` could call or hand out."""
    kind = type(holder)
    is_ours = str(kind.__module__).startswith("underlay_")
    is_running = issubclass(kind, (FrameType, GeneratorType)) or cpython_gc.is_unfinished(holder)
    if is_ours or is_running or issubclass(kind, ModuleType):
        return []
    space = namespace(holder)
    pairs: list[tuple[Any, Any]] = [("__dict__", space)]
    if issubclass(kind, dict):
        pairs += dict.copy(holder).items()
    elif issubclass(kind, (list, tuple)):
        pairs += enumerate(holder)
    elif parts := next((names for base, names in _PARTS.items() if issubclass(kind, base)), None):
        pairs += [(name, getattr(holder, name)) for name in parts]
    elif not issubclass(kind, type):
        held = _by_id(each for each in gc.get_referents(holder) if each is not kind)
        # Until its `__dict__` is first asked for, an instance refers to its attributes itself.
        named = {id(value): name for name, value in space.items()}
        held.pop(id(space), None)
        pairs += [(named.get(key), value) for key, value in held.items()] or space.items()
    return [(key, id(value)) for key, value in pairs if id(value) in wanted]
