"""What the user asked for, with its arguments checked before any library is touched."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._check import names_in
from ._examples import Example, calls_in
from ._imports import split
from ._probes import Call

Variant = Callable[..., Any] | property
Variants = Variant | Sequence[Variant]


@dataclass(frozen=True)
class Request:
    target: Any
    name: str
    variants: tuple[Any, ...]
    requires: tuple[str, ...]
    pins: tuple[str, ...]
    examples: tuple[Call, ...]
    allow: tuple[str, ...]
    aliases: bool
    compile: dict[str, Any] | None
    force: bool
    annotations: bool

    def unmet(self) -> list[str]:
        """A sentence for each requirement that the installed packages do not meet."""
        return [problem for text in self.requires if (problem := _unmet(text))]


def request(
    target: object,
    name: str,
    replacement: Variants,
    requires: str | Iterable[str] | None = None,
    pin: str | Iterable[str] | None = None,
    examples: Iterable[Example] | None = None,
    allow: str | Iterable[str] = (),
    aliases: bool = True,
    compile: Mapping[str, Any] | bool | None = None,
    force: bool = False,
    annotations: bool = False,
) -> Request:
    if isinstance(target, str):
        split(target)
    if not isinstance(name, str):
        raise TypeError(f'expected an attribute name, as in patch(cls, "forward", f), got {name!r}')
    variants = tuple(replacement) if isinstance(replacement, (list, tuple)) else (replacement,)
    if not variants:
        raise ValueError(f"the list of replacements for {name!r} is empty")
    pins = () if pin is None else names_in(pin)
    if pin is not None and not pins:
        raise ValueError("pin is empty; pass one or more values of fingerprint(), or None")
    requirements = names_in(requires or ())
    for text in requirements:
        _requirement(text)
    if isinstance(compile, bool):
        compile = {} if compile else None
    if not isinstance(compile, Mapping | None):
        raise TypeError(f'compile takes keywords, such as {{"fullgraph": True}}; got {compile!r}')
    options = None if compile is None else {**compile}
    calls = calls_in(examples or ())
    allowed = names_in(allow)
    return Request(
        target,
        name,
        variants,
        requirements,
        pins,
        calls,
        allowed,
        aliases,
        options,
        force,
        annotations,
    )


def _requirement(text: str) -> Any:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise ValueError(f'requires should read like "transformers>=4.53,<6": {error}') from None


def _unmet(text: str) -> str | None:
    from importlib import metadata

    wanted = _requirement(text)
    if wanted.marker and not wanted.marker.evaluate():
        return None
    try:
        version = metadata.version(wanted.name)
    except metadata.PackageNotFoundError:
        return f"it requires {text}, and {wanted.name} is not installed"
    if wanted.specifier.contains(version, prereleases=True):
        return None
    return f"it requires {text}, and {wanted.name} {version} is installed"
