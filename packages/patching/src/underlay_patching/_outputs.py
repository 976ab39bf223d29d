"""For replacement `forward` methods that must suit several releases of transformers."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ._errors import warn

_Output = TypeVar("_Output")
_reported: set[tuple[object, frozenset[str]]] = set()


def process_return(output_class: Callable[..., _Output], return_dict: Mapping[str, Any]) -> _Output:
    """Build `output_class(**return_dict)`, less the fields that the class no longer has.

    Dropping gives one `PatchWarning` for a class and its fields. Any other error is raised.

    >>> from collections import namedtuple
    >>> process_return(namedtuple("Output", "loss"), {"loss": 0.5})
    Output(loss=0.5)
    """
    try:
        return output_class(**return_dict)
    except TypeError:
        parameters = inspect.signature(output_class).parameters
        dropped = frozenset(return_dict.keys() - parameters.keys())
        if not dropped or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            raise
    output = output_class(**{k: v for k, v in return_dict.items() if k not in dropped})
    if (output_class, dropped) not in _reported:
        _reported.add((output_class, dropped))
        warn(f"{type(output).__name__} has no {', '.join(map(repr, sorted(dropped)))}; left out")
    return output


def process_output_options(
    self: Any, locals_items: Mapping[str, Any] | Iterable[tuple[str, Any]], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Copy `output_attentions` and `output_hidden_states` from `locals()` into `kwargs`.

    One that is in neither is `False`, and `None` is taken from `self.config`. Returns `kwargs`.

    >>> process_output_options(None, {"output_attentions": True}, {})
    {'output_attentions': True, 'output_hidden_states': False}
    """
    given = dict(locals_items)
    for name in "output_attentions", "output_hidden_states":
        value = given.get(name, kwargs.get(name, False))
        kwargs[name] = getattr(self.config, name) if value is None else value
    return kwargs
