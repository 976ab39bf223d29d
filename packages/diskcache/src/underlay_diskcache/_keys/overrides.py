"""What users tell us: how to key a class, and that an object will not change."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from .tokens import ATOMS

T = TypeVar("T")

registered: dict[type, Callable[[Any], object]] = {}

frozen: dict[int, tuple[object, dict[Any, Any]]] = {}
"""By id: a reference to the object, and the walker's notes on it."""


def register_key(cls: type[T], fn: Callable[[T], object]) -> None:
    """Key every instance of `cls`, and of its subclasses, by what `fn(instance)` returns.

    This is `__cache_key__` for a class that you cannot edit. `fn` must return all that can change
    a result, as values that can be keyed themselves. It holds in this process only, so call it in
    a module that your workers import too.

    >>> class Client:
    ...     def __init__(self, url):
    ...         self.url, self.replies = url, (reply for reply in ())
    >>> register_key(Client, lambda client: client.url)
    >>> @memoize
    ... def ask(client): ...
    >>> ask.key(Client("a")) == ask.key(Client("a")) != ask.key(Client("b"))
    True
    """
    if not isinstance(cls, type) or not callable(fn):
        raise TypeError(
            f"register_key takes a class and a function, not {type(cls).__name__} and "
            f"{type(fn).__name__}: register_key(Client, lambda client: client.url)"
        )
    if cls in ATOMS or cls in (object, bytes, list, tuple, dict, set, frozenset):
        raise ValueError(f"the key of {cls.__name__} is built in; register a class of your own")
    registered[cls] = fn
    for _, notes in list(frozen.values()):
        notes.clear()


def freeze(obj: T) -> T:
    """Promise that `obj` will not change, so that it is hashed once, at its next use. Return it.

    The key is the one that `obj` has unfrozen, and edits to the code of its classes are still
    seen. Changing it breaks the promise and gives stale hits, unless you freeze it again after.
    An object with no weak references, such as a list or a dict, is kept until the process ends.

    >>> vocabulary = freeze({f"word{number}": number for number in range(100_000)})
    >>> @memoize
    ... def look_up(vocabulary, word):
    ...     return vocabulary[word]
    >>> look_up(vocabulary, "word7")
    7
    """
    identity, table = id(obj), frozen
    try:
        reference: object = weakref.ref(obj, lambda _: table.pop(identity, None))
    except TypeError:
        reference = obj
    frozen[identity] = (reference, {})
    return obj
