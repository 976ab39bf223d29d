"""The state of an object that we know nothing special about."""

import copyreg
import sys
from typing import Any

from .libraries import library_named
from .tokens import Fields

_PROTOCOL = 4
# What `functools.update_wrapper` copies to an object that decorates a function.
_DESCRIPTIONS = frozenset({"__module__", "__doc__", "__annotations__"})


def attributes(value: Any) -> Fields:
    """Return what is in an object's `__dict__` and slots."""
    return _spread(object.__getstate__(value))


def _spread(state: Any) -> Fields:
    """Return a state by attribute names where it has them, so that paths can lead into it."""
    if state is None:
        return {}
    has_slots = type(state) is tuple and len(state) == 2 and type(state[1]) is dict
    if has_slots and (state[0] is None or type(state[0]) is dict):
        merged = {**(state[0] or {}), **state[1]}
        if len(merged) == len(state[0] or ()) + len(state[1]):
            state = merged
    if type(state) is dict and all(type(name) is str for name in state):
        noise = _DESCRIPTIONS if "__wrapped__" in state else ()
        return {name: part for name, part in state.items() if name not in noise}
    return {"<state>": state}


def pickled_state(value: Any) -> Fields:
    """Return what pickle would save of an object. It raises for sockets, generators and such."""
    reducer = copyreg.dispatch_table.get(type(value))
    recipe: Any = reducer(value) if reducer else value.__reduce_ex__(_PROTOCOL)
    if isinstance(recipe, str):  # It goes by a name.
        home = getattr(value, "__module__", None)
        if home is None or library_named(home):
            return {"<name>": recipe, "<module>": sys.modules.get(str(home))}
        # A library's wrapper that took the name of the user's function.
        return {"<name>": recipe, **getattr(value, "__dict__", {})}
    maker, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    fields = _spread(state)
    if maker is not copyreg.__newobj__:  # type: ignore[attr-defined]
        fields["<maker>"] = maker
    fields["<arguments>"] = arguments
    if items is not None:
        fields["<items>"] = list(items)
    if pairs is not None:
        pairs = list(pairs)
        named = all(type(name) is str for name, _ in pairs)
        fields["<pairs>"] = dict(pairs) if named and len(dict(pairs)) == len(pairs) else pairs
    return fields
