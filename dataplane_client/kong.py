"""A client for one DB-less Kong, 3.4 or later."""

import time
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote, urlencode

import orjson

from dataplane_client import _kong_errors, _kong_identity, _kong_live, probe
from dataplane_client._admin_api import AdminApi, Reply
from dataplane_client.client import Identity, Payload
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    FieldError,
    ProxyError,
    ProxyIncompatible,
    ProxyServerError,
    ProxyUnreachable,
)
from dataplane_client.live import MAX_WAIT, LiveState
from dataplane_client.options import ClientOptions

OLDEST_RELEASE = _kong_identity.OLDEST_RELEASE
NO_CONFIG = "0" * 32
INVALID_CONFIG = 14  # Kong's error code.
RAISE_BODY_LIMITS = "raise nginx_admin_client_max_body_size and nginx_admin_client_body_buffer_size"
# Nginx explains these in HTML, with status 400.
TLS_REFUSALS = {
    b"No required SSL certificate": "access denied: it requires a client certificate",
    b"SSL certificate error": "access denied: it does not accept the client certificate",
    b"plain HTTP request was sent to HTTPS port": "it speaks https, and the URL says http",
}


class KongClient:
    """A `ProxyClient` and a `LiveClient`. A config's hash is the MD5 of its bytes, unless it was named."""

    def __init__(self, url: str, options: ClientOptions | None = None) -> None:
        self._options = options or ClientOptions()
        self._api = AdminApi(url, self._options)
        self._waiting_api = AdminApi(url, self._options)
        self._identity: Identity | None = None
        self._identified_on = 0
        self._load_time: float | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def identify(self, *, afresh: bool = False) -> Identity:
        # No restart or reload leaves a connection open, so the answer holds until there is a new one.
        if afresh or self._identity is None or self._identified_on != self._connections_opened():
            self._identity = None
            # A Kong that is loading a config can be slow to answer.
            reply = await self._get("/", self._options.push_timeout if afresh else None)
            self._identity = _kong_identity.identity(reply.body, self._api.url.host or "")
            self._identified_on = self._connections_opened()
        return self._identity

    async def read_hash(self) -> str | None:
        match (await self._get("/status")).json():
            case {"configuration_hash": str(reported)}:
                return None if reported == NO_CONFIG else reported
        await self.identify()  # It has the better explanation, a database above all.
        raise ProxyIncompatible("its /status reports no configuration hash")

    async def push(self, body: bytes | Payload, *, force: bool = False) -> None:
        # Even for JSON: only then does Kong hash the bytes as they were sent.
        # Before 3.9 it answers application/yaml with 415.
        await self._load(f"/config?flatten_errors=1&check_hash={int(not force)}", body, "text/yaml")

    async def push_named(self, body: bytes | Payload, hash: str, *, force: bool = False) -> None:
        query = urlencode({"hash": hash} | ({"force": "1"} if force else {}))
        await self._load(f"/fleetgate/config?{query}", body, "application/json")

    async def push_delta(self, delta: bytes) -> LiveState:
        reply = await self._api.request(
            "POST",
            "/fleetgate/delta",
            body=delta,
            headers={"Content-Type": "application/json"},
            timeout=self._options.push_timeout,
        )
        return _kong_live.after_delta(reply)

    async def read_state(self, *, after: str = "", wait: float = 0.0) -> LiveState:
        api, path, wait = self._api, "/fleetgate/state", min(wait, MAX_WAIT) if after else 0
        if wait > 0:
            # Two connections take turns to wait, so that the free one is never idle long enough to be closed.
            self._api, self._waiting_api = self._waiting_api, api
            path += "?" + urlencode({"after": after, "wait": f"{wait:.3f}"})
        try:
            reply = await api.request("GET", path, timeout=max(wait, 0) + self._options.timeout)
        except ProxyServerError:
            return _kong_live.FAILING
        if reply.status not in (200, 404):
            raise _unexpected(reply, "GET /fleetgate/state")
        return _kong_live.state(reply) if reply.status == 200 else _kong_live.NO_PLUGIN

    async def confirm(self, digest: str) -> bool:
        identity = self._identity or await self.identify()
        if identity.beacon is None:
            raise ProxyIncompatible("it has no plain HTTP listener on which to ask the beacon")
        return await probe.confirm(
            identity.beacon,
            digest,
            workers=identity.workers,
            load_time=self._load_time,
            timeout=self._options.timeout,
        )

    async def validate(self, collection: str, entity: Mapping[str, Any]) -> tuple[FieldError, ...]:
        reply = await self._api.request(
            "POST",
            f"/schemas/{quote(collection, safe='')}/validate",
            body=orjson.dumps(dict(entity)),
            headers={"Content-Type": "application/json"},
        )
        match reply.status, reply.json():
            case 200, _:
                return ()
            case 400, dict(document):
                verbatim = self._options.keep_verbatim_errors
                return _kong_errors.violations(document, collection, entity, verbatim=verbatim)
            case 413, _:
                raise ConfigTooLarge(f"the entity is too large for Kong's Admin API: {RAISE_BODY_LIMITS}")
        raise _unexpected(reply, f"POST /schemas/{collection}/validate")

    async def dump(self) -> bytes:
        """As YAML, with Kong's defaults filled in."""
        match await self.get("/config"):
            case {"config": str(config)}:
                return config.encode()
        raise ProxyIncompatible("its /config holds no config")

    async def get(self, path: str) -> dict[str, Any]:
        """Read any path of the Admin API, such as "/routes?size=1000". The reply may hold secrets."""
        if not path.startswith("/"):
            raise ValueError("an Admin API path must start with /")
        match (await self._get(path, self._options.push_timeout)).json():
            case dict(document):
                return document
        raise ProxyIncompatible(f"GET {path} did not answer with a JSON object")

    async def close(self) -> None:
        for api in (self._api, self._waiting_api):
            await api.close()

    def _connections_opened(self) -> int:
        return self._api.connections_opened + self._waiting_api.connections_opened

    async def _load(self, path: str, body: bytes | Payload, content_type: str) -> None:
        started = time.monotonic()
        reply = await self._api.request(
            "POST",
            path,
            body=body,
            headers={"Content-Type": content_type},
            timeout=self._options.push_timeout,
            discard_success=True,  # It is four times the config, and repeats its secrets.
        )
        if reply.status == 201:
            self._load_time = time.monotonic() - started
        elif reply.status != 304:
            raise _refusal(reply, body, self._options.keep_verbatim_errors)

    async def _get(self, path: str, timeout: float | None = None) -> Reply:
        reply = await self._api.request("GET", path, timeout=timeout)
        if reply.status != 200:
            raise _unexpected(reply, f"GET {path}")
        return reply


def _refusal(reply: Reply, sent: bytes | Payload, verbatim: bool) -> ProxyError:
    too_large = f"the config's {len(sent):,} bytes are too many for Kong's"
    match reply.status, reply.json():
        case 413, dict():
            return ConfigTooLarge(f"{too_large} store: raise lmdb_map_size")
        # Kong does not see a body that nginx has moved from its buffer to a file.
        case (413, _) | (
            400,
            {"message": "expected a declarative configuration" | "Cannot parse JSON body"},
        ) if sent:
            return ConfigTooLarge(f"{too_large} Admin API: {RAISE_BODY_LIMITS}")
        case 400, dict(document) if document.get("code") == INVALID_CONFIG:
            return _kong_errors.rejection(document, verbatim=verbatim)
        case 400, dict():
            return ConfigRejected("Kong could not read the config")
    return _unexpected(reply, "POST /config")


def _unexpected(reply: Reply, request: str) -> ProxyError:
    for sign, cause in TLS_REFUSALS.items():
        if reply.status == 400 and sign in reply.body:
            return ProxyUnreachable(cause)
    return ProxyIncompatible(f"{request} answered {reply.status}, which Kong's Admin API does not")
