"""A Kong whose workers can be asked one by one."""

import asyncio
import itertools
import socket
import struct
import time
from typing import NamedTuple

from tests.bench.site import PATIENCE
from tests.support.sandbox import pki
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

WORKERS = 2
CLIENT = "10.0.0.2"
UNVERIFIED = pki.unverified_context()
# Asking more often would take the CPU from the change. A time is too long by at most this.
SHORTEST_PAUSE, PAUSE_SHARE = 0.002, 0.01

_source_ports = itertools.count(20_000)


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    certificate: bytes | None


class AskedKong(Kong):
    """With `reuseport`, as Kong listens by default, a connection's source port decides its worker."""

    def __init__(self, router, live):
        super().__init__(router, WORKERS, live=live)
        listeners = (
            f"{self.address}:{self.http_port} reuseport, {self.address}:{self.https_port} ssl reuseport"
        )
        self.env["KONG_PROXY_LISTEN"] = listeners
        self._sources = {}

    async def start(self):
        await super().start()
        for port in (self.http_port, self.https_port):
            by_worker = {}
            while len(by_worker) < WORKERS:
                source = next(_source_ports)
                with await self._connect(source, port):
                    by_worker[await eventually(lambda source=source: self._owner(source))] = source
            self._sources[port] = [(source, asyncio.Lock()) for source in by_worker.values()]
        return self

    async def until_served(self, is_served, host, headers=None, tls=False):
        """Returns the time at which the last worker first gave such an answer."""
        port, began = self.https_port if tls else self.http_port, time.monotonic()

        async def ask_until_served(source, turn):
            while True:
                async with turn:
                    if is_served(await self._ask(source, port, host, headers or {})):
                        return time.monotonic()
                await asyncio.sleep(max(SHORTEST_PAUSE, PAUSE_SHARE * (time.monotonic() - began)))

        async with asyncio.timeout(PATIENCE):
            return max(await asyncio.gather(*(ask_until_served(*each) for each in self._sources[port])))

    def _owner(self, source):
        for worker in self.worker_processes():
            if any(each.raddr == (CLIENT, source) for each in worker.net_connections("tcp4")):
                return worker.pid
        return None

    async def _connect(self, source, port):
        client = socket.socket()
        client.setblocking(False)
        # Closing then resets the connection, which frees its ports at once.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        client.bind((CLIENT, source))
        await asyncio.get_running_loop().sock_connect(client, (self.address, port))
        return client

    async def _ask(self, source, port, host, headers):
        tls = {"ssl": UNVERIFIED, "server_hostname": host} if port == self.https_port else {}
        reader, writer = await asyncio.open_connection(sock=await self._connect(source, port), **tls)
        try:
            served = writer.get_extra_info("ssl_object").getpeercert(binary_form=True) if tls else None
            fields = "".join(f"{name}: {value}\r\n" for name, value in {"Host": host, **headers}.items())
            writer.write(f"GET / HTTP/1.1\r\n{fields}\r\n".encode())
            status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        finally:
            writer.transport.abort()
            await writer.wait_closed()
        return Answer(int(status.split()[1]), dict(line.split(": ", 1) for line in lines), served)
