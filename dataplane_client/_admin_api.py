"""HTTP to one admin API, with every failure turned into a ProxyError that quotes no reply."""

import asyncio
import functools
import os
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson
from yarl import URL

from dataplane_client.errors import ProxyBusy, ProxyIncompatible, ProxyServerError, ProxyUnreachable
from dataplane_client.options import ClientOptions, Tls

# TLS buffers grow to the largest write and never shrink, so bodies go out one TLS record at a time.
WRITE_SIZE = 16 * 1024
MAX_REPLY_SIZE = 256 * 1024 * 1024
KEEP_ALIVE = 60.0  # Nginx closes an idle connection after 75 s.
DEFAULT_RETRY_AFTER = 1.0
MAX_RETRY_AFTER = 60.0

_system_tls = functools.cache(Tls)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """None if it is not JSON."""
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return None


class AdminApi:
    def __init__(self, url: str, options: ClientOptions) -> None:
        self.url = URL(url)
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError("an admin URL must start with http:// or https:// and name a host")
        self.connections_opened = 0
        self._base = str(self.url).rstrip("/")
        self._options = options
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        discard_success: bool = False,
    ) -> Reply:
        """Raise for what means the same on every proxy (no answer, 401, 403, 429, 5xx); return the rest.

        With `discard_success`, the body of a 2xx is not read; a long one costs the connection.
        """
        timeout = timeout or self._options.timeout
        headers = dict(headers or {})
        if body is not None:
            headers["Content-Length"] = str(len(body))
        secure = self.url.scheme == "https"
        sending = False

        async def pieces(whole: bytes) -> AsyncIterator[memoryview]:
            nonlocal sending
            sending = True
            for start in range(0, len(whole), WRITE_SIZE):
                yield memoryview(whole)[start : start + WRITE_SIZE]

        try:
            async with (
                asyncio.timeout(timeout),
                self._open_session().request(
                    method,
                    self._base + path,
                    data=None if body is None else pieces(body),
                    headers=headers,
                    allow_redirects=False,
                    ssl=(self._options.tls or _system_tls()).context() if secure else True,
                    server_hostname=self._options.server_name if secure else None,
                ) as response,
            ):
                content = b"" if discard_success and response.ok else await _read(response)
        except TimeoutError:
            raise ProxyUnreachable(f"no answer within {timeout:g} s", maybe_delivered=sending) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ProxyUnreachable(describe(error), maybe_delivered=sending) from None
        except ValueError:
            raise ProxyUnreachable("a header, the server name or the URL is not valid") from None
        reply = Reply(response.status, response.headers, content)
        _raise_for_common_failure(reply, f"{method} {path.partition('?')[0]}")
        return reply

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _open_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    keepalive_timeout=KEEP_ALIVE,
                    socket_factory=self._open_socket,
                    timeout_ceil_threshold=KEEP_ALIVE,
                ),
                headers=self._options.headers,
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Accept-Encoding",),
            )
        return self._session

    def _open_socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        self.connections_opened += 1
        return socket.socket(*address[:3])


def describe(error: Exception) -> str:
    """In our own words, since aiohttp's can quote the request's headers and the reply."""
    cause = error.__cause__ if isinstance(error, aiohttp.ClientError) and error.__cause__ else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {cause.verify_message}"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed: {cause.reason}"
    if isinstance(cause, socket.gaierror):
        return f"its name does not resolve: {cause.strerror}"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno).lower()
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply is not HTTP"
    return "the connection was closed before the reply"


async def _read(response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    async for piece in response.content.iter_any():
        content += piece
        if len(content) > MAX_REPLY_SIZE:
            raise ProxyIncompatible(f"its reply is longer than {MAX_REPLY_SIZE >> 20} MiB")
    return bytes(content)


def _raise_for_common_failure(reply: Reply, request: str) -> None:
    if reply.status in (401, 403):
        raise ProxyUnreachable(f"access denied: {request} answered {reply.status}")
    if reply.status in (429, 503):
        asked = reply.headers.get("Retry-After", "")
        wait = min(float(asked), MAX_RETRY_AFTER) if asked.isdecimal() else DEFAULT_RETRY_AFTER
        raise ProxyBusy(f"busy: {request} answered {reply.status}", wait)
    if reply.status in (502, 504):
        raise ProxyUnreachable(f"{request} answered {reply.status}", maybe_delivered=True)
    if reply.status >= 500:
        raise ProxyServerError(f"{request} answered {reply.status}")
