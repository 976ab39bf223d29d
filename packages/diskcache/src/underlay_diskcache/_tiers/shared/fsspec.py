"""Any file system that fsspec has. It promises no exclusive create, so there are no leases."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import fsspec

from .backend import CHUNK, LAYOUT, Absent, Backend, Bytes, Stored, TooLarge, blocks, sharded


class FsspecBackend(Backend):
    _opened: tuple[Any, str] | None = None

    def _locate(self, relative: str) -> tuple[Any, str]:
        if self._opened is None:  # not in the constructor: some file systems connect at once
            self._opened = fsspec.url_to_fs(
                self.url, skip_instance_cache=True, use_listings_cache=False
            )
        system, root = self._opened
        return system, f"{root.rstrip('/')}/{relative}"

    def read(self, name: str, limit: float) -> Iterator[bytes]:
        system, path = self._locate(sharded(name))
        try:
            if (system.size(path) or 0) > limit:
                raise TooLarge
            with system.open(path, "rb") as file:
                while chunk := file.read(CHUNK):
                    yield chunk
        except FileNotFoundError:
            raise Absent from None

    def write(self, name: str, source: Iterable[Bytes], size: int) -> Iterator[None]:
        # Straight to its name: an object store shows it only when whole, and renames by copying.
        # Elsewhere a reader may meet a part of it, which fails the check and is a miss.
        system, path = self._locate(sharded(name))
        system.makedirs(path.rpartition("/")[0], exist_ok=True)
        try:
            with system.open(path, "wb") as file:
                for block in blocks(source, CHUNK):
                    file.write(block)
                    yield
        except BaseException:
            with contextlib.suppress(Exception):
                system.rm(path)
            raise

    def delete(self, names: Sequence[str]) -> Iterator[None]:
        for name in names:
            system, path = self._locate(sharded(name))
            with contextlib.suppress(FileNotFoundError):
                system.rm_file(path)
            yield

    def names(self, prefix: str) -> Iterator[str]:
        system, path = self._locate(sharded(prefix))
        with contextlib.suppress(FileNotFoundError):
            for found in system.ls(path.rpartition("/")[0], detail=False):
                if (name := found.rpartition("/")[2]).startswith(prefix):
                    yield name

    def release(self, names: Sequence[str]) -> Iterator[None]:
        return iter(())

    def listing(self) -> Iterator[Stored]:
        system, root = self._locate(LAYOUT)
        for _, _, files in system.walk(root, maxdepth=2, detail=True):
            for name, details in files.items():
                try:
                    age = time.time() - system.modified(details["name"]).timestamp()
                except FileNotFoundError:
                    continue
                except NotImplementedError:  # no times: entries can be pruned by size only
                    age = 0
                yield Stored(name, details["size"], age)
