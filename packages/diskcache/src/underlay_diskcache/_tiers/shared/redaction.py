"""Keeping the credentials in a URL out of messages."""

import re
from urllib.parse import unquote


def _split(url: str) -> tuple[str, str]:
    """The part that may be shown, and the rest.

    This is not `urlsplit`, which takes a password with an unescaped `/` or `#` for a path.
    """
    match = re.match(r"[\w+.:-]*?://", url)
    scheme = match.group() if match else ""
    rest = url[len(scheme) :]
    # A login has a `:` before any `/`, or is one word. Any other `@` is part of a path or query.
    has_login = re.match(r"[^/?#]*[:@]", rest)
    user, _, place = rest.rpartition("@") if has_login else ("", "", rest)
    if re.search(r"[/?]", user):  # an `@` in the path or query, or a `/` or `?` in the password
        return f"{scheme}...", rest
    place, _, query = place.partition("?")
    return scheme + place, f"{user}&{query}"


def redact(url: str) -> str:
    """The URL without its user, password and query."""
    return _split(url)[0]


def describe(error: BaseException, url: str) -> str:
    """A library's error as one line, without any piece of the credentials in `url`."""
    text = " ".join(str(error).split())
    pieces = {piece for piece in re.split(r"[:/?#&=@]", _split(url)[1]) if len(piece) > 2}
    for piece in sorted(pieces | set(map(unquote, pieces)), key=len, reverse=True):
        text = text.replace(piece, "***")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
