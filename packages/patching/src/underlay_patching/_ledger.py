"""Storing and removing planned patches, with their copies. Call everything here under the lock."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from . import _aliases
from ._layers import ABSENT, Layer, Stack
from ._members import Member, declared, label, stored_member
from ._plans import Plan
from ._reach import namespace, reached


@dataclass(eq=False)
class Entry:
    """A plan in force, and every attribute that it has changed: the target's first."""

    plan: Plan
    stacks: list[Stack] = field(default_factory=list)
    # Where the replacement already was, in its own module above all. Those are not copies.
    homes: list[_aliases.Place] = field(default_factory=list)

    @property
    def has_copies(self) -> bool:
        return self.plan.request.aliases and isinstance(self.plan.base.target, ModuleType)

    def beneath(self) -> Any:
        """The function under this layer, to be called as the replacement is."""
        base, own = self.plan.base, self.stacks[0]

        def read(stack: Stack) -> Any:
            return own.layer_of(self).beneath if stack is own else stack.read()

        member: Member = stored_member(base.target, base.name, read) or base
        return member.callable(self.plan.with_receiver)


_entries: list[Entry] = []


def install(plan: Plan) -> Entry:
    entry, base = Entry(plan), plan.base
    _adopt_late_copies(base)
    stack = Stack.of(base.target, base.name)
    copies = []
    if entry.has_copies:
        entry.homes = _aliases.holders(plan.stored)
        copies = _copies(entry, stack)
    for each in stack, *copies:  # only the first can fail, on a metaclass that forbids it
        each.push(entry, plan.stored)
        entry.stacks.append(each)
    _entries.append(entry)
    return entry


def remove(entry: Entry) -> list[str]:
    """Undo an entry. Returns the attributes that were left, as someone else has changed them."""
    _adopt_late_copies(entry.plan.base)
    _entries.remove(entry)
    return [f"{label(s.target)}.{s.name}" for s in entry.stacks if not s.remove(entry)]


def _copies(entry: Entry, stack: Stack) -> list[Stack]:
    base = entry.plan.base
    lower = [other for other in _entries if stack in other.stacks]
    homes = [home for other in (*lower, entry) for home in other.homes]
    values = {id(v): v for v in (base.stored, *(other.plan.stored for other in lower))}
    source = base.target, base.name
    places = [
        place
        for value in values.values()
        for place in _aliases.holders(value)
        if place != source
        and place not in homes
        and (
            any(Stack.of(*place) in other.stacks for other in lower)
            or _aliases.is_copy(place, source, base.stored, late=value is not base.stored)
        )
    ]
    if not places:
        return []
    # Rebinding a name through which any layer calls the original would make it call itself.
    replacements = [declared(other.plan.replacement)[1] for other in (*lower, entry)]
    used = reached(replacements, base.stored)
    return [Stack.of(m, name) for m, name in places if (id(namespace(m)), name) not in used]


def _adopt_late_copies(changing: Member) -> None:
    """Record the copies that were imported while a patch was in force, so that they are undone."""
    if not isinstance(changing.target, ModuleType):
        return
    for entry in _entries:
        base = entry.plan.base
        if base.name != changing.name or not entry.has_copies:
            continue
        own = entry.stacks[0]
        for place in _aliases.holders(entry.plan.stored):
            stack = Stack.of(*place)
            if stack.layers or place in entry.homes:
                continue
            if not _aliases.is_copy(place, (base.target, base.name), base.stored, late=True):
                continue
            for layer in own.layers[: own.layers.index(own.layer_of(entry)) + 1]:
                assert isinstance(layer.owner, Entry)
                beneath = base.stored if layer.beneath is ABSENT else layer.beneath
                stack.record(Layer(layer.owner, layer.value, beneath))
                layer.owner.stacks.append(stack)
