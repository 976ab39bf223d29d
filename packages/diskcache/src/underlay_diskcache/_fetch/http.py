"""One GET, through proxies and redirects, with credentials kept to the host they were meant for."""

import contextlib
import urllib.request
from collections.abc import Iterator
from urllib.parse import unquote, urljoin, urlsplit

import urllib3

from .._tiers.shared.redaction import redact
from .._version import __version__
from .error import FetchError
from .request import NEGOTIATING, Request, checked_url

TIMEOUT = 30.0  # seconds of silence
_MOST_REDIRECTS = 20

# Any header may be a credential (X-Api-Key, Private-Token), so only these go to another host.
_HARMLESS = (*NEGOTIATING, "user-agent", "range", "if-range")
_DEFAULTS = {"user-agent": f"underlay/{__version__}", "accept-encoding": "identity"}


@contextlib.contextmanager
def get(request: Request, extra: dict[str, str]) -> Iterator[urllib3.BaseHTTPResponse]:
    """The first response that is not a redirect, with its body unread."""
    url = request.url
    headers = _DEFAULTS | request.headers | extra
    for _ in range(_MOST_REDIRECTS + 1):
        url, login = _without_login(url)
        if login:
            headers = _basic("authorization", login) | headers
        with _pool(url) as pool:
            response = pool.request(
                "GET",
                url,
                headers=headers,
                redirect=False,
                retries=False,
                timeout=TIMEOUT,
                preload_content=False,
                decode_content=False,
            )
            with contextlib.closing(response):
                if not (location := response.get_redirect_location()):
                    yield response
                    return
        try:
            target = checked_url(urljoin(url, location))
        except ValueError:
            raise FetchError(
                f"{request.display} redirects to {redact(location)!r}, which is not an HTTP URL"
            ) from None
        if not _same_party(url, target):
            headers = {name: value for name, value in headers.items() if name in _HARMLESS}
        url = target
    raise FetchError(f"{request.display} redirects more than {_MOST_REDIRECTS} times")


def _same_party(old: str, new: str) -> bool:
    """The same scheme, host and port, or the usual step up from HTTP to HTTPS."""
    (host, *before), (new_host, *after) = (
        (parts.hostname, parts.scheme, parts.port or (443 if parts.scheme == "https" else 80))
        for parts in map(urlsplit, (old, new))
    )
    return host == new_host and (before == after or [*before, *after] == ["http", 80, "https", 443])


def _pool(url: str) -> urllib3.PoolManager:
    parts = urlsplit(url)
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return urllib3.PoolManager()
    try:
        proxy = checked_url(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError as error:
        raise FetchError(f"cannot use the proxy that the environment names: {error}") from None
    proxy, login = _without_login(proxy)
    return urllib3.ProxyManager(
        proxy, proxy_headers=_basic("proxy-authorization", login) if login else None
    )


def _without_login(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    return parts._replace(netloc=host, fragment="").geturl(), login


def _basic(header: str, login: str) -> dict[str, str]:
    user, _, password = login.partition(":")
    pair = f"{unquote(user, 'latin-1')}:{unquote(password, 'latin-1')}"
    return {header: urllib3.make_headers(basic_auth=pair)["authorization"]}
