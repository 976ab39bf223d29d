"""What a function's options leave out of its records."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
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

    def ignores(self, working: str, *paths: str) -> bool:
        """Tell whether any of these spellings of a path is ignored, in the folder `working`."""
        if not self.paths:
            return False
        patterns = _patterns(self.paths, working, os.path.expanduser("~"))
        spellings = {_parts(os.path.join(working, each)) for each in paths}
        return any(_starts_with(parts, pattern) for parts in spellings for pattern in patterns)

    def ignores_variable(self, name: str) -> bool:
        """Tell whether an environment variable is ignored."""
        return any(fnmatchcase(name, each) for each in self.variables)


def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, os.path.normpath(path).split(os.sep)))


@lru_cache(maxsize=64)
def _patterns(patterns: tuple[str, ...], working: str, _home: str) -> set[tuple[str, ...]]:
    found = set()
    for pattern in map(os.path.expanduser, patterns):
        whole = os.path.join(working, pattern)
        found |= {_parts(whole), _parts(os.path.realpath(whole))}
        # A glob that names no folder, such as `*.log`, matches anywhere.
        if pattern.startswith("**") or (os.sep not in pattern and re.search(r"[*?[]", pattern)):
            found.add(("**", *_parts(pattern)))
    return found


def _starts_with(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Tell whether a path is, or lies in, what a pattern names as a glob or to the letter."""
    for index, wanted in enumerate(pattern):
        if wanted == "**":
            rest = pattern[index + 1 :]
            return any(_starts_with(parts[at:], rest) for at in range(index, len(parts) + 1))
        if index == len(parts) or not (parts[index] == wanted or fnmatchcase(parts[index], wanted)):
            return False
    return True
