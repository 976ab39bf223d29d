"""Turning `"module:Name"` into an object, and telling a missing name from a broken install."""

import importlib
import traceback
from types import ModuleType
from typing import Any

from ._layers import ABSENT


class Missing(ImportError):
    """The module or name is not there, as opposed to there and failing."""


def split(reference: str) -> tuple[str, list[str]]:
    module, colon, path = reference.partition(":")
    names = path.split(".") if colon else []
    if not all(module.split(".")) or not all(map(str.isidentifier, names)) or " " in module:
        raise ValueError(f'expected "package.module" or "package.module:Name", got {reference!r}')
    return module, names


def load(reference: str) -> Any:
    module, names = split(reference)
    return descend(_module(module), names)


def descend(found: Any, names: list[str]) -> Any:
    for name in names:
        try:
            found = getattr(found, name)
        except AttributeError as error:
            # A lazy module imports as it answers, and that import may be what failed.
            frames = traceback.walk_tb(error.__traceback__)
            if error.name != name or any(f.f_code.co_name == "<module>" for f, _ in frames):
                raise
            try:  # as `from package import name` does
                if not (isinstance(found, ModuleType) and hasattr(found, "__path__")):
                    raise Missing
                found = _module(f"{found.__name__}.{name}")
            except Missing:
                raise Missing(str(error)) from None
    return found


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise Missing(str(error)) from None


def import_first(*candidates: str, default: Any = ABSENT) -> Any:
    """The first of several `"module:Name"` that exists, for a name that moves between releases.

    Only a missing module or name falls through to the next. An error from within a module, such
    as a missing dependency of its own, is raised as it is.

    Raises:
        ImportError: None exists, and there is no `default`.

    >>> import_first("collections:Mapping", "collections.abc:Mapping")
    <class 'collections.abc.Mapping'>
    >>> import_first("collections:Mapping", default=dict)
    <class 'dict'>
    """
    for candidate in candidates:
        split(candidate)  # a mistyped fallback should not wait for the release that needs it
    reasons = []
    for candidate in candidates:
        try:
            return load(candidate)
        except Missing as error:
            reasons.append(f"\n  {candidate}: {error}")
    if default is ABSENT:
        raise ImportError(f"none of {len(candidates)} candidates exists{''.join(reasons)}")
    return default
