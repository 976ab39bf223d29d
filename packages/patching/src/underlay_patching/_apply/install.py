"""Putting replacements in force and taking them out, in their targets and in every other holder."""

import itertools
import weakref
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType
from typing import Any

from .._libraries.cpython import namespace
from .dependencies import dependencies, mentions, written_in
from .heap import Search
from .holders import Holders, Scope, sort
from .hooks import hook_slots, rebind, unbound
from .members import Member, declared, label, stored_member
from .slots import ABSENT, Attribute, Item, Journal, Layer, Slot


@dataclass(eq=False, slots=True)
class Entry:
    """One replacement: what to store and where, and while it is in force, what it has changed."""

    base: Member  # the library's own, beneath any patch
    slot: Slot
    replacement: Any  # as the user wrote it
    with_receiver: bool  # whether that takes `self` or `cls` first
    stored: Any
    aliases: bool
    module: str  # that owns the target
    variants: tuple[Any, ...] = ()
    handle: Any = None  # its `original` is kept equal to `beneath()`
    slots: tuple[Slot, ...] = ()  # the target's comes first
    homes: Set[object] = frozenset()  # where the replacement already was; those are not copies
    hooks: Set[object] = frozenset()  # the places of the bound methods that it has rebound
    found: Sequence[Holders] = ()  # by `survey`, for `install`

    @property
    def has_holders(self) -> bool:
        is_shared = isinstance(self.base.target, (type, ModuleType)) and callable(self.bare(ABSENT))
        return self.aliases and is_shared and self.base.kind != "property"

    def bare(self, stored: Any) -> Any:
        """A stored value as a registry or a bound method would hold it."""
        stored = self.base.stored if stored is ABSENT else stored
        return declared(stored)[1] if isinstance(self.base.target, type) else stored

    def holders(self, stored: Any, homes: Set[object] | None = None) -> Holders:
        scope = Scope(self.base, written_in(self.replacement, self.base.function))
        return Holders(scope, id(self.bare(stored)), homes)

    def beneath(self, as_held: bool = False) -> Member:
        """What lies under this layer. Holders never see a layer with `aliases=False`."""

        def read(slot: Slot) -> Any:
            top = slot.index(self) if slot is self.slots[0] else len(slot.layers)
            value = slot.layers[top].beneath if slot is self.slots[0] else slot.read()
            for layer in slot.layers[:top][::-1] if as_held else ():
                if layer.value is value and not layer.owner.aliases:
                    value = layer.beneath
            return value

        if isinstance(self.slot, Item):
            value = read(self.slots[0])
            return replace(self.base, stored=value, function=value)
        return stored_member(self.base.target, self.base.name, read) or self.base


# The entries in force, by the id of the library's function and by the id of their own.
_by_original: dict[int, tuple[Entry, ...]] = {}
_by_replacement: dict[int, tuple[Entry, ...]] = {}
# The handles last undone still hold their originals, which would otherwise cost a search.
_retired: deque[weakref.ref[Any]] = deque(maxlen=16)


def storing(value: object) -> tuple[Entry, ...]:
    """The entries in force whose replacement this is."""
    return _by_replacement.get(id(value), ())


def _related(entry: Entry) -> list[Entry]:
    """The entries in force that may share a holder with this one."""
    if isinstance(entry.base.target, ModuleType):
        others: Iterable[Entry] = _by_original.get(id(entry.base.stored), ())
    else:
        slots = (Attribute.of(cls, entry.base.name) for cls in entry.base.target.__mro__)
        others = (layer.owner for slot in slots for layer in slot.layers)
    return [other for other in others if other is not entry]


def survey(fresh: Sequence[Entry] = (), live: Collection[Entry] = ()) -> dict[Entry, Holders]:
    """One search: for `fresh` entries, the holders of their originals, which they keep in `found`;
    for `live` ones, and those related, whatever has taken the replacement since it was applied."""
    fresh = [entry for entry in fresh if entry.has_holders]
    related = [other for entry in fresh for other in _related(entry)]
    late = {e: e.holders(e.stored, e.homes) for e in (*live, *related) if e.has_holders}
    for entry in fresh:
        others = [late[other] for other in _related(entry) if other in late]
        entry.found = [entry.holders(entry.base.stored), *others]
    # The places that hold a replacement already must not be taken for late copies.
    homeless = [
        entry
        for entry, scope in ((entry, entry.found[0].scope) for entry in fresh)
        if isinstance(entry.base.target, ModuleType) or scope.covers(scope.author)
        if not storing(entry.bare(entry.stored))
    ]
    values = [entry.bare(ABSENT) for entry in fresh] + [entry.bare(entry.stored) for entry in late]
    # A package has the user's own function only where the user has registered it.
    users = [e for e in homeless if not e.found[0].scope.covers(e.found[0].scope.author)]
    shallow = {id(entry.bare(entry.stored)) for entry in users} - set(map(id, values))
    values += [entry.bare(entry.stored) for entry in homeless]
    values[:] = {id(value): value for value in values}.values()

    scopes = [each.scope for each in (*(entry.found[0] for entry in fresh), *late.values())]
    search = Search({scope.module for scope in scopes}, {scope.author for scope in scopes})
    # Other entries may hold these functions too: as their replacement, or as their `original`.
    groups = {id(group): group for e in (*fresh, *late) for group in _neighbours(e, e in late)}
    ours, known = _accounted({*fresh, *late, *itertools.chain(*groups.values())})
    has_copies = any(isinstance(scope.base.target, ModuleType) for scope in scopes)
    links = search.links_to(values, ours, known, has_copies, shallow)
    for value, found in links.items():
        links[value] = [link for link in found if link.place not in known]
    for entry in fresh:
        value = entry.bare(entry.stored)
        same = storing(value)
        entry.homes = same[0].homes if same else {link.place for link in links[id(value)]}
    sort(search, [*(entry.found[0] for entry in fresh), *late.values()], links)
    return late


