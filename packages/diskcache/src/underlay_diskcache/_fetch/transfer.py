"""Getting every byte of one version of a file, through cuts, refusals and changes."""

import contextlib
import os
import re
import sys
import time
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, BinaryIO, Never

import requests
import urllib3
from tqdm import tqdm

from .._tiers.shared.redaction import describe
from .destination import Note
from .request import FetchError, Request
from .session import Session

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


def temporary(folder: Path) -> Path:
    return folder / f".fetch-{os.urandom(8).hex()}.part"


class Partial:
    """A download in progress: a hidden file beside the destination, which a later call can resume.

    Correctness does not rest on the lock, which a network mount may not honour. A partial file
    belongs to one version of the server's file and is never truncated, so writers can only agree.
    """

    def __init__(self, folder: Path, source: str, note: Note) -> None:
        self._source = source
        self._note = note
        self.path = temporary(folder)
        self.validator = ""  # the ETag or date of the version held; without one, no resuming
        self.total: int | None = None
        self.inherited = False  # whether some of it is from an earlier call
        self._adopt()

    @property
    def size(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return self.path.stat().st_size
        return 0

    def restart(self, validator: str, total: int | None) -> None:
        self.discard()
        self.validator, self.total = validator, total
        self._note.write(source=self._source, file=self.path.name, validator=validator, total=total)
        self.path.touch()

    def open(self, start: int) -> BinaryIO:
        file = self.path.open("r+b")
        file.seek(start)
        return file

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._note.erase()
        self.path = temporary(self.path.parent)
        self.validator, self.total, self.inherited = "", None, False

    def _adopt(self) -> None:
        match self._note.read():
            case {
                "source": source,
                "file": str(name),
                "validator": str(validator),
                "total": int() | None as total,
            } if re.fullmatch(r"\.fetch-[0-9a-f]+\.part", name):
                left = self.path.with_name(name)
                with contextlib.suppress(OSError):  # gone, or a colleague's
                    if source == self._source and validator and os.access(left, os.W_OK):
                        self.path = left
                        self.validator, self.total, self.inherited = validator, total, True
                    else:
                        left.unlink()


def transfer(request: Request, partial: Partial, label: str) -> None:
    """Fill `partial`, going on from what it holds if the server's file is still the same."""
    furthest = failures = 0
    bar = tqdm(
        desc=label,
        unit="B",
        unit_scale=True,
        unit_divisor=1024,
        leave=False,
        **({} if sys.stderr and sys.stderr.isatty() else _HIDDEN),
    )
    with bar, Session(request) as session:
        while True:
            try:
                return _attempt(session, request, partial, bar)
            except _Setback as setback:
                if partial.size > furthest:
                    furthest, failures = partial.size, 0
                    time.sleep(setback.wait)
                elif failures < len(PAUSES):
                    time.sleep(max(PAUSES[failures], setback.wait))
                    failures += 1
                else:
                    raise FetchError(
                        f"gave up on {request.display} after {failures + 1} attempts: {setback}"
                    ) from None


def _attempt(session: Session, request: Request, partial: Partial, bar: "tqdm[Never]") -> None:
    # Ask for at least one byte, so that even a complete partial file is checked for being current.
    start = min(partial.size, (partial.total or partial.size + 1) - 1) if partial.validator else 0
    extra = {"range": f"bytes={start}-", "if-range": partial.validator} if start else {}
    try:
        with session.get(request.url, headers=extra, stream=True, timeout=TIMEOUT) as response:
            if response.status_code in (200, 203):
                start = 0
                partial.restart(_validator(response), response.raw.length_remaining)
            elif response.status_code in (206, 412, 416) and start:
                if not _continues(response, partial, start):
                    partial.discard()
                    raise _Setback("the file changed, or the server cannot resume it")
            else:
                raise _refusal(request, response)
            bar.total, bar.n, bar.initial, bar.last_print_n = partial.total, start, start, start
            bar.refresh()
            with partial.open(start) as file:
                while chunk := response.raw.read1(_CHUNK, decode_content=False):
                    file.write(chunk)
                    file.flush()  # So that a kill loses nothing that has arrived.
                    bar.update(len(chunk))
    except requests.TooManyRedirects:
        raise FetchError(
            f"{request.display} redirects more than {session.max_redirects} times"
        ) from None
    except ValueError as error:  # requests' errors for a URL that it cannot use
        raise FetchError(
            f"cannot get {request.display}: it redirects to what is not an HTTP URL, or fetch "
            f"cannot use the proxy that the environment names ({describe(error, request.url)})"
        ) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        reason = describe(error, request.url)
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            raise FetchError(
                f"cannot trust {request.display} ({reason}); SSL_CERT_FILE names other authorities"
            ) from None
        raise _Setback(reason) from None
    if partial.total is not None and (size := partial.size) != partial.total:
        if size > partial.total:
            partial.discard()
        raise _Setback(f"got {size:,} bytes of {partial.total:,}")


def _continues(response: requests.Response, partial: Partial, start: int) -> bool:
    """Whether this is the rest of the same file. Some servers obey Range and ignore If-Range."""
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("content-range", ""))
    if response.status_code != 206 or not span or int(span[1]) != start:
        return False
    # A server that has checked a date in If-Range should not repeat it (RFC 9110, 15.3.7).
    is_date = partial.validator.endswith("GMT")
    named = response.headers.get("etag") or response.headers.get("last-modified")
    if named != partial.validator and (named or not is_date):
        return False
    if partial.total not in (None, int(span[2])):
        return False
    partial.total = int(span[2])
    return True


def _validator(response: requests.Response) -> str:
    """What names these exact bytes, or nothing: a weak ETag does not, nor a very recent date."""
    if etag := response.headers.get("etag"):
        return "" if etag.startswith("W/") else etag
    modified = response.headers.get("last-modified", "")
    # A file can change again within the second that its date names.
    return modified if _seconds_between(modified, response.headers.get("date", "")) > 1 else ""


def _refusal(request: Request, response: requests.Response) -> Exception:
    answer = f"{response.status_code} {response.reason}"
    if response.status_code not in _PASSING:
        hint = "; pass credentials in `headers`" if response.status_code in (401, 403) else ""
        return FetchError(f"{request.display} answered {answer}{hint}")
    after = response.headers.get("retry-after", "").strip()
    now = response.headers.get("date", "")
    wait = float(after) if after.isdecimal() else _seconds_between(now, after)
    return _Setback(f"it answered {answer}", min(max(wait, 0), _LONGEST_RETRY_AFTER))


def _seconds_between(earlier: str, later: str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        return (parsedate_to_datetime(later) - parsedate_to_datetime(earlier)).total_seconds()
    return 0
