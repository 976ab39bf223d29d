"""Sorting the holders of a function: those that follow a patch, those that stay as they are, and
those that the user must be told of."""

import functools
import sys
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from types import CellType, MethodType, ModuleType
from typing import Any

from .._libraries.cpython import is_installed, namespace
from .aliases import is_copy
from .heap import Chain, Link, Search, module_of
from .hooks import hook_slots, library_uses
from .members import Member, module_name
from .slots import Argument, Attribute, Default, Item, Slot


class Scope:
    """How far a patch of `base` extends, and whose code is the user's own."""

    def __init__(self, base: Member, author: str) -> None:
        self.base, self.author, self.module = base, author, module_name(base.target)
        self.package = "" if self.module == "__main__" else self.module.partition(".")[0]
        self.home = str(getattr(base.function, "__module__", None))
        # A module that only imported the name, or a class that only inherits it, is patched alone.
        if isinstance(base.target, ModuleType):
            name = str(getattr(base.function, "__name__", ""))
            is_imported = Attribute.of(sys.modules.get(self.home), name).unpatched() is base.stored
            is_own = f"{self.home}.".startswith(f"{self.module}.") or "._C" in self.home
            self.is_wide = is_own or not is_imported
        else:
            self.is_wide = Attribute.of(base.target, base.name).unpatched() is base.stored

    def is_users(self, module: str) -> bool:
        top = module.partition(".")[0]
        is_authors = top == self.author.partition(".")[0] and top != self.package
        return is_authors or module == "__main__" or (module == self.author != self.module)

    def covers(self, module: str) -> bool:
        """Whether the registries, partials and defaults of a module follow the patch."""
        if not self.package or self.is_users(module):
            return False
        if self.is_wide:
            return module.partition(".")[0] == self.package
        return module == self.module and isinstance(self.base.target, ModuleType)

    def is_library(self, module: str) -> bool:
        return self.covers(module) or (
            self.is_wide and is_installed(module) and not self.is_users(module)
        )

    def is_alias(self, slot: Slot, homes: Set[object] | None = None) -> bool:
        base = self.base
        return isinstance(base.target, ModuleType) and is_copy(
            (slot.owner, slot.key), (base.target, base.name), base.stored, homes
        )


@dataclass(eq=False)
class Holders:
    """The holders of the function with the id `value`, as one patch sees them.

    Attributes:
        homes: For a replacement, the places that held it before it was applied.
        slots: Variables, entries and defaults that follow the patch.
        hooks: Bound methods that do. No record is kept of them, as it would keep a model alive.
        unreached: The place and the name of each holder in a library that cannot follow.
    """

    scope: Scope
    value: int
    homes: Set[object] | None = None
    slots: list[Slot] = field(default_factory=list)
    hooks: list[Slot] = field(default_factory=list)
    unreached: dict[tuple[int, Any], str] = field(default_factory=dict)


def sort(search: Search, wanted: Sequence[Holders], links: dict[int, list[Link]]) -> None:
    """Fill in each of `wanted` from the links to its function."""
    rest = [(each, _beyond_hooks(each, links.get(each.value, []))) for each in wanted]
    chains = search.chains({link for _, found in rest for link in found})
    for each, found in rest:
        for link in found:
            _place(each, link, chains[link])


def _beyond_hooks(holders: Holders, links: list[Link]) -> list[Link]:
    scope, target = holders.scope, holders.scope.base.target
    settled: set[object] = {Attribute(target, scope.base.name).place, *(holders.homes or ())}
    instances = {}
    for link in links:
        if type(link.holder) is MethodType and link.place not in settled:
            receiver = link.holder.__self__
            cls: Any = receiver if issubclass(type(receiver), type) else type(receiver)
            if isinstance(target, type) and target not in cls.__mro__:
                settled.add(link.place)
            elif isinstance(target, type) and cls is not receiver:
                instances[id(receiver)] = receiver
    for instance in instances.values():
        name = scope.base.name
        # A copy on the instance that no hook or library uses is the user's own.
        settled.update((id(held), "__func__") for held in namespace(instance).values())
        for slot in hook_slots(instance, name, holders.value, scope.package, scope.is_users):
            holders.hooks.append(slot)
            settled |= {slot.place, (id(slot.read()), "__func__")}
    if isinstance(scope.base.function, type):  # every method that says `super()` holds its class
        links = [link for link in links if link.key is not None]
    return [link for link in links if link.place not in settled]


def _place(holders: Holders, link: Link, chains: list[Chain]) -> None:
    scope = holders.scope
    is_bound = type(link.holder) is MethodType
    if name := module_of(link.holder):
        slot = Attribute.of(sys.modules[name], link.key)
        if scope.is_alias(slot, holders.homes):
            return holders.slots.append(slot)
        if name == scope.home != scope.module or not scope.is_wide:  # where it was imported from
            return None
    for chain in chains:
        place = _slot(chain.links[is_bound:]) if not (name or chain.is_loose) else None
        if place and scope.covers(chain.module):
            (holders.hooks if is_bound else holders.slots).append(place)
            if not is_bound:
                return None
        elif _is_worth_a_warning(chain, scope):
            holders.unreached.setdefault(link.place, str(chain))
    if holders.slots and holders.slots[-1].place == link.place:
        holders.unreached.pop(link.place, None)
    return None


def _is_worth_a_warning(chain: Chain, scope: Scope) -> bool:
    first = chain.links[0].holder
    if any(link.holder is scope.base.function for link in chain.links):
        return False  # the original's reference to itself
    if isinstance(scope.base.function, type) and isinstance(first, (tuple, CellType)):
        return False  # bases, `isinstance` checks and type arguments
    if chain.is_loose:
        # What an object's own class never mentions, or another library keeps deep in one, was
        # most likely put there by the user.
        keys = [link.key for link in chain.links if link.key not in ("__dict__", "__func__")]
        owner = type(chain.links[-1].holder)
        if not (keys and library_uses(owner, keys[-1], scope.package)):
            return False
        if len(keys) > 1:
            return scope.covers(chain.module)
    return scope.is_library(chain.module)


def _slot(links: Sequence[Link]) -> Slot | None:
    """The first link as a slot, if it is a registry's entry, a partial's part or a default."""
    if len(links) < 2:
        return None
    first, second = links[:2]
    if isinstance(first.holder, (dict, list)) and second.key != "__dict__":
        return Item.of(first.holder, first.key)
    if isinstance(first.holder, functools.partial) and first.key == "func":
        return Argument.of(first.holder, "func")
    if isinstance(second.holder, functools.partial) and second.key == "args":
        return Argument.of(second.holder, first.key)
    return Default.of(second.holder, first.key) if second.key == "__defaults__" else None


_references: dict[int, str] = {}


def reference_to(registry: object) -> str | None:
    """A `"module:name"` under which a registry can be found, in its own library if possible."""
    known = _references.get(id(registry), ":").split(":")
    if namespace(sys.modules.get(known[0])).get(known[1]) is registry:
        return ":".join(known)
    link = Link(registry, None)
    named = [
        (chain.module, str(chain)[len(chain.module) + 1 :])
        for chain in Search().chains([link])[link]
        if not chain.is_loose
    ]
    # A module joins the end of `sys.modules` when it is complete, so its importers come later.
    order = {name: index for index, name in enumerate(list(sys.modules))}
    named = [pair for pair in named if all(map(str.isidentifier, pair[1].split(".")))]
    named.sort(key=lambda pair: (not is_installed(pair[0]), order.get(pair[0], 0), pair[1]))
    if named:
        _references[id(registry)] = ":".join(named[0])
    return ":".join(named[0]) if named else None