def _neighbours(entry: Entry, is_live: bool) -> Iterator[tuple[Entry, ...]]:
    yield _by_original.get(id(entry.base.stored), ())
    if is_live:
        yield storing(entry.bare(entry.stored))


def _accounted(entries: Iterable[Entry]) -> tuple[list[Any], Counter[Any]]:
    """Our own records, and for each value and each place the references that are recorded there."""
    ours: list[Any] = [reference() for reference in list(_retired)]
    ours += list(map(namespace, ours))
    places: dict[tuple[int, Any], int] = {}
    for entry in entries:
        ours += [entry, entry.base, entry.variants, entry.handle, namespace(entry.handle)]
        if type(own := entry.replacement) is FunctionType:  # its way to the original, which stays
            ours += [vars(own), *(own.__closure__ or ())]
        for stored in entry.stored, entry.base.stored:
            if isinstance(stored, (staticmethod, classmethod)):
                ours += [stored, namespace(stored)]
        for slot in entry.slots or [entry.slot]:
            ours += slot.layers
            if type(slot.owner) in (dict, list) or isinstance(slot.owner, (type, ModuleType)):
                places[slot.place] = id(slot.read())
    return ours, Counter([*places.values(), *places])


def unreached(entry: Entry) -> tuple[list[str], list[str]]:
    """Of the holders that `survey` found in libraries, the names of those that cannot follow the
    patch, and the keys of the entries that stay because the replacement uses them."""
    found = entry.found[0] if entry.found else None
    entries = [slot for slot in found.slots if isinstance(slot, Item)] if found else []
    if not found or not (found.unreached or entries):
        return [], []
    used = dependencies([entry.replacement], entry.base.function)
    names = {name for place, name in found.unreached.items() if place not in used}
    return sorted(names), [repr(slot.key) for slot in entries if slot.place in used]


def adopt(journal: Journal, late: dict[Entry, Holders]) -> None:
    """Record the holders that took a replacement while it was in force, so that they are undone."""
    for entry, found in late.items():
        for slot in [slot.current() for slot in found.slots]:
            if not entry.slots or slot.layers or id(slot.read()) != found.value:
                continue
            own = entry.slots[0]
            layers = [
                Layer(layer.owner, entry.bare(layer.value), layer.owner.bare(layer.beneath))
                for layer in own.layers[: own.index(entry) + 1]
            ]
            slot.record(journal, tuple(layers))
            for layer in layers:
                journal.assign(layer.owner, slots=(*layer.owner.slots, slot))


def install(journal: Journal, entry: Entry, above: Entry | None = None) -> None:
    """Put an entry in force, on top or else directly `above` another, whose holders it shares."""
    own = entry.slot.current()
    if above:
        depths = {slot: len(slot.layers) - 1 - slot.index(above) for slot in above.slots}
    else:
        depths = {own: 0} | (_followers(entry, own) if entry.has_holders else {})
    # Only the first can fail, as on a metaclass or a registry that forbids it.
    for slot, depth in depths.items():
        slot.push(journal, entry, entry.stored if slot is own else entry.bare(entry.stored), depth)
    code = getattr(entry.replacement, "__code__", None)
    routes = (mentions(code)[1] if code else set()) - {entry.base.name}
    journal.assign(entry, slots=tuple(depths))
    # An earlier patch of the same set may have rebound them since they were found.
    beneath = entry.beneath(as_held=True).function
    hooks = [slot for slot in _hooks(entry, entry.found, beneath) if slot.key not in routes]
    for slot in hooks:
        rebind(journal, slot, entry.bare(entry.stored))
    journal.assign(entry, hooks={slot.place for slot in hooks})
    entry.found = ()
    for index, key in _indexes(entry):
        journal.put(index, key, (*index.get(key, ()), entry))
    _refresh(journal, entry, entry.slots)


def _indexes(entry: Entry) -> Iterator[tuple[dict[int, tuple[Entry, ...]], int]]:
    if isinstance(entry.base.target, (type, ModuleType)) or isinstance(entry.slot, Item):
        yield _by_replacement, id(entry.bare(entry.stored))
    yield _by_original, id(entry.base.stored)


