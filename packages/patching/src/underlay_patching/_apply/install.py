"""Putting replacements in force and taking them out, in their targets and in every other holder."""

import weakref
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any

from .._libraries.cpython import namespace
from .dependencies import dependencies, mentions, written_in
from .heap import Search
from .holders import Holders, sort
from .hooks import hook_slots, rebind, unbound
from .members import Member, class_of, declared, label, stored_member
from .slots import ABSENT, Attribute, Item, Journal, Layer, Place, Slot

# For overrides in force, what has taken their replacements since they were applied.
Copies = dict["Override", Holders]


@dataclass(eq=False, slots=True)
class Override:
    """One replacement: what to store and where, and while it is in force, what it has changed."""

    base: Member  # the library's own, beneath any patch
    slot: Slot
    module: str  # that owns the target
    replacement: Any  # as the user wrote it
    with_receiver: bool  # whether that takes `self` or `cls` first
    stored: Any
    aliases: bool
    variants: tuple[Any, ...] = ()
    handle: Any = None  # its `original` is kept equal to `beneath()`
    # What `survey` has found, until `install`:
    holders: Holders | None = None  # of the original
    copies: Copies = field(default_factory=dict)  # for the patches that may share a holder
    # What `undo` needs:
    earlier: Set[Place] = frozenset()  # where the replacement already was; those are not copies
    slots: tuple[Slot, ...] = ()  # the target's comes first
    hooks: Set[Place] = frozenset()  # the bound methods that it has rebound

    def bare(self, stored: Any) -> Any:
        """A stored value as a registry or a bound method would hold it."""
        stored = self.base.stored if stored is ABSENT else stored
        return declared(stored)[1] if isinstance(self.base.target, type) else stored

    @property
    def old(self) -> Any:
        return self.bare(self.base.stored)

    @property
    def new(self) -> Any:
        return self.bare(self.stored)

    @property
    def is_shared(self) -> bool:
        return isinstance(self.base.target, (type, ModuleType))

    @property
    def has_holders(self) -> bool:
        is_function = callable(self.old) and self.base.kind != "property"
        return self.aliases and self.is_shared and is_function

    def holders_of(self, value: object, earlier: Set[Place] | None = None) -> Holders:
        author = written_in(self.replacement, self.base.function)
        return Holders(self.base, author, id(value), earlier)

    def beneath(self, as_held: bool = False) -> Member:
        """What lies under this layer, or would. Holders never see a layer with `aliases=False`."""

        def read(slot: Slot) -> Any:
            top = slot.index(self) if slot in self.slots[:1] else len(slot.layers)
            value = slot.stack()[top]
            for layer in slot.layers[:top][::-1] if as_held else ():
                if layer.value is value and not layer.owner.aliases:
                    value = layer.beneath
            return value

        if isinstance(self.slot, Item):
            value = read(self.slot.current())
            return replace(self.base, stored=value, function=value)
        return stored_member(self.base.target, self.base.name, read) or self.base


# The overrides in force, by the id of the library's function and by the id of their own.
_by_original: dict[int, tuple[Override, ...]] = {}
_by_replacement: dict[int, tuple[Override, ...]] = {}
# The handles last undone still hold their originals, which would otherwise cost a search.
_retired: deque[weakref.ref[Any]] = deque(maxlen=16)


def storing(value: object) -> tuple[Override, ...]:
    """The overrides in force whose replacement this is."""
    return _by_replacement.get(id(value), ())


def _indexes(override: Override) -> Iterator[tuple[dict[int, tuple[Override, ...]], int]]:
    if override.is_shared or isinstance(override.slot, Item):
        yield _by_replacement, id(override.new)
    yield _by_original, id(override.base.stored)


def _related(base: Member) -> Sequence[Override]:
    """The overrides in force that may share a holder with a patch of `base`."""
    if isinstance(base.target, ModuleType):
        return _by_original.get(id(base.stored), ())
    slots = (Attribute.of(cls, base.name) for cls in base.target.__mro__)
    return [layer.owner for slot in slots for layer in slot.layers]


