"""HTTP to one admin API, with every failure turned into a ProxyError that quotes no reply."""

import asyncio
import base64
import contextlib
import functools
import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import httpx
import orjson
from yarl import URL

from dataplane_client.client import Payload
from dataplane_client.errors import ProxyBusy, ProxyIncompatible, ProxyServerError, ProxyUnreachable
from dataplane_client.options import ClientOptions, Tls

# Nginx closes an idle connection after 75 s.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=60)
# TLS copies what it is given into a buffer that never shrinks, so a config goes out in pieces. Each piece
# costs as much as encrypting 100 KiB, so they are as large as the number of proxies allows.
SMALLEST_PIECE, LARGEST_PIECE, PIECES_OF_ALL_PROXIES = 64 * 1024, 512 * 1024, 2 * 1024 * 1024
MAX_REPLY_SIZE = 256 * 1024 * 1024
# An unwanted reply this short is read all the same, if it comes at once, as that saves the connection.
SHORT_REPLY_SIZE, SHORT_REPLY_TIME = 64 * 1024, 0.1
DEFAULT_RETRY_AFTER = 1.0
MAX_RETRY_AFTER = 60.0
CLOSED = "the connection was closed before the reply"

_apis: WeakSet["AdminApi"] = WeakSet()
_system_tls = functools.cache(Tls)
# httpx wants a context for plain HTTP too, and would make one for each proxy.
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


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


