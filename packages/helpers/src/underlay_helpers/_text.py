"""Plain text."""

from __future__ import annotations

from ._ansi import ansistrip

C_KEYWORDS = frozenset(
    """alignas alignof auto bool break case char const constexpr continue default do double else
    enum extern false float for goto if inline int long nullptr register restrict return short
    signed sizeof static static_assert struct switch thread_local true typedef typeof union unsigned
    void volatile while""".split()  # noqa: SIM905
)


def time_to_str(seconds: float, w: int = 8) -> str:
    """A duration with two decimals in width `w`: seconds above 10 s, ms above 10 ms, else us.

    >>> time_to_str(12), time_to_str(0.5), time_to_str(0.002)
    ('   12.00s ', '  500.00ms', ' 2000.00us')
    """
    size = abs(seconds)
    scale, unit = (1, "s ") if size > 10 else (1e3, "ms") if size > 0.01 else (1e6, "us")
    return f"{seconds * scale:{w}.2f}{unit}"


def pluralize(word: str, count: int) -> str:
    """The count and the word, with an "s" unless the count is 1.

    >>> pluralize("kernel", 1), pluralize("kernel", 2)
    ('1 kernel', '2 kernels')
    """
    return f"{count} {word}" if count == 1 else f"{count} {word}s"


def strip_parens(text: str) -> str:
    """`text` without one pair of parentheses, if that pair encloses the whole.

    >>> strip_parens("((a)+b)"), strip_parens("(a)+(b)")
    ('(a)+b', '(a)+(b)')
    """
    depth = 0
    for index, char in enumerate(text if text.startswith("(") else ""):
        depth += (char == "(") - (char == ")")
        if depth == 0:
            return text[1:-1] if index == len(text) - 1 else text
    return text


def to_function_name(text: str) -> str:
    """A C identifier: colours dropped, and characters that C forbids as upper-case hex.

    An underscore goes before a leading digit or a keyword.

    >>> to_function_name("add-2"), to_function_name("1a")
    ('add2D2', '_1a')
    """
    name = "".join(
        char if char == "_" or (char.isascii() and char.isalnum()) else f"{ord(char):02X}"
        for char in ansistrip(text)
    )
    return name if name.isidentifier() and name not in C_KEYWORDS else f"_{name}"