def survey(fresh: Sequence[Override] = (), live: Collection[Override] = ()) -> Copies:
    """One search of the heap, which prepares `fresh` overrides for `install`, and returns the
    copies of `live` ones and of those related."""
    found = {each: each.holders_of(each.old) for each in fresh if each.has_holders}
    live = [*live, *(other for each in found for other in _related(each.base))]
    copies = {each: each.holders_of(each.new, each.earlier) for each in live if each.has_holders}
    values = [each.old for each in found] + [each.new for each in copies]
    needed, shallow = set(map(id, values)), set()
    for each, holders in found.items():
        each.holders = holders
        each.copies = {other: copies[other] for other in _related(each.base) if other in copies}
        # The places that hold the replacement already must not be taken for copies later. A
        # package has the user's own function only where the user has registered it.
        is_users = not holders.covers(holders.author)
        if (isinstance(each.base.target, ModuleType) or not is_users) and not storing(each.new):
            values.append(each.new)
            if is_users:
                shallow.add(id(each.new))

    wanted = [*found.values(), *copies.values()]
    search = Search({each.module for each in wanted}, {each.author for each in wanted})
    is_imported = any(isinstance(each.base.target, ModuleType) for each in wanted)
    links = search.links_to(values, *_records(found, copies), is_imported, shallow - needed)
    for each in found:
        same = storing(each.new)
        each.earlier = same[0].earlier if same else {link.place for link in links[id(each.new)]}
    sort(search, wanted, links)
    return copies


def _records(fresh: Iterable[Override], live: Copies) -> tuple[list[Any], dict[Place, int]]:
    """Our own objects that hold these overrides' functions, and the id in each place that we have
    on record. Other overrides hold them too, as their replacement or as their `original`."""
    overrides = {*fresh, *live}
    for key in {id(each.base.stored) for each in overrides}:
        overrides.update(_by_original.get(key, ()))
    for key in {holders.value for holders in live.values()}:
        overrides.update(_by_replacement.get(key, ()))
    ours: list[Any] = [reference() for reference in list(_retired)]
    ours += list(map(namespace, ours))
    places = {}
    for each in overrides:
        ours += [each, each.base, each.variants, each.handle, namespace(each.handle)]
        if type(own := each.replacement) is FunctionType:  # its way to the original, which stays
            ours += [vars(own), *(own.__closure__ or ())]
        for stored in each.stored, each.base.stored:
            if isinstance(stored, (staticmethod, classmethod)):
                ours += [stored, namespace(stored)]
        for slot in each.slots or [each.slot]:
            ours += slot.layers
            if type(slot.owner) in (dict, list) or isinstance(slot.owner, (type, ModuleType)):
                places[slot.place] = id(slot.read())
    return ours, places


def unreached(override: Override) -> tuple[list[str], list[str]]:
    """Of the holders that `survey` found in libraries, the names of those that cannot follow the
    patch, and the keys of the entries that stay because the replacement uses them."""
    found = override.holders
    entries = [slot for slot in found.slots if isinstance(slot, Item)] if found else []
    if not found or not (found.unreached or entries):
        return [], []
    used = dependencies([override.replacement], override.base.function)
    names = {name for place, name in found.unreached.items() if place not in used}
    return sorted(names), [repr(slot.key) for slot in entries if slot.place in used]


def adopt(journal: Journal, copies: Copies) -> None:
    """Give each copy of a replacement the layers of its source, so that it is undone too."""
    for override, found in copies.items():
        for slot in [slot.current() for slot in found.slots]:
            if not override.slots or slot.layers or id(slot.read()) != found.value:
                continue
            own = override.slots[0]
            layers = tuple(
                Layer(layer.owner, override.bare(layer.value), layer.owner.bare(layer.beneath))
                for layer in own.layers[: own.index(override) + 1]
            )
            slot.record(journal, layers)
            for layer in layers:
                journal.assign(layer.owner, slots=(*layer.owner.slots, slot))


def adopt_copies(value: object) -> bool:
    """If this is a replacement in force, put the library's own function beneath its copies."""
    if overrides := storing(value):
        Journal().commit(lambda journal: adopt(journal, survey(live=overrides)))
    return bool(overrides)


def install(journal: Journal, override: Override, above: Override | None = None) -> None:
    """Put an override in force, on top or else directly `above` another, with the same holders."""
    adopt(journal, override.copies)
    own = override.slot.current()
    if above:
        depths = {slot: len(slot.layers) - 1 - slot.index(above) for slot in above.slots}
    else:
        depths = {own: 0} | _followers(override, own)
    # Only the first can fail, as on a metaclass or a registry that forbids it.
    for slot, depth in depths.items():
        slot.push(journal, override, override.stored if slot is own else override.new, depth)
    journal.assign(override, slots=tuple(depths))

    code = getattr(override.replacement, "__code__", None)
    routes = (mentions(code)[1] if code else set()) - {override.base.name}
    found = filter(None, [override.holders, *override.copies.values()])
    # An earlier patch of the same set may have rebound them since they were found.
    beneath = override.beneath(as_held=True).function
    hooks = [slot for slot in _hooks(override.base, found, beneath) if slot.key not in routes]
    for slot in hooks:
        rebind(journal, slot, override.new)
    override.hooks, override.holders, override.copies = {slot.place for slot in hooks}, None, {}

    for index, key in _indexes(override):
        journal.put(index, key, (*index.get(key, ()), override))
    _refresh(journal, override.base, override.slots)


