"""Text with terminal escape sequences in it."""

from __future__ import annotations

COLORS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
# ECMA-48: a control sequence, an operating system command (a title or link), or a short escape.
ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])"


def colored(text: object, color: str | None, background: bool = False) -> str:
    """`text` in one of the eight ANSI colours. Upper case is bright; `None` leaves it plain.

    >>> colored("ok", "green"), colored("ok", "GREEN", background=True)
    ('\\x1b[32mok\\x1b[0m', '\\x1b[102mok\\x1b[0m')
    """
    if color is None:
        return str(text)
    if color.lower() not in COLORS:
        raise ValueError(f"unknown colour {color!r}; use {', '.join(COLORS)}, or None")
    code = (90 if color.isupper() else 30) + 10 * bool(background) + COLORS.index(color.lower())
    return f"\x1b[{code}m{text}\x1b[0m"


def colorize_float(x: float) -> str:
    """A ratio of costs: green below 0.75, red above 1.15, else yellow.

    >>> ansistrip(colorize_float(1.5))
    '   1.50x'
    """
    return colored(f"{x:7.2f}x", "green" if x < 0.75 else "red" if x > 1.15 else "yellow")


def ansistrip(text: str) -> str:
    """`text` without its escape sequences.

    >>> ansistrip("\\x1b[2Jhello mom")
    'hello mom'
    """
    import re

    return re.sub(ESCAPE, "", text)


def ansilen(text: str) -> int:
    """The number of characters outside escape sequences.

    >>> ansilen(colored("four", "red"))
    4
    """
    return len(ansistrip(text))


def word_wrap(text: str, wrap: int = 80) -> str:
    """`text` with a newline after every `wrap` visible characters of a line. No escape is cut.

    >>> word_wrap("abcdefg\\nhi", 3)
    'abc\\ndef\\ng\\nhi'
    """
    import re

    if wrap < 1:
        raise ValueError(f"expected a width of at least 1, got wrap={wrap}")
    pieces, room = [], wrap
    for index, piece in enumerate(re.split(rf"({ESCAPE}|[\r\n])", text)):
        if index % 2:
            pieces.append(piece)
            room = wrap if piece in "\r\n" else room
        else:
            pieces.append(piece[:room])
            pieces += ["\n" + piece[at : at + wrap] for at in range(room, len(piece), wrap)]
            room = (room - len(piece)) % wrap if piece else room
    return "".join(pieces)
