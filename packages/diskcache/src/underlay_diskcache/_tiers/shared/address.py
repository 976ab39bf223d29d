"""Reading a remote's URL: which backend it names, and what of it may be shown."""

import os
import re
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from ..._runtime.folders import claim

_FORMS = "a folder, file:///folder, s3://bucket/prefix, redis://host:6379/0 or another fsspec URL"


def parse(remote: str | os.PathLike[str]) -> tuple[str, str]:
    """The kind of backend, and its URL or absolute path.

    All that needs no I/O is checked here, so that a mistake raises where an outage only warns.
    """
    url = os.fspath(remote)
    if not isinstance(remote, str):
        return _folder(url)
    url = url.strip()
    scheme, separator, rest = url.partition("://")
    if not separator:
        # `redis:6379` or `s3:/bucket` must not quietly become a folder of that name.
        if not url or re.match(r"[A-Za-z][\w+.]+:", url):
            raise _mistake(url, "it has no `://`" if url else "it is empty")
        return _folder(url)
    scheme = scheme.lower()
    url = f"{scheme}://{rest}"
    if scheme == "file":
        from urllib.request import url2pathname

        host, slash, path = rest.partition("/")
        if host not in ("", "localhost") or not slash:
            raise _mistake(url, "a file URL has three slashes before its path")
        return _folder(url2pathname(slash + path))
    if scheme in ("redis", "rediss", "unix"):
        _require("redis", "redis")
        _check_redis(url)
        return "redis", url
    if scheme in ("s3", "s3a"):
        _require("s3fs", "s3")
        if not re.fullmatch(r"[\w.-]+(/[^?]*)?", rest):
            raise _mistake(url, "S3 takes its keys and endpoint from the AWS_* variables")
        return "s3", url
    _require("fsspec", "remote")
    import fsspec

    for protocol in scheme.split("::"):
        if protocol not in fsspec.registry and protocol not in fsspec.available_protocols():
            raise _mistake(url, f"fsspec has no protocol {protocol!r}")
        fsspec.get_filesystem_class(protocol)  # its ImportError names the package to install
    return "fsspec", url


def _folder(path: str) -> tuple[str, str]:
    path = os.path.abspath(os.path.expanduser(path))
    claim(path)
    return "folder", path


def _check_redis(url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.port != 0 and "@" not in parts.path + parts.fragment
        sound &= parts.scheme == "unix" or re.fullmatch(r"/?\d*/?", parts.path) is not None
    except ValueError:  # its message may quote a piece of the password
        sound = False
    if not sound:
        raise _mistake(url, "port and database are numbers, and a password is percent-encoded")


def _require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ImportError(
            f"this remote needs the `{extra}` extra of underlay-diskcache: pip install {module}",
            name=module,
        )


def _mistake(url: str, reason: str) -> ValueError:
    return ValueError(f"cannot use {redact(url)!r} as a remote: {reason}. Expected {_FORMS}")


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
