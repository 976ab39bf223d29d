"""Tokens, which stand for values in a key, and their digests.

An atom is its own token. Any other value's token is a tuple, so that the two are never confused.
"""

from collections.abc import Iterable, Iterator
from marshal import dumps
from typing import Any, TypeAlias

from xxhash import xxh3_128, xxh3_128_digest

Token: TypeAlias = Any

ATOMS = frozenset({type(None), bool, int, float, complex, str, type(...)})

# Later versions of marshal record which objects are shared or interned. Version 2 tells `1`, `1.0`
# and `True` apart, and nothing more.
BY_VALUE = 2

_CHUNK = 4096


def digest(tokens: Any) -> bytes:
    """Digest a token, or nested tuples and lists of them."""
    return xxh3_128_digest(dumps(tokens, BY_VALUE))


def digest_parts(head: Token, parts: list[Token] | tuple[Token, ...]) -> bytes:
    """Digest a container, without ever holding the encoding of the whole of a long one."""
    if len(parts) <= _CHUNK:
        return xxh3_128_digest(dumps((head, parts), BY_VALUE))
    hasher = xxh3_128(dumps(head, BY_VALUE))
    for start in range(0, len(parts), _CHUNK):
        hasher.update(dumps(parts[start : start + _CHUNK], BY_VALUE))
    return hasher.digest()


def in_order(tokens: Iterable[Token]) -> list[bytes]:
    """Encode the members of a set in an order that no hash seed changes."""
    return sorted([dumps(token, BY_VALUE) for token in tokens])


def flat_token(value: Any) -> Token | None:
    """Return the token of bytes, or of a built-in container of atoms; `None` for anything else."""
    cls = type(value)
    if cls is list or cls is tuple:
        if ATOMS.issuperset(map(type, value)):
            return (digest_parts(None, value),)
    elif cls is bytes:
        return ("bytes", xxh3_128_digest(value))
    elif cls is dict:
        if ATOMS.issuperset(map(type, both := [*value, *value.values()])):
            return (digest_parts("dict", both),)
    elif (cls is set or cls is frozenset) and ATOMS.issuperset(map(type, members := list(value))):
        return (digest_parts(cls.__name__, in_order(members)),)
    return None


def texts_in(values: Iterable[Any], depth: int = 4) -> Iterator[str]:
    """Yield the texts among `values`, and in the built-in containers among them."""
    for value in values:
        if (cls := type(value)) is str:
            yield value
        elif depth and cls in (list, tuple, set, frozenset, dict):
            yield from texts_in([*value, *value.values()] if cls is dict else value, depth - 1)
