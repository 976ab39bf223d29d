"""What one call of `fetch` asks for, checked before anything is touched, and how it fails."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from .._tiers.shared.address import redact

# Headers that choose among the forms of one resource, so that they are part of what is asked for.
NEGOTIATING = ("accept", "accept-encoding", "accept-language")


class FetchError(OSError):
    """`fetch` could not deliver the whole, right file. The destination is as it was before."""


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)  # names in lower case
    gunzip: bool
    sha256: str | None

    @property
    def display(self) -> str:
        return redact(self.url)

    @property
    def source(self) -> str:
        """Names what is asked for. It is stored and is part of file names, so it cannot change."""
        parts = urlsplit(self.url)
        fields = [parts.scheme, parts.netloc.rpartition("@")[2], parts.path, parts.query]
        fields += [self.headers.get(name, "") for name in NEGOTIATING]
        fields.append("gunzip" if self.gunzip else "")
        return hashlib.sha256("\n".join(fields).encode()).hexdigest()[:32]

    @property
    def file_name(self) -> str:
        """The URL's own last part, made harmless, as many readers go by a file's extension."""
        name = unquote(urlsplit(self.url).path.rpartition("/")[2])
        if self.gunzip:
            name = re.sub(r"\.tgz$", ".tar", name.removesuffix(".gz"))
        name = re.sub(r"[^A-Za-z0-9._+-]", "_", name)[-100:]
        return f"{self.source}-{name}".rstrip(".-")


def checked_digest(sha256: str | None) -> str | None:
    if sha256 is None:
        return None
    digest = sha256.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError(f"sha256 must be 64 hexadecimal digits; got {sha256!r}")
    return digest


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message may quote a piece of a password
        sound = False
    if not sound:
        raise ValueError(f"expected an http:// or https:// URL with a host; got {redact(url)!r}")
    return url


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    checked = {}
    for name, value in (headers or {}).items():
        if name.lower() in ("range", "if-range"):
            raise ValueError(f"fetch downloads whole files, and sets the {name} header itself")
        # A token read from a file ends in a newline, and http.client would quote it in its error.
        if not isinstance(value, str) or re.search(r"[^\t -~\x80-\xff]", value.strip()):
            raise ValueError(f"the value of the {name} header must be one line of Latin-1 text")
        checked[name.lower()] = value.strip()
    return checked
