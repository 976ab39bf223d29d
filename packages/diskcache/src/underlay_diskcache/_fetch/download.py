"""One download: every byte of one version of a file, through cuts, refusals and changes."""

import gzip
import os
import re
import shutil
import sys
import time
import zlib
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Never

import requests
import urllib3
from tqdm import tqdm

from .._tiers.claim import Claim
from .._tiers.filesystems import network_filesystem
from .._tiers.shared.address import describe
from .._tiers.shared.tier import SharedTier
from .destination import Destination, read_note, sha256_of, write_note
from .request import FetchError
from .session import MOST_REDIRECTS, Session

TIMEOUT = 30.0  # seconds of silence
# Seconds to wait after each attempt in a row that got no further than those before it.
PAUSES = (0.25, 0.5, 1.0, 2.0, 4.0)
_LONGEST_RETRY_AFTER = 60.0
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_CHUNK = 1 << 18
_HIDDEN: dict[str, Any] = {"disable": True}  # passing False would override TQDM_DISABLE


class _Setback(Exception):
    """This attempt failed, and another may not."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


def claim(destination: Destination) -> Claim:
    """Callers that want one file take turns: by a lock, or on a network mount, by a lease."""
    digest = bytes.fromhex(destination.key)
    if network_filesystem(destination.state):
        return Claim(None, digest, [SharedTier(destination.state)])
    return Claim(str(destination.state / "locks"), digest, ())


class Download:
    """It goes to a hidden partial file beside the destination, which a later call can resume.

    Correctness does not rest on the lock, which a network mount may not honour. A partial file
    belongs to one version of the server's file and is never truncated, so writers can only agree.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination, self._request = destination, destination.request
        self._shown = destination.request.display
        self._note = destination.state / f"{destination.key}.partial.json"
        destination.path.parent.mkdir(parents=True, exist_ok=True)
        self._begin()
        self._adopt()

    def _begin(self) -> None:
        self._partial = _temporary(self._destination.path)
        self._validator = ""  # the ETag or date of the version held; without one, no resuming
        self._total: int | None = None
        self._is_inherited = False  # whether some of it is from an earlier call

    def _adopt(self) -> None:
        """Go on from what an earlier call left, if it is of this file."""
        match read_note(self._note):
            case {
                "source": source,
                "file": str(name),
                "validator": str(validator),
                "total": int() | None as total,
            } if re.fullmatch(r"\.fetch-[0-9a-f]+\.part", name):
                left = self._partial.with_name(name)
                with suppress(OSError):  # gone, or a colleague's
                    if source == self._request.source and validator and os.access(left, os.W_OK):
                        self._partial, self._is_inherited = left, True
                        self._validator, self._total = validator, total
                    else:
                        left.unlink()

    def _discard(self) -> None:
        self._partial.unlink(missing_ok=True)
        with suppress(OSError):
            self._note.unlink()
        self._begin()

    def _size(self) -> int:
        with suppress(FileNotFoundError):
            return self._partial.stat().st_size
        return 0

    def run(self) -> None:
        """Put the checked file in its place, or raise."""
        try:
            self._transfer()
        except BaseException:
            if not (self._validator and self._size()):  # else the next call resumes it
                self._discard()
            raise
        try:
            expected = self._request.sha256
            if (found := expected and sha256_of(self._partial)) == expected:
                return self._publish()
            if not self._is_inherited:
                raise FetchError(
                    f"{self._shown} has the SHA-256 {found}, but {expected} was expected. "
                    "The file has changed on the server, or the digest is of another file"
                )
        finally:
            self._discard()
        self.run()  # what an earlier call left may be what was wrong

    def _publish(self) -> None:
        if not self._request.gunzip:
            return self._destination.publish(self._partial)
        unpacked = _temporary(self._partial)
        try:
            with gzip.open(self._partial) as source, unpacked.open("xb") as target:
                if not self._size():
                    raise EOFError("it is empty")
                shutil.copyfileobj(source, target, 1 << 20)
            self._destination.publish(unpacked)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FetchError(f"gunzip=True, but {self._shown} is not whole gzip: {error}") from None
        finally:
            unpacked.unlink(missing_ok=True)

    def _transfer(self) -> None:
        """Fill the partial file, for as long as the attempts get further."""
        furthest = failures = 0
        label = self._shown.rpartition("/")[2][-40:]
        hidden = {} if sys.stderr and sys.stderr.isatty() else _HIDDEN
        bar = tqdm(desc=label, unit="B", unit_scale=True, unit_divisor=1024, leave=False, **hidden)
        with bar, Session(self._request) as session:
            while True:
                try:
                    return self._attempt(session, bar)
                except _Setback as setback:
                    if self._size() > furthest:
                        furthest, failures = self._size(), 0
                        time.sleep(setback.wait)
                    elif failures < len(PAUSES):
                        time.sleep(max(PAUSES[failures], setback.wait))
                        failures += 1
                    else:
                        raise FetchError(
                            f"gave up on {self._shown} after {failures + 1} attempts: {setback}"
                        ) from None

    def _attempt(self, session: Session, bar: "tqdm[Never]") -> None:
        url, start = self._request.url, self._size() if self._validator else 0
        if self._total:  # Ask for a byte at least, to learn whether a whole file is still current.
            start = min(start, self._total - 1)
        extra = {"range": f"bytes={start}-", "if-range": self._validator} if start else {}
        try:
            with session.get(url, headers=extra, stream=True, timeout=TIMEOUT) as response:
                if response.status_code in (200, 203):
                    start = 0
                    self._restart(response)
                elif not (response.status_code in (206, 412, 416) and start):
                    raise _refusal(self._shown, response)
                elif not self._continues(response, start):
                    self._discard()
                    raise _Setback("the file changed, or the server cannot resume it")
                bar.total, bar.n, bar.initial, bar.last_print_n = self._total, start, start, start
                bar.refresh()
                with self._partial.open("r+b") as file:
                    file.seek(start)
                    while chunk := response.raw.read1(_CHUNK, decode_content=False):
                        file.write(chunk)
                        file.flush()  # So that a kill loses nothing that has arrived.
                        bar.update(len(chunk))
        except (ValueError, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _failure(self._shown, error, describe(error, url)) from None
        if (total := self._total) is not None and (size := self._size()) != total:
            if size > total:
                self._discard()
            raise _Setback(f"got {size:,} bytes of {total:,}")

    def _restart(self, response: requests.Response) -> None:
        self._discard()
        self._validator, self._total = _validator(response), response.raw.length_remaining
        version = {"validator": self._validator, "total": self._total}
        write_note(self._note, source=self._request.source, file=self._partial.name, **version)
        self._partial.touch()

    def _continues(self, response: requests.Response, start: int) -> bool:
        """Whether this is the rest of the same file. Some servers obey Range, but not If-Range."""
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("content-range", ""))
        if response.status_code != 206 or not span or int(span[1]) != start:
            return False
        # A server that has checked a date in If-Range should not repeat it (RFC 9110, 15.3.7).
        named = response.headers.get("etag") or response.headers.get("last-modified")
        is_same = named == self._validator if named else self._validator.endswith("GMT")
        if not is_same or self._total not in (None, int(span[2])):
            return False
        self._total = int(span[2])
        return True


