"""A backend that fails on cue."""

import asyncio
import time

from aiohttp import web

from tests.support.sandbox.echo import Echo


class Flaky(Echo):
    """Fails in each of the given ways in turn, and then answers."""

    def __init__(self, *failures, **options):
        super().__init__("flaky", **options)
        self.failures, self.asked_at = list(failures), []

    async def _answer(self, request):
        self.asked_at.append(time.monotonic())
        match self.failures.pop(0) if self.failures else None:
            case None:
                return await super()._answer(request)
            case "reset":
                request.transport.abort()
            case "hang":
                await asyncio.Event().wait()
            case "trickle":
                stream = web.StreamResponse()
                await stream.prepare(request)
                while True:
                    await stream.write(b"more")
                    await asyncio.sleep(0.05)
            case "break":
                stream = web.StreamResponse()
                await stream.prepare(request)
                await stream.write(b"a part")
                request.transport.close()
                return stream
            case "slow-head":
                request.transport.write(b"HTTP/1.1 200 OK\r\n")
                for _ in range(20):
                    request.transport.write(b"More: 1\r\n")
                    await asyncio.sleep(0.05)
                request.transport.write(b"Content-Length: 0\r\n\r\n")
                request.transport.close()
            case status:
                return web.Response(status=status, text="own", headers={"Failed": "1"})
        return web.Response()
