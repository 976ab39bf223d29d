"""What a function's options leave out of its records."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self


@dataclass(frozen=True)
class Policy:
    """Whether inputs are recorded, and the patterns of the paths and variables that are not."""

    enabled: bool = True
    paths: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    code: bool = True  # Whether the functions that ran are recorded. The key says so by itself.

    @classmethod
    def split(cls, ignore: Any, enabled: bool = True) -> tuple[Self, list[Any]]:
        """Take the `Path`s and `"$NAME"`s out of `ignore=`, and return the rest beside them."""
        if type(enabled) is not bool:
            raise TypeError(f"inputs= must be True or False, not {enabled!r}")
        is_one = isinstance(ignore, str) or not isinstance(ignore, Iterable)
        paths, variables, rest = set(), set(), []
        for each in [ignore] if is_one else ignore:
            if isinstance(each, PurePath):
                paths.add(str(each))
            elif each == "$":
                raise ValueError('ignore= got "$" with no name. Name the variable, as in "$RANK".')
            elif isinstance(each, str) and each.startswith("$"):
                variables.add(each[1:])
            else:
                rest.append(each)
        return cls(enabled, tuple(sorted(paths)), tuple(sorted(variables))), rest

    @property
    def token(self) -> tuple[object, ...] | None:
        """What the key must hold, as a record is only as good as its policy. `None` by default."""
        token = (self.enabled, self.paths, self.variables)
        return None if token == (True, (), ()) else token
