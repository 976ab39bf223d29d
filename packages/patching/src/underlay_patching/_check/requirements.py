"""Whether the installed packages meet a requirement."""

from typing import Any


def parse(text: str) -> Any:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise ValueError(f'requires should read like "transformers>=4.53,<6": {error}') from None


def unmet(text: str) -> str | None:
    from importlib import metadata

    wanted = parse(text)
    if wanted.marker and not wanted.marker.evaluate():
        return None
    try:
        version = metadata.version(wanted.name)
    except metadata.PackageNotFoundError:
        return f"it requires {text}, and {wanted.name} is not installed"
    if wanted.specifier.contains(version, prereleases=True):
        return None
    return f"it requires {text}, and {wanted.name} {version} is installed"
