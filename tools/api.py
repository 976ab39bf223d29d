"""Fails if the public API breaks an earlier one: `python -m tools.api [REF]`.

REF is by default the latest tag that starts with `v`, or the first release's commit until then.
"""

import subprocess
import sys
import tempfile
import zipfile
from io import BytesIO
from pathlib import Path

import griffe

from .layout import ROOT, SOURCES

FIRST_RELEASE = "0bdf5ef"

# Changes that look like breaks and are none, as (name, kind of change), each with its reason.
HARMLESS = {
    ("fetch", "PARAMETER_CHANGED_DEFAULT"): "None means True unless DISABLE_HTTP_CACHE is set",
    ("panic", "PARAMETER_CHANGED_KIND"): "`e` stands in the position of `error`, and means it",
    ("__reduce__", "OBJECT_REMOVED"): "every object has one",
    ("__slots__", "OBJECT_REMOVED"): "a class without them only takes more attributes",
}


def _load(root: Path) -> griffe.ModulesCollection:
    # Source and stubs only: an old release's native modules are not built.
    loader = griffe.GriffeLoader(
        search_paths=[root / folder for folder in SOURCES.values()], allow_inspection=False
    )
    for name, folder in SOURCES.items():
        if (root / folder / name).is_dir():
            for member in loader.load(name, try_relative_path=False).members.values():
                member.runtime = True  # A lazy facade imports its names under `TYPE_CHECKING`.
    loader.resolve_aliases(implicit=False, external=False)
    return loader.modules_collection


def _public_bases(cls: griffe.Class) -> set[str]:
    """The names of the bases that a program can use, wherever they are defined."""
    packages = cls.modules_collection.members.values()
    public = {str(name) for package in packages for name in package.exports or ()}
    ours = {base.name for base in cls.mro()}
    bases = [base for each in [cls, *cls.mro()] for base in each.bases]
    names = {str(base).partition("[")[0].rpartition(".")[2] for base in bases}
    return names - (ours - public)


def _is_break(change: griffe.Breakage, old: griffe.ModulesCollection) -> bool:
    name = change.obj.name
    if change.kind is griffe.BreakageKind.CLASS_REMOVED_BASE:  # griffe goes by a base's file
        [before] = [home[name] for home in old.members.values() if name in home.members][:1]
        return not _public_bases(before.final_target) <= _public_bases(change.obj)  # type: ignore[arg-type]
    return name != "__version__" and (name, change.kind.name) not in HARMLESS


def breaks(old_root: Path, new_root: Path) -> list[str]:
    """One line for each way in which a program for the old tree could fail on the new."""
    old, new = _load(old_root), _load(new_root)
    found = [f"{name}: the package was removed" for name in old.members.keys() - new.members]
    for name in old.members.keys() & new.members:
        changes = griffe.find_breaking_changes(old[name], new[name])
        found += [change.explain() for change in changes if _is_break(change, old)]
    return sorted(set(found))


def main(args: list[str]) -> None:
    listing = ["git", "tag", "--list", "v*", "--merged", "HEAD", "--sort=-creatordate"]
    refs = args or subprocess.check_output(listing, cwd=ROOT, text=True).split() or [FIRST_RELEASE]
    command = ["git", "archive", "--format=zip", "--end-of-options", refs[0], "packages"]
    archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"cannot read the packages at {refs[0]!r}; name a commit that this clone has")
    with tempfile.TemporaryDirectory() as old:
        zipfile.ZipFile(BytesIO(archive.stdout)).extractall(old)
        if found := breaks(Path(old), ROOT):
            sys.exit("\n".join([*found, f"{len(found)} breaking changes since {refs[0]}"]))
    print(f"The public API of {refs[0]} is intact.")


if __name__ == "__main__":
    main(sys.argv[1:])
