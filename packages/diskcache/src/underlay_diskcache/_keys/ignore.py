"""What `ignore=` leaves out of a key."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

Paths: TypeAlias = frozenset[tuple[str, ...]]
"""Attribute paths from some value. The empty path, `WHOLE`, is that value itself."""

NOTHING: Paths = frozenset()
WHOLE: tuple[str, ...] = ()


def below(paths: Paths, name: object) -> Paths:
    """Return the paths that lead through `name`, as seen from there."""
    return frozenset(path[1:] for path in paths if path and path[0] == name) if paths else NOTHING


def walking(package: str) -> tuple[str, ...]:
    """Return the mark that, among a scope's paths, has an installed package walked all the same."""
    return ("<walk>", package)


def _path(name: object) -> tuple[str, ...]:
    if not isinstance(name, str):
        raise TypeError(f'ignore= takes names, such as ("verbose", "model.step"), not {name!r}')
    if not all(part.isidentifier() or part.isdigit() for part in name.split(".")):
        raise ValueError(
            f'ignore= got {name!r}, which is not a name or a dotted path such as "model.step". '
            "Give several names as a tuple."
        )
    return tuple(name.split("."))


@dataclass(frozen=True)
class Ignore:
    """The paths, parted so that an argument `seed` does not hide a helper's global `seed` too."""

    arguments: Paths = NOTHING
    variables: Paths = NOTHING

    @classmethod
    def among(cls, names: str | Iterable[str], parameters: Iterable[str]) -> Self:
        """Sort `names` into those that start at one of the `parameters`, and the rest."""
        is_one = isinstance(names, str) or not isinstance(names, Iterable)
        paths, known = frozenset(map(_path, [names] if is_one else names)), set(parameters)
        arguments = frozenset(path for path in paths if path[0] in known)
        return cls(arguments, paths - arguments)
