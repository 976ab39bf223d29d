"""Times and names as a terminal shows them."""

import unicodedata


def format_seconds(seconds: float) -> str:
    """Three figures and a unit."""
    for unit, scale in ("ns", 1e9), ("us", 1e6), ("ms", 1e3), ("s", 1.0):
        value = abs(seconds) * scale
        if value < 999.5 or unit == "s":
            places = 0 if unit == "ns" or value >= 99.95 else 1 if value >= 9.995 else 2
            break
    return f"{seconds * scale:.{places}f} {unit}"


def printable_name(name: str) -> str:
    """With escapes for whatever would break a line or command the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)


def shorten(label: str, room: int) -> str:
    """Cut from the middle, as the names of layers differ at their ends."""
    if width_of(label) <= room:
        return label
    name = label.lstrip(" ")
    indent = " " * min(len(label) - len(name), room // 2)
    if width_of(indent + name) <= room:
        return indent + name
    for kept in range(min(room, len(name)), 0, -1):
        short = f"{indent}{name[: kept // 3]}..{name[kept // 3 - kept :]}"
        if width_of(short) <= room:
            return short
    return ".."
