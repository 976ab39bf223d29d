"""Where a download goes, and whether the file that is there is the one asked for."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from .._tiers.filesystems import replace_patiently
from .request import Request

_STATE = ".fetch"
_VERSION = 1


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_note(path: Path) -> dict[str, object] | None:
    """What `fetch` noted in a JSON file. None if there is none; empty if it cannot be used."""
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(4096))
    except OSError:
        return None
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) and fields.get("version") == _VERSION else {}


def write_note(path: Path, **fields: object) -> None:
    """A lost note costs only work, so a read-only cache does not stop a download to elsewhere."""
    fresh = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            fresh.write_text(json.dumps({"version": _VERSION, **fields}), encoding="utf-8")
            fresh.replace(path)
        finally:
            fresh.unlink(missing_ok=True)


class Destination:
    def __init__(
        self,
        downloads: Path,
        request: Request,
        name: str | os.PathLike[str] | None,
        subdir: str | os.PathLike[str] | None,
    ) -> None:
        self.request = request
        self._named = name is not None
        folder = _inside(downloads, subdir or "")
        name = request.file_name if name is None else name
        self.managed = isinstance(name, str) and not {"/", os.sep} & set(name)
        if self.managed and (name in ("", ".", "..", _STATE) or os.path.splitdrive(name)[0]):
            raise ValueError(f"name must be the name of a file, or a path; got {name!r}")
        self.path = folder / name if self.managed else Path(name).expanduser()
        if self.path.is_dir() or os.fspath(name).endswith(("/", os.sep)):
            raise IsADirectoryError(f"{self.path} is a folder; `name` must name the file itself")
        self.state = downloads / _STATE
        # Notes are kept under a name that is the same wherever the downloads folder is mounted.
        place, root = self.path.parent.resolve() / self.path.name, downloads.resolve()
        place = place.relative_to(root) if place.is_relative_to(root) else place
        self.key = hashlib.sha256(os.fsencode(place.as_posix())).hexdigest()[:32]
        self._origin = self.state / f"{self.key}.json"

    def objection(self) -> str | None:
        """Why the file that is there will not do, or None if it will."""
        origin, request = read_note(self._origin), self.request
        if not self.path.is_file():
            return "is not there"
        status = self.path.stat()
        if request.sha256:
            return None if self._matches(origin or {}, status) else "does not match `sha256`"
        if origin is None:  # put there by hand, as on a machine with no network
            return None
        if self._named and origin.get("source") != request.source:
            return "was downloaded from another URL"
        if self.managed and origin.get("size", status.st_size) != status.st_size:
            return "is no longer the size that was downloaded"
        return None

    def publish(self, finished: Path) -> None:
        """Move a checked file into place. A kill at any step leaves no note that is untrue."""
        with finished.open("r+b") as file:
            os.fsync(file.fileno())
        status, request = finished.stat(), self.request
        content = sha256_of(finished) if request.sha256 and request.gunzip else request.sha256
        write_note(self._origin, source=None)
        replace_patiently(finished, self.path)
        write_note(
            self._origin,
            source=request.source,
            size=status.st_size,
            modified=status.st_mtime_ns,
            sha256=request.sha256,
            gunzip=request.gunzip,
            content=content,
        )

    def _matches(self, origin: dict[str, object], status: os.stat_result) -> bool:
        request = self.request
        if (origin.get("sha256"), origin.get("gunzip")) != (request.sha256, request.gunzip):
            # The digest is of the compressed bytes, which only a note can vouch for.
            return not request.gunzip and sha256_of(self.path) == request.sha256
        if (origin.get("size"), origin.get("modified")) == (status.st_size, status.st_mtime_ns):
            return True
        return sha256_of(self.path) == origin.get("content")


def _inside(downloads: Path, subdir: str | os.PathLike[str]) -> Path:
    root = downloads.resolve()
    folder = (root / subdir).resolve()
    if not folder.is_relative_to(root) or folder.is_relative_to(root / _STATE):
        raise ValueError(
            f"subdir must stay inside the downloads folder; got {os.fspath(subdir)!r}. "
            "To download to another place, pass its path as `name`"
        )
    return downloads / folder.relative_to(root)