def _followers(override: Override, own: Slot) -> dict[Slot, int]:
    """The other slots to change, each with the number of its own patches, which stay on top."""
    if not (holders := override.holders):
        return {}
    original, lower = override.old, [layer.owner for layer in own.layers]
    rebound = {slot for other in lower for slot in other.slots}
    depths = {slot: slot.depth_of(original) for slot in map(Slot.current, holders.slots)}
    for other in _related(override.base):
        for slot in other.slots:
            is_variable = isinstance(slot, Attribute)
            if holders.is_alias(slot) if is_variable else holders.covers(other.module):
                held = override.bare(own.read()) if slot in rebound else original
                depths[slot] = slot.depth_of(held)
    followers = {
        slot: depth
        for slot, depth in depths.items()
        if depth is not None and slot.place != own.place and slot.place not in override.earlier
    }
    if not followers:
        return {}
    # Changing a slot through which any layer calls the original would make it call itself.
    used = dependencies([each.replacement for each in (*lower, override)], original)

    def is_used(slot: Slot, depth: int) -> bool:
        covering = (each for layer in slot.layers[::-1][:depth] for each in layer.owner.slots)
        return any(each.place in used for each in (slot, *covering))

    return {slot: depth for slot, depth in followers.items() if not is_used(slot, depth)}


def _hooks(base: Member, found: Iterable[Holders], also: object = ABSENT) -> Iterator[Slot]:
    """The bound methods among `found` that are copies of the attribute `base`."""
    for holders in found:
        # One function may replace several methods of a class.
        twins = _by_replacement.get(holders.value, ()) if holders.hooks else ()
        others = {place for twin in twins if twin.base.name != base.name for place in twin.hooks}
        for slot in holders.hooks:
            held, target = slot.read(), base.target
            receiver = getattr(held, "__self__", None) if isinstance(target, type) else None
            if receiver is not None and target not in class_of(receiver).__mro__:
                continue
            if id(unbound(held)) in (holders.value, id(also)) and slot.place not in others:
                yield slot


def remove_all(journal: Journal, overrides: Sequence[Override]) -> list[str]:
    """Undo overrides, the last first. Returns a sentence for each thing that had to stay."""
    copies = survey(live=overrides)
    adopt(journal, copies)
    by_value = {found.value: found for found in copies.values()}
    left = []
    for override in reversed(overrides):
        left += _remove(journal, override, copies.get(override), by_value)
    changed = f"someone else changed {', '.join(left)} after it was patched; that change stays"
    kept = sorted({name for found in copies.values() for name in found.unreached.values()})
    held = f"undo cannot reach {', '.join(kept)}, which took the replacement and keeps it"
    return [changed] * bool(left) + [held] * bool(kept)


def _remove(
    journal: Journal, override: Override, copies: Holders | None, by_value: dict[int, Holders]
) -> list[str]:
    """Undo one. Returns the slots that were left, as someone else has changed them."""
    base, beneath, slots = override.base, override.beneath(as_held=True), override.slots
    own, is_hooked = slots[0], False
    # The same function may have been applied twice, and then still runs.
    if copies and [layer.value for layer in own.layers].count(override.stored) == 1:
        for slot in list(_hooks(base, [copies])):
            rebind(journal, slot, beneath.function)
            if id(beneath.function) in by_value:  # a patch that is about to be undone too
                by_value[id(beneath.function)].hooks.append(slot)
    elif override.aliases and not override.is_shared:
        is_users = override.holders_of(override.stored).is_users
        for slot in hook_slots(base.target, base.name, id(override.stored), "", is_users):
            if slot.place != own.place:
                journal.write(slot, beneath.callable(with_receiver=False))
                is_hooked = True
    left = [slot for slot in slots if not slot.remove(journal, override)]
    journal.assign(override, slots=())
    _retired.append(weakref.ref(override.handle))
    for index, key in _indexes(override):
        rest = tuple(each for each in index[key] if each is not override)
        journal.put(index, key, rest or ABSENT)
    _refresh(journal, base, slots)

    def name(slot: Slot) -> str:
        if isinstance(slot, Attribute):
            return f"{label(slot.owner)}.{slot.key}"
        return base.name if slot is own else f"a holder of {base.name}"

    return [] if is_hooked else list(map(name, left))


def _refresh(journal: Journal, base: Member, slots: Iterable[Slot]) -> None:
    # `original` is a plain attribute, kept up to date here, because replacements read it on
    # every call, under `torch.compile` too.
    same = _by_original.get(id(base.stored), ()) if isinstance(base.target, type) else ()
    heirs = (each for each in same if base.target in class_of(each.base.target).__mro__)
    for each in chain((layer.owner for slot in slots for layer in slot.layers), heirs):
        journal.assign(each.handle, original=each.beneath().callable(each.with_receiver))
