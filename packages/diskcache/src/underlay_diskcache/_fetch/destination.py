"""Where a download goes, and whether the file that is there is the one asked for."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from .._tiers.shared.folder import replace_patiently
from .request import Request

_STATE = ".fetch"
_VERSION = 1


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Note:
    """A small JSON file in which `fetch` remembers what it did. A lost one costs only work."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, object] | None:
        """None if there is no note; empty if it is damaged or of another version."""
        try:
            with self._path.open("rb") as file:
                fields = json.loads(file.read(4096))
        except OSError:
            return None
        except (ValueError, RecursionError):
            return {}
        return fields if isinstance(fields, dict) and fields.get("version") == _VERSION else {}

    def write(self, **fields: object) -> None:
        # A read-only cache folder must not stop a download to a destination elsewhere.
        fresh = self._path.with_name(f"{self._path.name}.{os.urandom(8).hex()}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            fresh.write_text(json.dumps({"version": _VERSION, **fields}), encoding="utf-8")
            fresh.replace(self._path)
        except OSError:
            with contextlib.suppress(OSError):
                fresh.unlink()

    def erase(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


class Destination:
    def __init__(
        self,
        downloads: Path,
        request: Request,
        name: str | os.PathLike[str] | None,
        subdir: str | os.PathLike[str] | None,
    ) -> None:
        self._request = request
        folder = _inside(downloads, subdir or "")
        self._named = name is not None
        if name is None or (isinstance(name, str) and not {"/", os.sep} & set(name)):
            self.path = folder / _plain(request.file_name if name is None else name)
            self.managed = True
        else:
            self.path = Path(name).expanduser()
            self.managed = False
        if self.path.is_dir() or os.fspath(name or "").endswith(("/", os.sep)):
            raise IsADirectoryError(f"{self.path} is a folder; `name` must name the file itself")
        self.state = downloads / _STATE
        # Notes are kept under a name that is the same wherever the downloads folder is mounted.
        place, root = self.path.parent.resolve() / self.path.name, downloads.resolve()
        place = place.relative_to(root) if place.is_relative_to(root) else place
        self.key = hashlib.sha256(os.fsencode(place.as_posix())).hexdigest()[:32]
        self.progress = Note(self.state / f"{self.key}.partial.json")
        self._origin = Note(self.state / f"{self.key}.json")

    def objection(self) -> str | None:
        """Why the file that is there will not do, or None if it will."""
        origin, request = self._origin.read(), self._request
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
        status, request = finished.stat(), self._request
        content = sha256_of(finished) if request.sha256 and request.gunzip else request.sha256
        self._origin.write(source=None)
        replace_patiently(str(finished), str(self.path))
        self._origin.write(
            source=request.source,
            size=status.st_size,
            modified=status.st_mtime_ns,
            sha256=request.sha256,
            gunzip=request.gunzip,
            content=content,
        )

    def _matches(self, origin: dict[str, object], status: os.stat_result) -> bool:
        request = self._request
        if (origin.get("sha256"), origin.get("gunzip")) != (request.sha256, request.gunzip):
            # The digest is of the compressed bytes, which only a note can vouch for.
            return not request.gunzip and sha256_of(self.path) == request.sha256
        untouched = (origin.get("size"), origin.get("modified")) == (
            status.st_size,
            status.st_mtime_ns,
        )
        return untouched or sha256_of(self.path) == origin.get("content")


def _plain(name: str) -> str:
    if name in ("", ".", "..", _STATE) or os.path.splitdrive(name)[0]:
        raise ValueError(f"name must be the name of a file, or a path; got {name!r}")
    return name


def _inside(downloads: Path, subdir: str | os.PathLike[str]) -> Path:
    root = downloads.resolve()
    folder = (root / subdir).resolve()
    if not folder.is_relative_to(root) or folder.is_relative_to(root / _STATE):
        raise ValueError(
            f"subdir must stay inside the downloads folder; got {os.fspath(subdir)!r}. "
            "To download to another place, pass its path as `name`"
        )
    return downloads / folder.relative_to(root)
