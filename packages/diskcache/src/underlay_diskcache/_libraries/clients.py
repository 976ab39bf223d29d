"""Clients, which hold connections: each counts by its class and its address.

Credentials, cookies, headers, timeouts and pools are left out, so that colleagues with keys of
their own share results, and so that using a client does not change it.
"""

import sys
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .._runtime.errors import StoreError
from .protocol import Describer, Fields, Noise, left_out, named

_SECRETS = "*api*key* key *_key auth* *_auth *credential* *passw* *secret* sig *signature *token"
_STOCK_TRANSPORTS = ("HTTPTransport", "AsyncHTTPTransport", "HTTPAdapter")


def _is_secret(name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in _SECRETS.split())


def _address(url: Any, parameters: Any = ()) -> Fields:
    parts = urlsplit(str(url or ""))
    query = [*parse_qsl(parts.query), *dict(parameters or ()).items()]
    return {
        "base_url": f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}",
        "params": [(name, str(value)) for name, value in query if not _is_secret(name)],
    }


def _transport(transport: Any) -> Fields:
    socket = getattr(getattr(transport, "_pool", None), "_uds", None)
    return {"<socket>": socket} if socket else {}


def _routes(routes: dict[str, Any]) -> Fields:
    """Keep the transports that are an address themselves, such as an application or a mock."""
    kept = {}
    for prefix, transport in routes.items():
        is_stock = type(transport).__name__ in _STOCK_TRANSPORTS
        if transport is not None and (not is_stock or _transport(transport)):
            kept[prefix] = transport
    return {"<routes>": kept}


def _hooks(hooks: dict[str, Any]) -> Fields:
    """Keep the functions that see each response, as they can change it."""
    return {"<hooks>": hooks["response"]} if hooks.get("response") else {}


def _requests(session: Any) -> Fields:
    parameters = session.params if isinstance(session.params, dict) else ()
    return _address(None, parameters) | _routes(session.adapters) | _hooks(session.hooks)


def _httpx(client: Any) -> Fields:
    mounts = {pattern.pattern: transport for pattern, transport in client._mounts.items()}
    routes = _routes({"": client._transport, **mounts})
    return _address(client.base_url, client.params) | routes | _hooks(client.event_hooks)


def _service(client: Any) -> Fields:
    """Describe a client of OpenAI's or Anthropic's, which is made around one of httpx's."""
    routes = _routes({"": getattr(client._client, "_transport", None)})
    hooks = _hooks(getattr(client._client, "event_hooks", {}))
    return _address(client.base_url, client._custom_query) | routes | hooks


def _part(part: Any) -> Fields:
    """Describe a part of such a client, as `client.chat.completions` is."""
    return {"<client>": part._client}


def _botocore(client: Any) -> Fields:
    # The class is made at run time from the description of the service, which the name stands for.
    service = client.meta.service_model.service_name
    return {
        "<class>": sys.modules["botocore"],
        "service": service,
        "region": client.meta.region_name,
        **_address(client.meta.endpoint_url),
    }


def _resource(resource: Any) -> Fields:
    names = {name: getattr(resource, name) for name in resource.meta.identifiers}
    return {"<class>": type(resource).__name__, "<client>": resource.meta.client, **names}


def _redis(client: Any) -> Fields:
    settings = getattr(client, "connection_pool", client).connection_kwargs
    return {name: settings.get(name) for name in ("host", "port", "path", "db", "decode_responses")}


DESCRIBERS: dict[str, Describer] = {
    "aiohttp.ClientSession": lambda session: _address(session._base_url),
    "boto3.ServiceResource": _resource,
    "boto3.Session": lambda session: {"region": session.region_name},
    "botocore.BaseClient": _botocore,
    "huggingface_hub.HfApi": named("endpoint"),
    "huggingface_hub.InferenceClient": named("model", "provider"),
    "huggingface_hub.AsyncInferenceClient": named("model", "provider"),
    "requests.Session": _requests,
    "urllib3.ConnectionPool": named("host", "port"),
    "urllib3.PoolManager": left_out,
    "requests.HTTPAdapter": _transport,
    "httpx.HTTPTransport httpx.AsyncHTTPTransport": _transport,
    "httpx2.HTTPTransport httpx2.AsyncHTTPTransport": _transport,
    "httpx.BaseClient httpx2.BaseClient": _httpx,
    "openai.BaseClient anthropic.BaseClient": _service,
    "redis.Redis redis.ConnectionPool": _redis,
    "openai.SyncAPIResource openai.AsyncAPIResource": _part,
    "anthropic.SyncAPIResource anthropic.AsyncAPIResource": _part,
}

NOISE: Noise = {name: {_SECRETS: "a credential that a subclass keeps"} for name in DESCRIBERS}


def reduce(value: Any) -> None:
    """Refuse a response that is still streaming, as httpx would pickle it without its content."""
    is_response = type(value).__name__ == "Response" and hasattr(value, "is_stream_consumed")
    if is_response and not hasattr(value, "_content"):
        raise StoreError(
            "it holds a response that has not been read whole, and a hit would have none of it. "
            "Read it inside the function, or yield its pieces"
        )
