"""Sizes and durations, as people type them."""

import numbers
import re
from datetime import timedelta

Size = int | float | str
Duration = int | float | str | timedelta

_BYTES: dict[str, float] = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in [("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024)]
}
_SECONDS = {"": 1, "ms": 0.001} | {
    name: seconds
    for names, seconds in [
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
    ]
    for name in names.split()
}


def parse_size(size: Size, name: str) -> int:
    """Bytes, from a number or text. GB is a power of 1000 and GiB of 1024."""
    return round(
        _parse(size, _BYTES, name, "a number of bytes or a size such as '500MB' or '10 GiB'")
    )


def parse_duration(duration: Duration, name: str) -> float:
    """Seconds, from a number, a `timedelta` or text."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    expected = "a number of seconds or a duration such as '90s', '15m', '12h' or '30d'"
    if isinstance(duration, str) and duration.rstrip().endswith("M"):  # minutes, or months?
        raise ValueError(f"{name} must be {expected}, not {duration!r}")
    return _parse(duration, _SECONDS, name, expected)


def _parse(given: object, units: dict[str, float], name: str, expected: str) -> float:
    message = f"{name} must be {expected}, not {given!r}"
    if isinstance(given, str):
        match = re.fullmatch(
            r"((?:\d+(?:\.\d*)?|\.\d+)(?:e\d+)?)\s*([a-z]*)", given.strip().lower()
        )
        if not match or match[2] not in units:
            raise ValueError(message)
        amount = float(match[1]) * units[match[2]]
    elif isinstance(given, numbers.Real) and not isinstance(given, bool):
        amount = float(min(given, 2**62) if isinstance(given, int) else given)
    else:
        raise TypeError(message)
    if not amount >= 0:  # NaN too
        raise ValueError(message)
    # Infinity means no limit, and must still fit the index's integers.
    return min(amount, 2.0**62)
