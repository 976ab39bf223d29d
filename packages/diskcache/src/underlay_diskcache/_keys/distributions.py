"""The versions behind an installed package, from the metadata that its installer left."""

import functools
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .tokens import digest


class _Release(NamedTuple):
    name: str
    version: str
    required: frozenset[str]
    optional: frozenset[str]


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def describe(
    records: list[Path], top: str, started: float
) -> tuple[tuple[tuple[str, str], ...], frozenset[str], frozenset[str]] | None:
    """Return the `versions`, `provides` and `reaches` of a `Library`, if one of `records` has it.

    `packages_distributions()` would do, but it parses the file lists of everything installed.
    """
    by_name = {_normal(path.stem.partition("-")[0]): path for path in records}
    named = by_name.get(_normal(top))
    owners = [named] if named else [path for path in sorted(records) if _holds(path, top)]
    if not owners:
        return None
    own = [_release(path, path.stat().st_mtime_ns) for path in owners]
    provides = frozenset(release.name for release in own)
    releases = {release.name: release for release in own}
    wanted = [name for release in own for name in release.required]
    reaches = {*provides, *(name for release in own for name in release.optional)}
    for name in wanted:
        reaches.add(name)
        if name in releases or name.startswith("underlay"):
            continue
        if release := _find(name, by_name):
            releases[name] = release
            wanted.extend(release.required)
    versions = {name: release.version for name, release in releases.items()}
    if named:
        versions[own[0].name] += _if_replaced(top, own[0].version, named, started)
    return tuple(sorted(versions.items())), provides, frozenset(reaches)


def _holds(record: Path, top: str) -> bool:
    distribution = metadata.PathDistribution(record)
    if (listed := distribution.read_text("top_level.txt")) and top in listed.split():
        return True
    files = "" if listed else "\n" + (distribution.read_text("RECORD") or "")
    return f"\n{top}/" in files or f"\n{top}." in files


def _find(name: str, beside: dict[str, Path]) -> _Release | None:
    if path := beside.get(name):
        return _release(path, path.stat().st_mtime_ns)
    return next(map(_read, metadata.distributions(name=name)), None)


@functools.cache
def _release(record: Path, _modified: int) -> _Release:
    return _read(metadata.PathDistribution(record))


def _read(distribution: metadata.Distribution) -> _Release:
    text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    headers = text.partition("\n\n")[0]  # `Distribution.metadata` would parse the README too.

    def field(name: str) -> list[str]:
        return re.findall(rf"^{name}: *(.*\S)", headers, re.MULTILINE)

    version = "".join(field("Version"))
    if distribution.read_text("direct_url.json"):
        # Built from a folder or from git, so its code can change while its version does not.
        files = (distribution.read_text("RECORD") or "").splitlines()
        code = [line for line in files if re.match(r"(?!\.\./|__editable__).*\.(py|so|pyd),", line)]
        version += f" ({digest(sorted(code)).hex()[:12]})"
    needs: tuple[set[str], set[str]] = (set(), set())
    for requirement in field("Requires-Dist"):
        name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
        needs["extra" in requirement.partition(";")[2]].add(_normal(name))
    return _Release(_normal("".join(field("Name"))), version, *map(frozenset, needs))


def _if_replaced(top: str, version: str, record: Path, started: float) -> str:
    """Keep the results of an old release that is still loaded apart from those of its upgrade."""
    running = getattr(sys.modules.get(top), "__dict__", {}).get("__version__")
    differs = isinstance(running, str) and running.partition("+")[0] != re.split("[+ ]", version)[0]
    return f" (running {running})" if differs and record.stat().st_mtime > started else ""
