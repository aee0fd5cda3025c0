"""A small HTTP/1.1 server that can misbehave in ways that a real one will not on request."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field
from http import HTTPStatus

WRITE_SIZE = 64 * 1024


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict
    body: bytes = field(repr=False)
    has_client_certificate: bool = False


@dataclass
class Response:
    status: int
    body: dict | str | list  # JSON, HTML, or pieces of JSON as bytes.
    headers: dict = field(default_factory=dict)


class Server:
    """`answer(request)` gives a Response, or None to cut the connection. `tls()` gives a context."""

    def __init__(self, address, port, answer, tls=None):
        self.address, self.port = address, port
        self.accepted = 0
        self._answer, self._tls = answer, tls
        self._awake = asyncio.Event()
        self._awake.set()
        self._losing = False
        self._listener = None
        self._connections = {}

    @property
    def open_connections(self):
        return sum(not writer.is_closing() for writer in self._connections.values())

    async def start(self):
        self._listener = await asyncio.start_server(self._accept, self.address, self.port, limit=2**18)

    async def stop(self):
        if self._listener:
            self._listener.close()
        tasks = list(self._connections)
        for task, writer in self._connections.items():
            writer.transport.abort()
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def hang(self):
        self._awake.clear()

    def lose_everything(self):
        self._losing = True

    def recover(self):
        self._losing = False
        self._awake.set()

    def _accept(self, reader, writer):
        self.accepted += 1
        writer.transport.pause_reading()  # Or the start of a TLS handshake would be read as text.
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections[task] = writer
        task.add_done_callback(self._connections.pop)

    async def _serve(self, reader, writer):
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            await self._awake.wait()
            if self._tls and not self._losing:
                await writer.start_tls(self._tls())
            else:
                writer.transport.resume_reading()
            while not self._losing and await self._exchange(reader, writer):
                pass
            while self._losing and await reader.read(WRITE_SIZE):
                pass

    async def _exchange(self, reader, writer):
        request = await _read_request(reader)
        request.has_client_certificate = bool(writer.get_extra_info("peercert"))
        await self._awake.wait()
        response = None if self._losing else await self._answer(request)
        await self._awake.wait()
        if response is None or self._losing:
            return False
        is_last = request.headers.get("connection") == "close"
        await _write_response(writer, response, "close" if is_last else "keep-alive")
        return not is_last


async def _read_request(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()[:-1]
    method, target, _ = first.split()
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    path, _, query = target.partition("?")
    return Request(
        method, path, query, headers, await reader.readexactly(int(headers.get("content-length", 0)))
    )


async def _write_response(writer, response, connection):
    body, content_type = response.body, "application/json; charset=utf-8"
    if isinstance(body, str):
        body, content_type = [body.encode()], "text/html; charset=UTF-8"
    elif isinstance(body, dict):
        body = [json.dumps(body).encode()]
    headers = {"Content-Type": content_type, "Content-Length": sum(map(len, body)), **response.headers}
    headers["Connection"] = connection
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}\r\n{lines}\r\n".encode()
    if headers["Content-Length"] <= WRITE_SIZE:
        writer.write(b"".join([head, *body]))
        return
    writer.write(head)
    for piece in map(memoryview, body):
        for start in range(0, len(piece), WRITE_SIZE):
            await asyncio.sleep(0)  # Lets a client that does not want the rest hang up.
            await writer.drain()
            writer.write(piece[start : start + WRITE_SIZE])
