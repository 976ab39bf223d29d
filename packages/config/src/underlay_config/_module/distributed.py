"""Checking that the ranks of a `torch.distributed` job agree on their settings."""

import os
import sys
from itertools import groupby
from typing import Any

from .._state.registry import declared_settings
from .._values.printing import canonical
from .attributes import Options

Settings = dict[str, dict[str, str]]  # Module or knob, then option, then canonical value.
_SHOWN = 20


def assert_same_config(*settings: object, group: Any = None) -> None:
    """Raise `AssertionError` on every rank if the ranks of `group` differ in a hashed option.

    The message names each such option, and the ranks that hold each value. Every rank of the group
    must call this. It compares the given config modules, sections and knobs; by default all that
    are declared, each among the ranks that have declared it. Ranks that agree exchange only a hash.
    In a job of one process, with no process group, it does nothing.

    >>> assert_same_config()
    """
    mine = dict(map(_options, settings or [found for _, found in declared_settings()]))
    dist: Any = sys.modules.get("torch.distributed")
    if not (dist and dist.is_available() and dist.is_initialized()):
        if group is not None or os.environ.get("WORLD_SIZE", "1").strip() not in ("", "1"):
            raise RuntimeError("call torch.distributed.init_process_group() before this check")
        return
    if dist.get_rank(group) < 0:  # As for torch's own collectives, outsiders take no part.
        return
    import hashlib

    ranks = dist.get_process_group_ranks(dist.group.WORLD if group is None else group)

    def gather(value: object) -> list[Any]:
        values = [None] * len(ranks)
        dist.all_gather_object(values, value, group=group)
        return values

    if len(set(gather(hashlib.sha256(ascii(sorted(mine.items())).encode()).digest()))) > 1:
        lines = _differences(dict(zip(ranks, gather(mine), strict=True)))
        if len(lines) > _SHOWN:
            lines[_SHOWN:] = [f"and {len(lines) - _SHOWN} more"]
        if lines:
            raise AssertionError("\n  ".join(["the ranks differ in their config:", *lines]))


def _options(setting: object) -> tuple[str, dict[str, str]]:
    if cell := getattr(setting, "__knob__", None):
        return f"${cell.name}", {cell.name: canonical(cell.read())}
    if isinstance(setting, Options):
        scope = setting.__scope__
        pairs = (line.split("=", 1) for line in scope.fingerprint.get().text.splitlines())
        return scope.label, {f"{scope.label}.{name}": value for name, value in pairs}
    raise TypeError(f"expected config modules or knobs, got {setting!r}; pass a group as group=")


def _differences(by_rank: dict[int, Settings]) -> list[str]:
    lines = []
    for owner in sorted({owner for settings in by_rank.values() for owner in settings}):
        present = {rank: settings[owner] for rank, settings in by_rank.items() if owner in settings}
        for name in sorted({name for options in present.values() for name in options}):
            holders: dict[str, list[int]] = {}
            for rank, options in present.items():
                holders.setdefault(options.get(name, "not declared"), []).append(rank)
            if len(holders) > 1:
                rarest = sorted(holders.items(), key=lambda held: len(held[1]))
                shown = [f"{value[:200]} on {_ranks(ranks)}" for value, ranks in rarest[:_SHOWN]]
                lines.append(f"{name} is {'; '.join(shown)}{'; ...' * (len(rarest) > _SHOWN)}")
    return lines


def _ranks(ranks: list[int]) -> str:
    """`rank 2`, or `ranks 0, 1, 3-999`."""
    consecutive = groupby(enumerate(sorted(ranks)), lambda pair: pair[1] - pair[0])
    runs = [[rank for _, rank in run] for _, run in consecutive]
    parts = (f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(parts)}"
