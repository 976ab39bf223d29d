"""Pickling views of bytes so that memory which a file backs is mapped again, and not copied."""

import io
import mmap
import os
import pickle
from bisect import bisect_right
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from .. import _core
from .._core import BufferView, dtypes


class _Region(NamedTuple):
    start: int
    end: int
    path: str = ""
    offset: int = 0  # of `start`, in the file


_Stamp = tuple[str, int, int]
_maps: WeakValueDictionary[_Stamp, mmap.mmap] = WeakValueDictionary()


def dump(value: object) -> tuple[Any, ...]:
    """The arguments for `load`. Every view inside `value` must be flat bytes."""
    views: list[BufferView] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if not isinstance(item, BufferView):
                return None
            _core.require_host(item)
            views.append(item)
            return len(views) - 1

    Pickler(file := io.BytesIO()).dump(value)
    # Slices of one array share their buffers, which must not be written once for each.
    regions: list[_Region] = []
    for start, end in sorted((v.address, v.address + len(v)) for v in views):
        if regions and start < regions[-1].end:
            start, before = regions.pop()[:2]
            end = max(end, before)
        regions.append(_Region(start, end))
    starts, files = [region.start for region in regions], _file_regions()
    places = []
    for v in views:
        which = bisect_right(starts, v.address) - 1
        places.append((which, v.address - starts[which], len(v)))
    return file.getvalue(), [_contents(region, files) for region in regions], places


def load(pickled: bytes, contents: list[Any], places: list[tuple[int, int, int]]) -> Any:
    regions = [_core.view(c) if isinstance(c, bytes) else _map(*c) for c in contents]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> BufferView:
            which, start, size = places[index]
            return regions[which][start : start + size]

    return Unpickler(io.BytesIO(pickled)).load()


def _file_regions() -> list[_Region]:
    """The memory that shows the bytes of a file which still exists. Only Linux tells."""
    regions: list[_Region] = []
    try:
        with open("/proc/self/maps", "rb") as file:
            lines = [os.fsdecode(line.rstrip(b"\n")).split(maxsplit=5) for line in file]
    except OSError:
        return regions
    for span, access, offset, _, _, path in (line for line in lines if len(line) == 6):
        # A private map that is writable may differ from its file.
        if (access[1] == "w" and access[3] == "p") or not path.startswith("/"):
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        region, last = _Region(start, end, path, int(offset, 16)), regions and regions[-1]
        if last and (last.end, last.path, last.offset + start - last.start) == (start, *region[2:]):
            region = regions.pop()._replace(end=end)
        regions.append(region)
    return [region for region in regions if os.path.isfile(region.path)]


def _stamp(path: str, status: os.stat_result) -> _Stamp:
    return path, status.st_size, status.st_mtime_ns


def _contents(region: _Region, files: list[_Region]) -> bytes | tuple[_Stamp, int, int]:
    size, which = region.end - region.start, bisect_right(files, (region.start + 1,)) - 1
    if size and which >= 0 and region.end <= (file := files[which]).end:
        return _stamp(file.path, os.stat(file.path)), file.offset + region.start - file.start, size
    return bytes(_core.describe(region.start, (size,), None, dtypes.named("uint8"), None, True))


def _map(stamp: _Stamp, offset: int, size: int) -> BufferView:
    path = stamp[0]
    with open(path, "rb") as file:
        if _stamp(path, os.fstat(file.fileno())) != stamp:
            raise BufferError(f"{path} has changed since the table was pickled; open it again")
        if (mapped := _maps.get(stamp)) is None:
            mapped = _maps[stamp] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return _core.view(mapped)[offset : offset + size]
