"""Reading a remote's URL: which backend it names, and what of it may be shown."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from ..._runtime.folders import claim
from .backend import Backend
from .redaction import redact

_FORMS = "a folder, file:///folder, s3://bucket/prefix, redis://host:6379/0 or another fsspec URL"


@dataclass(frozen=True)
class Address:
    kind: str  # "folder", "redis", "s3" or "fsspec"
    url: str = field(repr=False)  # for a folder, its absolute path
    display: str
    max_size: float = float("inf")

    def backend(self, timeout: float) -> Backend:
        """A new backend. Its library is imported only now, so local hits never pay for it."""
        if self.kind == "folder":
            from .folder import FolderBackend

            return FolderBackend(self.url)
        if self.kind == "redis":
            from .redis import RedisBackend

            return RedisBackend(self.url, timeout)
        if self.kind == "s3":
            from .s3 import S3Backend

            return S3Backend(self.url, timeout)
        from .fsspec import FsspecBackend

        return FsspecBackend(self.url)


def parse(remote: str | os.PathLike[str]) -> Address:
    """Check all that can be checked without I/O: a mistake raises, where an outage only warns."""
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
        return Address("redis", url, redact(url), max_size=512 << 20)
    if scheme in ("s3", "s3a"):
        _require("s3fs", "s3")
        if not re.fullmatch(r"[\w.-]+(/[^?]*)?", rest):
            raise _mistake(url, "S3 takes its keys and endpoint from the AWS_* variables")
        return Address("s3", url, url)
    _require("fsspec", "remote")
    import fsspec

    for protocol in scheme.split("::"):
        if protocol not in fsspec.registry and protocol not in fsspec.available_protocols():
            raise _mistake(url, f"fsspec has no protocol {protocol!r}")
        fsspec.get_filesystem_class(protocol)  # its ImportError names the package to install
    return Address("fsspec", url, redact(url))


def _folder(path: str) -> Address:
    path = os.path.abspath(os.path.expanduser(path))
    claim(path)
    return Address("folder", path, path)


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
