"""A requests session that keeps credentials to the host that they were meant for."""

import ssl
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests

from .._version import __version__
from .request import NEGOTIATING, Request

MOST_REDIRECTS = 20
# Any header may be a credential (X-Api-Key, Private-Token), so only these go to another host.
_HARMLESS = (*NEGOTIATING, "user-agent")


class Session(requests.Session):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self.max_redirects = MOST_REDIRECTS
        self.mount("https://", _SystemAuthorities())
        self.headers.update(
            {"user-agent": f"underlay/{__version__}", "accept-encoding": "identity"}
        )
        self.headers.update(request.headers)
        self._request = request
        # With no `auth`, requests would let ~/.netrc replace the caller's own header.
        parts = urlsplit(request.url)
        login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
        has_login = any(login) and "authorization" not in request.headers
        self.auth = requests.auth.HTTPBasicAuth(*login) if has_login else lambda sent: sent

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        headers, own = prepared_request.headers, self._request.headers
        cookies = headers.get("cookie")  # those that the redirects have set for this host
        if self.should_strip_auth(self._request.url, prepared_request.url):  # type: ignore[no-untyped-call]
            for name in {"authorization", *own} - {"cookie", *_HARMLESS}:
                headers.pop(name, None)
            prepared_request.prepare_auth(None)  # a login in the new URL
        elif "cookie" in own:
            headers["cookie"] = "; ".join(filter(None, [own["cookie"], cookies]))

    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> dict[str, str]:
        return {}  # `send` chooses them, as `no_proxy` may name the new host.

    def send(self, request: Any, **kwargs: Any) -> requests.Response:
        self.close()  # A server may hang up after a redirect without saying so.
        named = requests.utils.get_environ_proxies(request.url).items()
        kwargs["proxies"] = {key: url if "://" in url else f"http://{url}" for key, url in named}
        return super().send(request, **kwargs)


class _SystemAuthorities(requests.adapters.HTTPAdapter):
    """Trusts the system's authorities and `SSL_CERT_FILE`, besides those that requests has."""

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": ssl.create_default_context()}
