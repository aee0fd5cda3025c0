"""A TCP connection, plain or TLS, that has no buffers but the kernel's.

asyncio's own TLS keeps a 256 KiB buffer and two more that never shrink, for each idle connection.
"""

import asyncio
import contextlib
import ipaddress
import os
import socket
import ssl
from collections.abc import Sequence
from typing import Self

import aiohappyeyeballs

READ_SIZE = 64 * 1024
# A peer that keeps up never makes us wait, so other tasks get a turn after this many bytes.
TURN_SIZE = 256 * 1024
NEXT_ADDRESS_AFTER = 0.25

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Stream:
    """For one task at a time. Its methods raise OSError."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._arrived: bytes | None = None
        self._moved_this_turn = 0

    @classmethod
    async def open(cls, host: str, port: int) -> Self:
        connected = await aiohappyeyeballs.start_connection(
            await _addresses(host, port), happy_eyeballs_delay=NEXT_ADDRESS_AFTER
        )
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return cls(connected)

    async def secure(self, context: ssl.SSLContext, server_name: str) -> None:
        self._socket = tls = context.wrap_socket(
            self._socket, server_hostname=server_name, do_handshake_on_connect=False
        )
        while True:
            try:
                return tls.do_handshake()
            except _WOULD_BLOCK as error:
                await self._wait(or_writable=isinstance(error, ssl.SSLWantWriteError))

    async def send(self, data: memoryview) -> memoryview:
        """Returns what is left unsent because the peer spoke first, as it may in refusing a long request."""
        while data:
            try:
                sent = self._socket.send(data)
            except _WOULD_BLOCK:
                await self._wait(or_writable=True)
                if self.has_news():
                    break
            except OSError:
                if self.has_news() and self._arrived:
                    break
                raise
            else:
                data = data[sent:]
                await self._share_the_loop(sent)
        return data

    async def receive(self) -> bytes:
        """Empty once the peer has closed."""
        while not self.has_news():
            await self._wait()
        data, self._arrived = self._arrived or b"", None
        await self._share_the_loop(len(data))
        return data

    def has_news(self) -> bool:
        """Whether `receive` would return at once."""
        if self._arrived is None:
            try:
                self._arrived = self._socket.recv(READ_SIZE)
            except _WOULD_BLOCK:
                return False
        return True

    def interrupt(self) -> None:
        """Make the task that uses it fail, for any other task to call."""
        with contextlib.suppress(OSError):
            # SSLSocket's own would also turn TLS off, and let the rest of a reply be read as plain text.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    async def _share_the_loop(self, moved: int) -> None:
        self._moved_this_turn += moved
        if self._moved_this_turn >= TURN_SIZE:
            self._moved_this_turn = 0
            await asyncio.sleep(0)

    async def _wait(self, *, or_writable: bool = False) -> None:
        """Until the socket is readable."""
        loop, descriptor = asyncio.get_running_loop(), self._socket.fileno()
        ready = loop.create_future()

        def wake() -> None:
            if not ready.done():
                ready.set_result(None)

        self._moved_this_turn = 0
        try:
            loop.add_reader(descriptor, wake)
            if or_writable:
                loop.add_writer(descriptor, wake)
            await ready
        finally:
            loop.remove_reader(descriptor)
            if or_writable:
                loop.remove_writer(descriptor)


async def _addresses(host: str, port: int) -> Sequence[aiohappyeyeballs.AddrInfoType]:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    # An address takes no lookup, and so needs no thread.
    return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)


def describe(error: Exception) -> str:
    """Why a stream failed, in words that quote nothing that was sent or received."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError):
        return f"TLS failed: {error.reason}"
    if isinstance(error, socket.gaierror):
        return f"its name does not resolve: {error.strerror}"
    if isinstance(error, OSError) and error.errno and not isinstance(error, ssl.SSLError):
        return os.strerror(error.errno).lower()
    return "the connection was closed before the reply"
