"""Sorting the holders of a function: those that follow a patch, those that stay as they are, and
those that the user must be told of."""

import functools
import sys
from collections.abc import Sequence, Set
from types import CellType, MethodType, ModuleType
from typing import Any

from .._libraries.cpython import is_installed, namespace
from .aliases import is_copy
from .heap import Chain, Link, Links, Search, module_of
from .hooks import hook_slots, library_uses
from .members import Member, module_name
from .slots import Argument, Attribute, Default, Item, Place, Slot


class Holders:
    """The holders of the function with the id `value`, as a patch of `base` sees them.

    Attributes:
        author: The module in which the replacement was written.
        earlier: If the function is the replacement, the places that held it before it was applied.
        slots: Variables, entries and defaults that follow the patch.
        hooks: Bound methods that do. No record is kept of them, as it would keep a model alive.
        unreached: The name of each holder in a library that cannot follow.
    """

    def __init__(self, base: Member, author: str, value: int, earlier: Set[Place] | None) -> None:
        self.base, self.author, self.value, self.earlier = base, author, value, earlier
        self.slots: list[Slot] = []
        self.hooks: list[Slot] = []
        self.unreached: dict[Place, str] = {}
        self.module = module_name(base.target)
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

    def is_alias(self, slot: Slot) -> bool:
        base = self.base
        return isinstance(base.target, ModuleType) and is_copy(
            (slot.owner, slot.key), (base.target, base.name), base.stored, self.earlier
        )

    def add_hooks(self, links: list[Link]) -> list[Link]:
        """Take the links that lead to bound methods of instances, and return those left to sort."""
        target, name = self.base.target, self.base.name
        settled = {Attribute(target, name).place, *(self.earlier or ())}
        instances = {}
        for link in links if isinstance(target, type) else ():
            if type(link.holder) is MethodType and link.place not in settled:
                receiver = link.holder.__self__
                cls: Any = receiver if issubclass(type(receiver), type) else type(receiver)
                if target not in cls.__mro__:
                    settled.add(link.place)
                elif cls is not receiver:
                    instances[id(receiver)] = receiver
        for instance in instances.values():
            # A copy on the instance that no hook or library uses is the user's own.
            settled.update((id(held), "__func__") for held in namespace(instance).values())
            for slot in hook_slots(instance, name, self.value, self.package, self.is_users):
                self.hooks.append(slot)
                settled |= {slot.place, (id(slot.read()), "__func__")}
        if isinstance(self.base.function, type):  # every method that says `super()` holds its class
            links = [link for link in links if link.key is not None]
        return [link for link in links if link.place not in settled]

    def add(self, link: Link, chains: list[Chain]) -> None:
        """Sort any other link, by the chains that lead from it to something with a name."""
        if module := module_of(link.holder):
            variable = Attribute.of(sys.modules[module], link.key)
            if self.is_alias(variable):
                self.slots.append(variable)
                return
            if module == self.home != self.module or not self.is_wide:  # it was imported from there
                return
        is_bound = type(link.holder) is MethodType
        for chain in chains:
            slot = None if module or chain.is_loose else _slot(chain.links[is_bound:])
            if not (slot and self.covers(chain.module)):
                if self._is_worth_a_warning(chain):
                    self.unreached.setdefault(link.place, str(chain))
            elif is_bound:
                self.hooks.append(slot)
            else:
                self.slots.append(slot)
                return

    def _is_worth_a_warning(self, chain: Chain) -> bool:
        original, module = self.base.function, chain.module
        if any(link.holder is original for link in chain.links):
            return False  # the original's reference to itself
        if isinstance(original, type) and isinstance(chain.links[0].holder, (tuple, CellType)):
            return False  # bases, `isinstance` checks and type arguments
        if chain.is_loose:
            # What an object's own class never mentions, or another library keeps deep in one, was
            # most likely put there by the user.
            keys = [link.key for link in chain.links if link.key not in ("__dict__", "__func__")]
            if not (keys and library_uses(type(chain.links[-1].holder), keys[-1], self.package)):
                return False
            if len(keys) > 1:
                return self.covers(module)
        is_library = is_installed(module) and not self.is_users(module)
        return self.covers(module) or (self.is_wide and is_library)


def sort(search: Search, wanted: Sequence[Holders], links: Links) -> None:
    """Fill in each of `wanted` from the links to its function."""
    rest = [(each, link) for each in wanted for link in each.add_hooks(links[each.value])]
    chains = search.chains({link for _, link in rest})
    for each, link in rest:
        each.add(link, chains[link])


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
