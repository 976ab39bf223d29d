"""Small JSON files in which `fetch` remembers what it did. A lost one costs only work."""

import contextlib
import json
import os
from pathlib import Path

_VERSION = 1


class Note:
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
