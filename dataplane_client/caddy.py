"""A client for one Caddy, 2.11 or later."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import orjson

from dataplane_client import caddy_config
from dataplane_client._admin_api import AdminApi, Reply
from dataplane_client.client import Identity, Payload
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    FieldError,
    ProxyIncompatible,
)
from dataplane_client.options import ClientOptions

# Something in between, such as a service mesh, may keep our connection open across an edit.
LONGEST_TRUST = 60.0
MAX_MESSAGE_LENGTH = 500

_IDENTITY = Identity("caddy")
_PEM_OR_BASE64 = re.compile(r"-----BEGIN.*|[A-Za-z0-9+/=]{40,}", re.DOTALL)
# Caddy's errors name every level of the config on the way down.
_TRAIL = re.compile(r"^.*(?:loading module '[^']*'|provision [\w.]+): ", re.DOTALL)
# Certificates and keys are a config's only secrets. Go quotes from them after a colon or in quotes.
_ABOUT_SECRETS = re.compile(r"PEM pair \d|parsing certificate|x509: ")
_GOS_OWN_WORDS = re.compile(r"(?:x509|tls): [A-Za-z ]*[A-Za-z]")


class _Reading(NamedTuple):
    marker: bytes | None
    connection: int
    expires: float
    hash: str | None


class CaddyClient:
    """A `ProxyClient`. See `caddy_config` for the hash."""

    def __init__(self, url: str, options: ClientOptions | None = None) -> None:
        self._options = options or ClientOptions()
        self._api = AdminApi(url, self._options)
        self._reading: _Reading | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def identify(self) -> Identity:
        """Caddy's admin API tells neither its version nor anything else that a config depends on."""
        return _IDENTITY

    async def read_hash(self) -> str | None:
        # Every change, however small, restarts the admin server. So while the connection lasts, the config
        # is the one that was hashed, and a poll is one short request.
        marker = await self._read("/config/apps/@id")
        connection, now = self._api.connections_opened, asyncio.get_running_loop().time()
        last = self._reading
        if not last or (last.marker, last.connection) != (marker, connection) or now >= last.expires:
            apps = await self._read("/config/apps", self._options.push_timeout)
            digest = caddy_config.hash_of(apps) if apps else None
            self._reading = last = _Reading(marker, connection, now + LONGEST_TRUST, digest)
        return last.hash

    async def push(self, body: bytes | Payload, *, force: bool = False) -> None:
        """Keeps Caddy's own `admin` section, if it has one: without it the admin address might move."""
        self._reading, body = None, bytes(body)
        if admin := await self._read("/config/admin"):
            body = caddy_config.with_admin(body, admin.strip())
        # Closed, or a next request could be sent just as Caddy closes the connection.
        headers = {"Content-Type": "application/json", "Connection": "close"}
        if force:
            headers["Cache-Control"] = "must-revalidate"
        reply = await self._api.request(
            "POST", "/load", body=body, headers=headers, timeout=self._options.push_timeout
        )
        match reply.status, reply.json():
            case 200, _:
                return
            case 400, {"error": str(error)}:
                raise ConfigRejected(f"Caddy rejected {_subject(error, body)}: {_cause(error)}")
            case 413, _:
                raise ConfigTooLarge(f"the config's {len(body):,} bytes are too many for Caddy's admin API")
        raise _unexpected(reply, "POST /load")

    async def confirm(self, digest: str) -> bool:
        """Caddy serves a config by the time it reports it, so the digest is the hash."""
        return await self.read_hash() == digest

    async def validate(self, collection: str, entity: Mapping[str, Any]) -> tuple[FieldError, ...]:
        raise ProxyIncompatible("Caddy cannot check part of a config")

    async def dump(self) -> bytes:
        return await self._read("/config/", self._options.push_timeout) or b"{}"

    async def close(self) -> None:
        await self._api.close()

    async def _read(self, path: str, timeout: float | None = None) -> bytes | None:
        reply = await self._api.request("GET", path, timeout=timeout)
        if reply.status == 200 and "etag" in reply.headers:
            return None if reply.body == b"null\n" else reply.body
        if reply.status == 400 and b"invalid traversal path" in reply.body:
            return None
        raise _unexpected(reply, f"GET {path}")


def _cause(error: str) -> str:
    cause = _TRAIL.sub("", error)
    if _ABOUT_SECRETS.search(error):
        return words[0] if (words := _GOS_OWN_WORDS.search(cause)) else "a certificate or key cannot be read"
    return _PEM_OR_BASE64.sub("***", cause)[:MAX_MESSAGE_LENGTH]


def _subject(error: str, sent: bytes) -> str:
    """Name the service or certificate at fault, where the error leads to one."""
    if named := re.search(r"setting up named route '([^'#]+)", error):
        return f"the service '{named[1]}'"
    if pair := re.search(r"PEM pair (\d+)", error):
        with contextlib.suppress(LookupError, TypeError, ValueError):
            certificate = orjson.loads(sent)["apps"]["tls"]["certificates"]["load_pem"][int(pair[1])]
            return f"the certificate '{certificate['tags'][-1]}'"
    return "the config"


def _unexpected(reply: Reply, request: str) -> ProxyIncompatible:
    return ProxyIncompatible(f"{request} answered {reply.status}, and not as Caddy's admin API does")
