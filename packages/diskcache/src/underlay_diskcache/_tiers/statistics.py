"""What a cache reports about itself."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_IN = " in "
_SHOWN = 50  # rows of a table in a notebook


def join_name(function: str, script: str | None) -> str:
    """The name under which a function's entries are kept. Every script's module is `__main__`."""
    return f"{function}{_IN}{script}" if script else function


def split_name(name: str) -> tuple[str, str | None]:
    function, _, script = name.partition(_IN) if name.startswith("__main__.") else (name, "", "")
    return function, script or None


@dataclass(frozen=True)
class FunctionStats:
    """One function's share of a cache, counted over every process since the last `clear`.

    `function` is `module.qualname`; it is empty for values stored with `Cache.set`. `size` is in
    bytes. `seconds_saved` adds up, for each hit, the time that its entry took to compute. `script`
    is the file of a function whose module is `__main__`.
    """

    function: str
    entries: int = 0
    size: int = 0
    hits: int = 0
    misses: int = 0
    seconds_saved: float = 0.0
    script: str | None = None

    def _repr_html_(self) -> str:
        return _usage_table([(_label(self), self)])

    @property
    def hit_rate(self) -> float:
        """The share of look-ups that hit, from 0 to 1."""
        return self.hits / (self.hits + self.misses) if self.hits else 0.0


@dataclass(frozen=True)
class CacheStats:
    """What `Cache.stats` returns: totals, and each function's share with the largest first.

    Counts cover every process since the last `clear`. `hits` includes `remote_hits`. `remote` is
    the remote's address without its credentials. `network_filesystem` names the file system, such
    as `nfs4`, when `directory` is a network mount: the folder is then a tier that all nodes share,
    and the counts are those of this node's own tier, in `local_directory`.
    """

    directory: Path
    entries: int
    size: int
    size_limit: int
    hits: int
    misses: int
    seconds_saved: float
    remote: str | None
    remote_hits: int
    remote_errors: int
    network_filesystem: str | None
    local_directory: Path
    functions: tuple[FunctionStats, ...]

    def _repr_html_(self) -> str:
        rows = [(_label(each), each) for each in self.functions]
        return _usage_table(
            [*rows, ("total", self)], f"{self.directory}, of at most {_size(self.size_limit)}"
        )

    @property
    def hit_rate(self) -> float:
        """The share of look-ups that hit, from 0 to 1."""
        return self.hits / (self.hits + self.misses) if self.hits else 0.0


@dataclass(frozen=True)
class CacheEntry:
    """One stored value, as `Cache.entries` and `Cache.verify` describe it.

    `digest` names the entry, in hexadecimal. `size` is in bytes. `created`, `last_used` and
    `expires` are seconds since the epoch. `script` is the file of a function whose module is
    `__main__`. For a call that this machine computed, `arguments` is a short summary of them, and
    `key` is what the function's `key()` gives.

    >>> @memoize(cache=Cache("listed"))
    ... def ask(prompt, api_key, temperature=0.0):
    ...     return prompt.upper()
    >>> ask("hello", api_key="a secret")
    'HELLO'
    >>> [(entry.arguments, entry.load()) for entry in ask.entries()]
    [("prompt='hello', temperature=0.0", 'HELLO')]
    """

    digest: str
    function: str
    size: int
    created: float
    last_used: float
    expires: float | None
    script: str | None = None
    arguments: str | None = None
    key: str | None = None

    def load(self) -> Any:
        """Return the stored value: for a generator its items, and with `each` a pack of rows.

        Raises `KeyError` if the entry has gone, or cannot be loaded in this process.
        """
        if "_load" not in vars(self):
            raise KeyError(f"entry {self.digest} is not open: get it from entries()")
        return vars(self)["_load"](self.digest)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_load"}

    def _repr_html_(self) -> str:
        return EntryList([self])._repr_html_()

    @property
    def age(self) -> float:
        """Seconds since the entry was written."""
        return max(0.0, time.time() - self.created)


class EntryList(list[CacheEntry]):
    """A list of entries, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        rows = (
            [_label(e), e.arguments or "", _size(e.size), _time(e.age), e.digest]
            for e in self[:_SHOWN]
        )
        caption = f"The first {_SHOWN} of {len(self):,} entries" if len(self) > _SHOWN else ""
        return _table(["function", "arguments", "size", "age", "key"], rows, caption)


def _label(each: FunctionStats | CacheEntry) -> str:
    script = f" ({Path(each.script).name})" if each.script else ""
    return (each.function or "(Cache.set)") + script


def _usage_table(
    usages: Sequence[tuple[str, FunctionStats | CacheStats]], caption: str = ""
) -> str:
    headings = ["function", "size", "entries", "hits", "misses", "hit rate", "time saved"]
    rows = []
    for name, each in usages:
        counts = [f"{count:,}" for count in (each.entries, each.hits, each.misses)]
        rate, saved = f"{each.hit_rate:.0%}", _time(each.seconds_saved)
        rows.append([name, _size(each.size), *counts, rate, saved])
    return _table(headings, rows, caption)


def _table(headings: list[str], rows: Iterable[list[str]], caption: str) -> str:
    from html import escape

    def line(tag: str, cells: list[str]) -> str:
        # A notebook would take text between dollar signs for mathematics, unless it is code.
        shape = "<td><code>{}</code></td>" if tag == "td" else "<th>{}</th>"
        return f"<tr>{''.join(shape.format(escape(cell)) for cell in cells)}</tr>"

    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    body = "".join(line("td", row) for row in rows)
    return f"<table>{title}<thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"


def _size(size: float) -> str:
    units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)]
    return next(
        (f"{size / scale:.1f} {unit}" for unit, scale in units if size >= scale), f"{size} B"
    )


def _time(seconds: float) -> str:
    units = [("d", 86400), ("h", 3600), ("min", 60)]
    unit, scale = next((pair for pair in units if seconds >= pair[1]), ("s", 1))
    return f"{seconds / scale:.1f} {unit}"
