"""Fails if the public API breaks an earlier one: `python -m tools.api [REF]`.

REF is by default the latest tag that starts with `v`.
"""

import subprocess
import sys
import tempfile
import zipfile
from io import BytesIO
from pathlib import Path

import griffe

from .layout import ROOT, SOURCES


def _load(root: Path) -> griffe.ModulesCollection:
    # Source and stubs only: an old release's native modules are not built.
    loader = griffe.GriffeLoader(
        search_paths=[root / folder for folder in SOURCES.values()], allow_inspection=False
    )
    for name, folder in SOURCES.items():
        if (root / folder / name).is_dir():
            loader.load(name, try_relative_path=False)
    loader.resolve_aliases(implicit=False, external=False)
    return loader.modules_collection


def breaks(old_root: Path, new_root: Path) -> list[str]:
    """One line for each way in which a program for the old tree could fail on the new."""
    old, new = _load(old_root), _load(new_root)
    found = [f"{name}: the package was removed" for name in old.members.keys() - new.members]
    for name in old.members.keys() & new.members:
        changes = griffe.find_breaking_changes(old[name], new[name])
        found += [change.explain() for change in changes if change.obj.name != "__version__"]
    return sorted(set(found))


def main(args: list[str]) -> None:
    listing = ["git", "tag", "--list", "v*", "--merged", "HEAD", "--sort=-creatordate"]
    refs = args or subprocess.check_output(listing, cwd=ROOT, text=True).split()
    if not refs:
        print(
            "No release is tagged yet, so there is no API to keep. Name a commit to compare with."
        )
        return
    command = ["git", "archive", "--format=zip", "--end-of-options", refs[0], "packages"]
    archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"cannot read the packages at {refs[0]!r}; name a tag, branch or commit")
    with tempfile.TemporaryDirectory() as old:
        zipfile.ZipFile(BytesIO(archive.stdout)).extractall(old)
        if found := breaks(Path(old), ROOT):
            sys.exit("\n".join([*found, f"{len(found)} breaking changes since {refs[0]}"]))
    print(f"The public API of {refs[0]} is intact.")


if __name__ == "__main__":
    main(sys.argv[1:])
