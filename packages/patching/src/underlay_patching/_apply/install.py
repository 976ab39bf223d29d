"""Storing and removing planned patches, with their copies. Call everything here under the lock."""

import itertools
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from . import aliases
from .dependencies import namespace, reached
from .members import Member, label, stored_member
from .slots import ABSENT, Stack


@dataclass(frozen=True)
class Plan:
    request: Any
    base: Member  # the library's own, beneath any patch
    replacement: Any  # as the user wrote it
    with_receiver: bool  # whether that takes `self` or `cls` first
    stored: Any
    warnings: tuple[str, ...] = ()


@dataclass(eq=False)
class Entry:
    """A plan in force, and every attribute that it has changed: the target's first."""

    plan: Plan
    stacks: list[Stack] = field(default_factory=list)
    # Where the replacement already was, in its own module above all. Those are not copies.
    homes: list[aliases.Place] = field(default_factory=list)

    @property
    def has_copies(self) -> bool:
        return self.plan.request.aliases and isinstance(self.plan.base.target, ModuleType)

    def beneath(self) -> Any:
        """The function under this layer, to be called as the replacement is."""
        base, own = self.plan.base, self.stacks[0]

        def read(stack: Stack) -> Any:
            return own.layer_of(self).beneath if stack is own else stack.read()

        member = stored_member(base.target, base.name, read) or base
        return member.callable(self.plan.with_receiver)


_entries: list[Entry] = []


def install(plan: Plan) -> Entry:
    entry, base = Entry(plan), plan.base
    adopt_late_copies(base)
    stack = Stack.of(base.target, base.name)
    copies = {}
    if entry.has_copies:
        entry.homes = [p for p in aliases.holders(plan.stored) if not Stack.of(*p).layers]
        copies = _copies(entry, stack)
    # Only the first can fail, on a metaclass that forbids it.
    for each, depth in (stack, 0), *copies.items():
        each.push(entry, plan.stored, base.stored, depth)
        entry.stacks.append(each)
    _entries.append(entry)
    return entry


def remove(entry: Entry) -> list[str]:
    """Undo an entry. Returns the attributes that were left, as someone else has changed them."""
    adopt_late_copies(entry.plan.base)
    _entries.remove(entry)
    return [f"{label(s.target)}.{s.name}" for s in entry.stacks if not s.remove(entry)]


def _copies(entry: Entry, stack: Stack) -> dict[Stack, int]:
    """The copies to rebind, each with the number of its own patches, which stay on top."""
    base, source = entry.plan.base, (stack.target, stack.name)
    lower = [other for other in _entries if stack in other.stacks]
    rebound = {each for other in lower for each in other.stacks}
    depths = {
        (each.target, each.name): each.depth_of(stack.read() if each in rebound else base.stored)
        for other in _entries
        if isinstance(other.plan.base.target, ModuleType)
        for each in other.stacks
    }
    depths |= {place: 0 for place in aliases.holders(base.stored) if place not in entry.homes}
    found = {
        Stack.of(*place): depth
        for place, depth in depths.items()
        if depth is not None and place != source and aliases.is_copy(place, source, base.stored)
    }
    if not found:
        return {}
    # Rebinding a name through which any layer calls the original would make it call itself.
    used = reached([other.plan.replacement for other in (*lower, entry)], base.stored)

    def is_used(copy: Stack, depth: int) -> bool:
        covering = [layer.owner for layer in copy.layers[::-1][:depth]]
        routes = [copy, *(each for other in _entries if other in covering for each in other.stacks)]
        return any((id(namespace(each.target)), each.name) in used for each in routes)

    return {copy: depth for copy, depth in found.items() if not is_used(copy, depth)}


def adopt_late_copies(changing: Member) -> None:
    """Record the copies that were imported while a patch was in force, so that they are undone."""

    def is_affected(plan: Plan) -> bool:  # by value too, as a copy may go by another name
        same = changing.stored is plan.base.stored or changing.stored is plan.stored
        return same or changing.name == plan.base.name

    entries = [entry for entry in _entries if entry.has_copies and is_affected(entry.plan)]
    if not entries or not isinstance(changing.target, ModuleType):
        return
    places = aliases.holders(*(entry.plan.stored for entry in entries))
    for entry, place in itertools.product(entries, places):
        base, own, stack = entry.plan.base, entry.stacks[0], Stack.of(*place)
        if stack.layers or stack.read() is not entry.plan.stored:
            continue
        if not aliases.is_copy(place, (base.target, base.name), base.stored, entry.homes):
            continue
        for layer in own.layers[: own.layers.index(own.layer_of(entry)) + 1]:
            assert isinstance(layer.owner, Entry)
            beneath = layer.base if layer.beneath is ABSENT else layer.beneath
            stack.record(replace(layer, beneath=beneath))
            layer.owner.stacks.append(stack)
