"""The key of a `Path`: its name as given, and what is there."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from .._libraries.protocol import Fields, Unkeyable, digest_buffers
from .._runtime.folders import leads_to_a_cache
from .tokens import digest_parts

# A cache may lie inside a folder that is keyed, and would change that key with every entry.
_CACHE_FOLDER = re.compile(r"(underlay|entries)-v\d+")


def file_digest(path: Path) -> str:
    """Digest a file's content. Sizes and times would miss an edit within one tick of the clock."""
    with path.open("rb", buffering=0) as file:
        return digest_buffers(iter(lambda: file.read(1 << 20), b""))


def describe_path(path: Path, home: str | None) -> Fields:
    """Describe a path. A folder that holds the file `home` counts by its name alone."""
    try:
        return {"<name>": str(path), "<content>": _content(path, home)}
    except OSError as error:  # The function will meet the same error, and may handle it.
        return {"<name>": str(path), "<error>": error.errno}


def _content(path: Path, home: str | None) -> str | None:
    mode = path.stat().st_mode
    if stat.S_ISREG(mode):
        return file_digest(path)
    if stat.S_ISDIR(mode):
        if home and Path(home).resolve().is_relative_to(path.resolve()):
            return None
        return digest_parts("folder", sorted(_listing(path))).hex()
    if str(path) == os.devnull:
        return None
    raise Unkeyable(f"{path} is a pipe or a device, which cannot be read twice")


def _only_for_a_cache(folder: str, folders: list[str], others: list[str]) -> bool:
    if folders and not others:
        return True
    return all(leads_to_a_cache(os.path.join(folder, name)) for name in ["", *others])


def _listing(top: Path) -> Iterator[tuple[str, int, int]]:
    visited = set()  # Links are followed, so a folder can lead back to itself.
    for folder, folders, files in os.walk(top, followlinks=True):
        relative = Path(folder).relative_to(top).as_posix()
        kept = [name for name in folders if not _CACHE_FOLDER.fullmatch(name)]
        may_be_ours = kept != folders and ".gitignore" in files
        if may_be_ours and Path(folder, ".gitignore").read_bytes() == b"*\n":
            files.remove(".gitignore")
        if relative == "." or files or not _only_for_a_cache(folder, folders, kept):
            yield relative, -1, 0
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in kept if name != "__pycache__")
        for name in files:
            try:
                status = os.stat(os.path.join(folder, name))
            except OSError:  # A broken link, or a file that has just gone.
                yield f"{relative}/{name}", -2, 0
            else:
                yield f"{relative}/{name}", status.st_size, status.st_mtime_ns