def _followers(entry: Entry, own: Slot) -> dict[Slot, int]:
    """The other slots to change, each with the number of its own patches, which stay on top."""
    original, scope = entry.bare(ABSENT), entry.found[0].scope
    lower = [layer.owner for layer in own.layers]
    rebound = {slot for other in lower for slot in other.slots}
    found = [slot.current() for slot in entry.found[0].slots]
    depths = {slot: slot.depth_of(original) for slot in found}
    for other in _related(entry):
        for slot in other.slots:
            is_variable = isinstance(slot, Attribute)
            if scope.is_alias(slot) if is_variable else scope.covers(other.module):
                depths[slot] = slot.depth_of(
                    entry.bare(own.read()) if slot in rebound else original
                )
    followers = {
        slot: depth
        for slot, depth in depths.items()
        if depth is not None and slot.place != own.place and slot.place not in entry.homes
    }
    if not followers:
        return {}
    # Changing a slot through which any layer calls the original would make it call itself.
    used = dependencies([other.replacement for other in (*lower, entry)], original)

    def is_used(slot: Slot, depth: int) -> bool:
        covering = (each for layer in slot.layers[::-1][:depth] for each in layer.owner.slots)
        return any(each.place in used for each in (slot, *covering))

    return {slot: depth for slot, depth in followers.items() if not is_used(slot, depth)}


def _hooks(entry: Entry, found: Iterable[Holders], also: object = ABSENT) -> Iterator[Slot]:
    """The bound methods among `found` that are copies of this entry's attribute."""
    for holders in found:
        # One function may replace several methods of a class.
        twins = _by_replacement.get(holders.value, ()) if holders.hooks else ()
        others = {place for e in twins if e.base.name != entry.base.name for place in e.hooks}
        for slot in holders.hooks:
            held, target = slot.read(), entry.base.target
            receiver = getattr(held, "__self__", None)
            is_foreign = isinstance(target, type) and receiver is not None
            if is_foreign and target not in getattr(receiver, "__mro__", type(receiver).__mro__):
                continue
            if id(unbound(held)) in (holders.value, id(also)) and slot.place not in others:
                yield slot


def remove_all(journal: Journal, entries: Sequence[Entry]) -> list[str]:
    """Undo entries, the last first. Returns a sentence for each thing that could not be undone."""
    late = survey(live=entries)
    adopt(journal, late)
    by_value = {found.value: found for found in late.values()}
    left = [name for e in entries[::-1] for name in _remove(journal, e, late.get(e), by_value)]
    changed = f"someone else changed {', '.join(left)} after it was patched; that change stays"
    kept = sorted({name for found in late.values() for name in found.unreached.values()})
    held = f"undo cannot reach {', '.join(kept)}, which took the replacement and keeps it"
    return [changed] * bool(left) + [held] * bool(kept)


def _remove(
    journal: Journal, entry: Entry, late: Holders | None, by_value: dict[int, Holders]
) -> list[str]:
    """Undo an entry. Returns the slots that were left, as someone else has changed them."""
    base, beneath, slots = entry.base, entry.beneath(as_held=True), entry.slots
    own, is_hooked = slots[0], False
    # The same function may have been applied twice, and then still runs.
    if late and [layer.value for layer in own.layers].count(entry.stored) == 1:
        for slot in list(_hooks(entry, [late])):
            rebind(journal, slot, beneath.function)
            if id(beneath.function) in by_value:  # a patch that is about to be undone too
                by_value[id(beneath.function)].hooks.append(slot)
    elif entry.aliases and not isinstance(base.target, (type, ModuleType)):
        is_users = entry.holders(ABSENT).scope.is_users
        for slot in hook_slots(base.target, base.name, id(entry.stored), "", is_users):
            if slot.place != own.place:
                journal.write(slot, beneath.callable(with_receiver=False))
                is_hooked = True
    left = [slot for slot in slots if not slot.remove(journal, entry)]
    journal.assign(entry, slots=())
    _retired.append(weakref.ref(entry.handle))
    for index, key in _indexes(entry):
        rest = list(index[key])
        del rest[-1 if rest[-1] is entry else rest.index(entry)]
        journal.put(index, key, tuple(rest) or ABSENT)
    _refresh(journal, entry, slots)
    return [] if is_hooked else [_name(slot, entry) for slot in left]


def _name(slot: Slot, entry: Entry) -> str:
    if isinstance(slot, Attribute):
        return f"{label(slot.owner)}.{slot.key}"
    return entry.base.name if slot.place == entry.slot.place else f"a holder of {entry.base.name}"


def _refresh(journal: Journal, changed: Entry, slots: Iterable[Slot]) -> None:
    # `original` is a plain attribute, kept up to date here, because replacements read it on
    # every call, under `torch.compile` too.
    target = changed.base.target
    heirs = _by_original.get(id(changed.base.stored), ()) if isinstance(target, type) else ()
    heirs = tuple(e for e in heirs if target in e.base.classes)
    for entry in itertools.chain((layer.owner for slot in slots for layer in slot.layers), heirs):
        journal.assign(entry.handle, original=entry.beneath().callable(entry.with_receiver))
