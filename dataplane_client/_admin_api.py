"""HTTP to one admin API, with every failure turned into a ProxyError that quotes no reply."""

import asyncio
import base64
import functools
import ssl
from collections.abc import Mapping
from typing import NamedTuple

import h11
from yarl import URL

from dataplane_client._exchange import Exchange, Reply
from dataplane_client._stream import Stream, describe
from dataplane_client.errors import ProxyBusy, ProxyServerError, ProxyUnreachable
from dataplane_client.options import ClientOptions, Tls

KEEP_ALIVE = 60.0  # Nginx closes an idle connection after 75 s.
DEFAULT_RETRY_AFTER = 1.0
MAX_RETRY_AFTER = 60.0

_system_tls = functools.cache(Tls)


class _Idle(NamedTuple):
    stream: Stream
    tls: ssl.SSLContext | None
    expires: float


class AdminApi:
    """Keeps one connection between requests. Requests that overlap open more."""

    def __init__(self, url: str, options: ClientOptions) -> None:
        self.url = URL(url)
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError("an admin URL must start with http:// or https:// and name a host")
        self.connections_opened = 0
        self._options = options
        self._idle: _Idle | None = None
        self._in_use: list[Stream] = []
        self._times_closed = 0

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

        With `discard_success`, the body of a 2xx is not waited for; a long one costs the connection.
        """
        timeout = timeout or self._options.timeout
        tls = (self._options.tls or _system_tls()).context() if self.url.scheme == "https" else None
        times_closed, sending = self._times_closed, False

        async def ask(stream: Stream) -> Reply:
            nonlocal sending
            is_kept = False
            self._in_use.append(stream)
            try:
                if times_closed != self._times_closed:
                    raise EOFError
                target = URL(str(self.url).rstrip("/") + path).raw_path_qs
                exchange = Exchange(method, target, self._headers(headers or {}), body)
                sending = body is not None
                reply = await exchange.run(stream, discard_success=discard_success)
                is_kept = exchange.leaves_stream_usable and times_closed == self._times_closed
                return reply
            finally:
                self._in_use.remove(stream)
                if is_kept:
                    self._keep(stream, tls)
                else:
                    stream.close()

        async def ask_on_any_stream() -> Reply:
            if stream := self._take_idle(tls):
                try:
                    return await ask(stream)
                except (OSError, EOFError):
                    # The proxy may close an idle connection just as we use it. Only a read is safe to repeat.
                    if method != "GET" or times_closed != self._times_closed:
                        raise
            return await ask(await self._connect(tls))

        try:
            async with asyncio.timeout(timeout):
                reply = await ask_on_any_stream()
        except TimeoutError:
            raise ProxyUnreachable(f"no answer within {timeout:g} s", maybe_delivered=sending) from None
        except (OSError, EOFError) as error:
            raise ProxyUnreachable(describe(error), maybe_delivered=sending) from None
        except h11.RemoteProtocolError:
            raise ProxyUnreachable("the reply is not HTTP", maybe_delivered=sending) from None
        except (ValueError, h11.LocalProtocolError):
            raise ProxyUnreachable("a header, the server name or the URL is not valid") from None
        _raise_for_common_failure(reply, f"{method} {path.partition('?')[0]}")
        return reply

    async def close(self) -> None:
        """Requests in flight fail."""
        self._times_closed += 1
        for stream in self._in_use:
            stream.interrupt()
        self._drop_idle()

    def _headers(self, own: Mapping[str, str]) -> list[tuple[str, str]]:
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
        return headers

    async def _connect(self, tls: ssl.SSLContext | None) -> Stream:
        host = self.url.raw_host or ""
        stream = await Stream.open(host, self.url.port or 0)
        self.connections_opened += 1
        try:
            if tls:
                await stream.secure(tls, (self._options.server_name or host).rstrip("."))
        except BaseException:
            stream.close()
            raise
        return stream

    def _keep(self, stream: Stream, tls: ssl.SSLContext | None) -> None:
        self._drop_idle()
        self._idle = _Idle(stream, tls, asyncio.get_running_loop().time() + KEEP_ALIVE)

    def _take_idle(self, tls: ssl.SSLContext | None) -> Stream | None:
        """None if the proxy has closed it, or if the certificates have been replaced since it was opened."""
        idle = self._idle
        if idle and idle.tls is tls and asyncio.get_running_loop().time() < idle.expires:
            try:
                if not idle.stream.has_news():
                    self._idle = None
                    return idle.stream
            except OSError:
                pass
        self._drop_idle()
        return None

    def _drop_idle(self) -> None:
        if self._idle:
            self._idle.stream.close()
            self._idle = None


def _raise_for_common_failure(reply: Reply, request: str) -> None:
    if reply.status in (401, 403):
        raise ProxyUnreachable(f"access denied: {request} answered {reply.status}")
    if reply.status in (429, 503):
        asked = reply.headers.get(b"retry-after", b"")
        wait = min(float(asked), MAX_RETRY_AFTER) if asked.isdigit() else DEFAULT_RETRY_AFTER
        raise ProxyBusy(f"busy: {request} answered {reply.status}", wait)
    if reply.status in (502, 504):
        raise ProxyUnreachable(f"{request} answered {reply.status}", maybe_delivered=True)
    if reply.status >= 500:
        raise ProxyServerError(f"{request} answered {reply.status}")
