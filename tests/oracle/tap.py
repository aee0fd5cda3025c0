"""Stands between KIC and a Kong's Admin API, and keeps KIC's pushes, so that Kong loads settled ones only."""

from aiohttp import web

from tests.support.sandbox import network
from tests.support.sandbox.process import Running


class Tap(Running):
    def __init__(self, bench):
        self._bench = bench
        self._address = network.address()
        self.url = f"http://{self._address}:8001"
        self.pushes = []
        # At each tick KIC either pushes or reads the status.
        self.ticks = 0
        self._replies = {}

    @property
    def latest(self):
        return self.pushes[-1] if self.pushes else ""

    async def start(self):
        self._runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._address, 8001).start()
        return self

    async def stop(self):
        await self._runner.cleanup()

    async def _answer(self, request):
        if request.path == "/status":
            self.ticks += 1
            return web.json_response({"configuration_hash": ("1" if self.pushes else "0") * 32})
        if request.path == "/config" and request.method == "POST":
            self.pushes.append((await request.content.read()).decode())
            self.ticks += 1
            return web.json_response({}, status=201)
        if request.path_qs not in self._replies:
            async with self._bench.admin.get(request.path_qs) as reply:
                self._replies[request.path_qs] = reply.status, await reply.read()
        status, body = self._replies[request.path_qs]
        return web.Response(status=status, body=body, content_type="application/json")
