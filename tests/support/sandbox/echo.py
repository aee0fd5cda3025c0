"""Backends that describe what reached them. They run in the caller's event loop."""

import asyncio

from aiohttp import WSMsgType, web

from tests.support.sandbox import network
from tests.support.sandbox.process import Running


class Echo(Running):
    """Answers HTTP with JSON, steered by `?status=` and `?delay=`, and echoes WebSockets."""

    def __init__(self, name="echo", address=None, port=8080, tls=None):
        self.name, self.port = name, port
        self.address = address or network.address()
        self.hits = 0
        self._tls = tls
        self._runner = None

    async def start(self):
        server = web.Server(self._answer, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        context = self._tls.server_context() if self._tls else None
        await web.TCPSite(self._runner, self.address, self.port, ssl_context=context).start()
        return self

    async def stop(self):
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    async def _answer(self, request):
        self.hits += 1
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await _echo_websocket(request)
        reached = {"Echo-Address": request.transport.get_extra_info("sockname")[0]}
        await asyncio.sleep(float(request.query.get("delay", 0)))
        seen = {
            "name": self.name,
            "method": request.method,
            "path": request.raw_path,
            "headers": {name.lower(): ",".join(request.headers.getall(name)) for name in request.headers},
            "body": (await request.read()).decode(errors="replace"),
        }
        return web.json_response(seen, status=int(request.query.get("status", 200)), headers=reached)


async def _echo_websocket(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for message in socket:
        send = socket.send_str if message.type is WSMsgType.TEXT else socket.send_bytes
        await send(message.data)
    return socket


class StreamEcho(Running, asyncio.DatagramProtocol):
    """Answers TCP and UDP on one port with its name, a colon, and what it was sent."""

    def __init__(self, name="echo", address=None, port=9000, tls=None):
        self.name, self.port = name, port
        self.address = address or network.address()
        self._tls = tls
        self._open = []

    async def start(self):
        context = self._tls.server_context() if self._tls else None
        self._open.append(await asyncio.start_server(self._converse, self.address, self.port, ssl=context))
        self._datagrams, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, local_addr=(self.address, self.port)
        )
        self._open.append(self._datagrams)
        return self

    async def stop(self):
        while self._open:
            self._open.pop().close()

    def datagram_received(self, data, sender):
        self._datagrams.sendto(self._reply(data), sender)

    async def _converse(self, reader, writer):
        self._open.append(writer)
        while data := await reader.read(65536):
            writer.write(self._reply(data))
        writer.close()

    def _reply(self, data):
        return f"{self.name}:".encode() + data