def _temporary(beside: Path) -> Path:
    return beside.parent / f".fetch-{os.urandom(8).hex()}.part"


def _failure(shown: str, error: Exception, reason: str) -> Exception:
    if isinstance(error, requests.TooManyRedirects):
        return FetchError(f"{shown} redirects more than {MOST_REDIRECTS} times")
    if isinstance(error, ValueError):  # requests' errors for a URL that it cannot use
        return FetchError(
            f"cannot get {shown}: it redirects to what is not an HTTP URL, or fetch cannot use "
            f"the proxy that the environment names ({reason})"
        )
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return FetchError(f"cannot trust {shown} ({reason}); SSL_CERT_FILE names other authorities")
    return _Setback(reason)


def _validator(response: requests.Response) -> str:
    """What names these exact bytes, or nothing: a weak ETag does not, nor a very recent date."""
    if etag := response.headers.get("etag"):
        return "" if etag.startswith("W/") else etag
    modified = response.headers.get("last-modified", "")
    # A file can change again within the second that its date names.
    return modified if _seconds_between(modified, response.headers.get("date", "")) > 1 else ""


def _refusal(shown: str, response: requests.Response) -> Exception:
    answer = f"{response.status_code} {response.reason}"
    if response.status_code not in _PASSING:
        hint = "; pass credentials in `headers`" if response.status_code in (401, 403) else ""
        return FetchError(f"{shown} answered {answer}{hint}")
    after = response.headers.get("retry-after", "").strip()
    now = response.headers.get("date", "")
    wait = float(after) if after.isdecimal() else _seconds_between(now, after)
    return _Setback(f"it answered {answer}", min(max(wait, 0), _LONGEST_RETRY_AFTER))


def _seconds_between(earlier: str, later: str) -> float:
    with suppress(TypeError, ValueError):
        return (parsedate_to_datetime(later) - parsedate_to_datetime(earlier)).total_seconds()
    return 0
