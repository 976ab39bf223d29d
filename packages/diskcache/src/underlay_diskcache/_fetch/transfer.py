"""Getting every byte of one version of a file, through cuts, refusals and changes."""

import contextlib
import re
import time
from email.utils import parsedate_to_datetime
from typing import Never

import urllib3
from tqdm import tqdm

from .._tiers.shared.redaction import describe
from . import http
from .error import FetchError
from .partial import Partial
from .request import Request

# Seconds to wait after each attempt in a row that got no further than those before it.
PAUSES = (0.25, 0.5, 1.0, 2.0, 4.0)
_LONGEST_RETRY_AFTER = 60.0
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_CHUNK = 1 << 18


class _Setback(Exception):
    """This attempt failed, and another may not."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


def transfer(request: Request, partial: Partial, label: str) -> None:
    """Fill `partial`, going on from what it holds if the server's file is still the same."""
    furthest = failures = 0
    with tqdm(desc=label, unit="B", unit_scale=True, unit_divisor=1024, leave=False) as bar:
        while True:
            try:
                return _attempt(request, partial, bar)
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


def _attempt(request: Request, partial: Partial, bar: "tqdm[Never]") -> None:
    # Ask for at least one byte, so that even a complete partial file is checked for being current.
    start = min(partial.size, (partial.total or partial.size + 1) - 1) if partial.validator else 0
    extra = {"range": f"bytes={start}-", "if-range": partial.validator} if start else {}
    try:
        with http.get(request, extra) as response:
            if response.status in (200, 203):
                start = 0
                partial.restart(_validator(response), getattr(response, "length_remaining", None))
            elif response.status in (206, 412, 416) and start:
                if not _continues(response, partial, start):
                    partial.discard()
                    raise _Setback("the file changed, or the server cannot resume it")
            else:
                raise _refusal(request, response)
            bar.total, bar.n, bar.initial, bar.last_print_n = partial.total, start, start, start
            bar.refresh()
            with partial.open(start) as file:
                while chunk := response.read1(_CHUNK, decode_content=False):
                    file.write(chunk)
                    bar.update(len(chunk))
    except urllib3.exceptions.HTTPError as error:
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


def _continues(response: urllib3.BaseHTTPResponse, partial: Partial, start: int) -> bool:
    """Whether this is the rest of the same file. Some servers obey Range and ignore If-Range."""
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("content-range", ""))
    if response.status != 206 or not span or int(span[1]) != start:
        return False
    if partial.total not in (None, int(span[2])) or _validator(response) != partial.validator:
        return False
    partial.total = int(span[2])
    return True


def _validator(response: urllib3.BaseHTTPResponse) -> str:
    """What names these exact bytes, or nothing: a weak ETag does not, nor a very recent date."""
    if etag := response.headers.get("etag"):
        return "" if etag.startswith("W/") else etag
    modified = response.headers.get("last-modified", "")
    # A file can change again within the second that its date names.
    return modified if _seconds_between(modified, response.headers.get("date", "")) > 1 else ""


def _refusal(request: Request, response: urllib3.BaseHTTPResponse) -> Exception:
    answer = f"{response.status} {response.reason}"
    if response.status not in _PASSING:
        hint = "; pass credentials in `headers`" if response.status in (401, 403) else ""
        return FetchError(f"{request.display} answered {answer}{hint}")
    after = response.headers.get("retry-after", "").strip()
    now = response.headers.get("date", "")
    wait = float(after) if after.isdecimal() else _seconds_between(now, after)
    return _Setback(f"it answered {answer}", min(max(wait, 0), _LONGEST_RETRY_AFTER))


def _seconds_between(earlier: str, later: str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        return (parsedate_to_datetime(later) - parsedate_to_datetime(earlier)).total_seconds()
    return 0
