"""Jinja's environments, which keep the templates that they have compiled."""

from typing import Any

from jinja2 import DictLoader, FileSystemLoader, PackageLoader

from .protocol import GENERAL, Describer, Fields


def _environment(environment: Any) -> Fields | None:
    """Leave out the kept templates, if each use of one first checks it against its source."""
    checks = type(environment.loader) in (DictLoader, FileSystemLoader, PackageLoader, type(None))
    is_noise = checks and environment.auto_reload and environment.cache is not None
    return {GENERAL: True, "cache": None} if is_noise else None


DESCRIBERS: dict[str, Describer] = {"jinja2.Environment": _environment}