class _Upload(httpx.AsyncByteStream):
    def __init__(self, body: bytes | Payload) -> None:
        self.has_begun = False
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.has_begun = True
        size = min(max(PIECES_OF_ALL_PROXIES // len(_apis), SMALLEST_PIECE), LARGEST_PIECE)
        for start in range(0, len(self._body), size):
            yield self._body[start : start + size]


class AdminApi:
    """Keeps one connection between requests. Requests that overlap open more.

    It uses httpx's transport without its client, which would add cookies, `HTTP_PROXY`, and a log record
    for each poll with the URL's password in it.
    """

    def __init__(self, url: str, options: ClientOptions) -> None:
        self.url = URL(url)
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError("an admin URL must start with http:// or https:// and name a host")
        self.connections_opened = 0
        self._options = options
        self._tls: ssl.SSLContext | None = None
        self._transport: httpx.AsyncHTTPTransport | None = None
        self._in_flight: dict[asyncio.Timeout, httpx.AsyncHTTPTransport] = {}
        self._times_closed = 0
        _apis.add(self)

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: bytes | Payload | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        discard_success: bool = False,
    ) -> Reply:
        """Raise for what means the same on every proxy (no answer, 401, 403, 429, 5xx); return the rest.

        With `discard_success`, the body of a 2xx is not waited for; a long one costs the connection.
        """
        timeout = timeout or self._options.timeout
        upload, times_closed = _Upload(body or b""), self._times_closed
        length = {} if body is None else {"Content-Length": str(len(body))}
        try:
            async with self._transport_for(timeout) as transport:
                request = httpx.Request(
                    method,
                    str(URL(str(self.url.with_user(None)).rstrip("/") + path)),
                    headers=self._headers({**(headers or {}), **length}),
                    stream=upload,
                    extensions={"sni_hostname": self._server_name()},
                )
                reply = await self._exchange(transport, request, discard_success)
        except TimeoutError:
            cause = f"no answer within {timeout:g} s" if times_closed == self._times_closed else CLOSED
        except (httpx.LocalProtocolError, httpx.InvalidURL, ValueError):
            cause = "a header, the server name or the URL is not valid"
        except (httpx.TransportError, OSError) as error:
            cause = describe(error)
        else:
            _raise_for_common_failure(reply, f"{method} {path.partition('?')[0]}")
            return reply
        # Raised out here, it has no context: httpx's errors quote headers and the reply.
        raise ProxyUnreachable(cause, maybe_delivered=body is not None and upload.has_begun)

    async def close(self) -> None:
        """Requests in flight fail."""
        self._times_closed += 1
        for deadline in self._in_flight:
            if not deadline.expired():
                deadline.reschedule(0)
        transport, self._transport, self._tls = self._transport, None, None
        if transport:
            await transport.aclose()

    @contextlib.asynccontextmanager
    async def _transport_for(self, seconds: float) -> AsyncIterator[httpx.AsyncHTTPTransport]:
        """A new one once the certificates have been replaced. The old one ends with its last request."""
        tls = (self._options.tls or _system_tls()).context() if self.url.scheme == "https" else _UNUSED_TLS
        previous = transport = self._transport
        if transport is None or tls is not self._tls:
            transport = httpx.AsyncHTTPTransport(verify=tls, limits=LIMITS)
            self._transport, self._tls = transport, tls
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline:
                self._in_flight[deadline] = transport
                yield transport
        finally:
            del self._in_flight[deadline]
            for each in {previous, transport} - {self._transport, *self._in_flight.values()}:
                if each:
                    await each.aclose()

    async def _exchange(
        self, transport: httpx.AsyncHTTPTransport, request: httpx.Request, discard_success: bool
    ) -> Reply:
        opened = []

        async def trace(event: str, details: Mapping[str, Any]) -> None:
            if event == "connection.connect_tcp.complete":
                self.connections_opened += 1
                opened.append(details["return_value"])
            elif event == "connection.start_tls.failed":
                await opened[-1].aclose()  # httpx leaves the socket open if a handshake is cancelled.

        request.extensions["trace"] = trace
        try:
            return await _read(await transport.handle_async_request(request), discard_success)
        except (httpx.ReadError, httpx.RemoteProtocolError):
            # The proxy may close an idle connection just as we use it. Only a read is safe to repeat.
            if opened or request.method != "GET" or transport is not self._transport:
                raise
        return await _read(await transport.handle_async_request(request), discard_success)

    def _server_name(self) -> str:
        return (self._options.server_name or self.url.raw_host or "").rstrip(".")

    def _headers(self, own: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
        """A request's own override those of the options, which override the usual ones."""
        url = self.url
        usual = [("Host", url.host_port_subcomponent or ""), ("Accept", "*/*"), ("User-Agent", "fleetgate")]
        if url.user or url.password:
            credentials = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
            usual.append(("Authorization", f"Basic {credentials}"))
        headers: list[tuple[str, str]] = []
        for layer in ([*own.items(), ("Accept-Encoding", "identity")], self._options.headers, usual):
            taken = {name.strip().lower() for name, _ in headers}
            headers += [(name, value) for name, value in layer if name.strip().lower() not in taken]
        return [(name.strip(" \t").encode(), value.strip(" \t").encode()) for name, value in headers]


async def _read(response: httpx.Response, discard_success: bool) -> Reply:
    content = bytearray()
    async with contextlib.aclosing(response):
        if not (discard_success and response.is_success):
            async for piece in response.aiter_raw():
                content += piece
                if len(content) > MAX_REPLY_SIZE:
                    raise ProxyIncompatible(f"its reply is longer than {MAX_REPLY_SIZE >> 20} MiB")
        elif int(response.headers.get("content-length", MAX_REPLY_SIZE)) <= SHORT_REPLY_SIZE:
            with contextlib.suppress(httpx.TransportError, OSError):
                async with asyncio.timeout(SHORT_REPLY_TIME):
                    async for _ in response.aiter_raw():
                        pass
    return Reply(response.status_code, response.headers, bytes(content))


def _raise_for_common_failure(reply: Reply, request: str) -> None:
    if reply.status in (401, 403):
        raise ProxyUnreachable(f"access denied: {request} answered {reply.status}")
    if reply.status in (429, 503):
        asked = reply.headers.get("retry-after", "")
        wait = min(float(asked), MAX_RETRY_AFTER) if asked.isdecimal() else DEFAULT_RETRY_AFTER
        raise ProxyBusy(f"busy: {request} answered {reply.status}", wait)
    if reply.status in (502, 504):
        raise ProxyUnreachable(f"{request} answered {reply.status}", maybe_delivered=True)
    if reply.status >= 500:
        raise ProxyServerError(f"{request} answered {reply.status}")


def describe(failure: Exception) -> str:
    """Why a connection failed, in words that quote nothing that was sent or received."""
    for error in _causes(failure):
        match error:
            case ssl.SSLCertVerificationError():
                return f"its certificate is not trusted: {error.verify_message}"
            case ssl.SSLEOFError() | ssl.SSLZeroReturnError() | ssl.SSLWantReadError():
                pass
            case ssl.SSLError():
                return f"TLS failed: {error.reason}"
            case socket.gaierror():
                return f"its name does not resolve: {error.strerror}"
            case OSError(errno=int(number)):
                return os.strerror(number).lower()
    # httpx has one class for a reply that is cut short and for one that is malformed.
    is_cut_short = str(failure).startswith(("Server disconnected", "peer closed", "peer unexpectedly closed"))
    is_malformed = isinstance(failure, httpx.RemoteProtocolError) and not is_cut_short
    return "the reply is not HTTP" if is_malformed else CLOSED


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        if isinstance(error, BaseExceptionGroup):  # One error for each address of a name.
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
