"""`fetch` itself."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from .._cache.default import default_cache
from .._runtime.mode import environment_flag
from .destination import Destination, sha256_of
from .request import FetchError, Request, checked_digest, checked_headers, checked_url


def fetch(
    url: str | os.PathLike[str],
    name: str | os.PathLike[str] | None = None,
    subdir: str | os.PathLike[str] | None = None,
    gunzip: bool = False,
    allow_caching: bool | None = None,
    *,
    sha256: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Path:
    """Download `url` once, with a progress bar on a terminal, and return the file's path.

    The file appears only when it is whole and checked. A download that is cut is retried and
    resumed, also by a later call, and callers that ask together make one request.
    With `UNDERLAY_OFFLINE=1`, only what is already there is served.

    Args:
        url: An HTTP or HTTPS URL. A local path is returned as it is.
        name: The file's name in the default cache's `downloads` folder. A `Path`, or text with a
            slash, is the destination itself.
        subdir: A folder inside `downloads`, which it cannot leave.
        gunzip: Keep the decompressed file.
        allow_caching: With `False`, download again even if the file is there. By default it is
            `True`, unless `DISABLE_HTTP_CACHE=1`.
        sha256: The digest that the bytes must have as they are served, before `gunzip`.
        headers: Extra request headers. A redirect does not take them to another host.

    Raises:
        FetchError: The server refused or kept failing, the digest differs, or the file is not
            there while offline.

    >>> fetch("./weights.bin").name
    'weights.bin'
    >>> fetch("https://example.org/words.txt.gz", "words.txt", gunzip=True)  # doctest: +SKIP
    PosixPath('.../downloads/words.txt')
    """
    sha256 = checked_digest(sha256)
    if not (isinstance(url, str) and re.match(r"\s*[\w+.-]{2,}://", url)):
        return _local(url, sha256)
    url = url.strip()
    if url.lower().startswith(("file:///", "file://localhost/")):
        from urllib.request import url2pathname

        return _local(Path(url2pathname("/" + url.split("/", 3)[3])), sha256)

    request = Request(checked_url(url), checked_headers(headers), bool(gunzip), sha256)
    if allow_caching is None:
        allow_caching = not environment_flag("DISABLE_HTTP_CACHE")
    cache = default_cache()
    destination = Destination(cache.directory / "downloads", request, name, subdir)
    if environment_flag("UNDERLAY_OFFLINE"):
        if objection := destination.objection():
            raise FetchError(
                f"UNDERLAY_OFFLINE is set, and {destination.path} {objection}. "
                f"Fetch {request.display} once with the variable unset"
            )
    elif not allow_caching or destination.objection():
        if cache.readonly and destination.managed:
            raise FetchError(
                f"cannot download to {destination.path}, as the default cache is read-only; "
                "pass a path as `name`"
            )
        from .download import Download, claim  # requests and tqdm load only when there is work

        with claim(destination):
            if not allow_caching or destination.objection():
                Download(destination).run()
    return destination.path


def _local(location: str | os.PathLike[str], sha256: str | None) -> Path:
    path = Path(location)
    # `example.org/file` is more likely a URL that lacks its scheme than a file that is missing.
    doubtful = isinstance(location, str) and not (path.anchor or location.startswith((".", "~")))
    if doubtful and not (location and path.exists()):
        raise FileNotFoundError(f"there is no file {location!r}, and a URL starts with https://")
    if sha256 and (found := sha256_of(path)) != sha256:
        raise FetchError(f"{path} has the SHA-256 {found}, but {sha256} was expected")
    return path
