"""Most make one API write, and return the seconds from sending it until every worker serves it."""

import asyncio
import itertools
import ssl
import time

import aiohttp

from tests.bench import workload
from tests.bench.live import estate
from tests.support import objects
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.echo import Echo

REQUESTS_A_SECOND = 100
OLD_POD_STOPS_AFTER = 0.5
WATCHED_AFTER = 0.5
WRITES_FOR_AN_APP = 8

_numbers = itertools.count(1)


class Changes:
    def __init__(self, site, kong):
        self._kube, self._kong, self._routes = site.kube, kong, site.routes
        self._new_routes = []
        self.asks_first = False  # Kong tries a request that it has not seen on every route in turn.

    async def clean_up(self):
        for name in self._new_routes:
            await self._kube.delete("HTTPRoute", name)
        if await self._kube.find("EndpointSlice", estate.LONE):
            await self._kube.patch(
                "EndpointSlice", estate.LONE, {"endpoints": [m.endpoint(estate.LONE_ADDRESS)]}
            )

    async def endpoint(self):
        number = self._routes - 1 - next(_numbers) * 37 % (self._routes // 2)
        patch, _ = workload.edit("EndpointSlice")
        pod = patch["endpoints"].pop()
        write = self._kube.patch("EndpointSlice", workload.name(number), {"endpoints": [pod]})
        (address,) = pod["addresses"]
        return await self._timed(
            write, lambda it: it.headers.get("Echo-Address") == address, workload.host(number)
        )

    async def route(self):
        return await self._new_route(lambda answer: answer.status == 200)

    async def guarded_route(self):
        def is_refused(answer):
            assert answer.status != 200, "a request without a key got through"
            return answer.status == 401

        return await self._new_route(is_refused, estate.GUARD)

    async def plugin_edit(self):
        mark = str(next(_numbers))
        write = self._kube.patch(
            "KongPlugin", estate.MARK, {"config": {"add": {"headers": [f"X-Mark:{mark}"]}}}
        )
        return await self._timed(write, lambda it: it.headers.get("X-Mark") == mark, estate.host(estate.MARK))

    async def key(self):
        key = f"key-{next(_numbers)}"
        data = objects.credential(estate.KEY, "key-auth", key=key)["data"]
        write = self._kube.patch("Secret", estate.KEY, {"data": data})
        return await self._timed(write, lambda it: it.status == 200, workload.host(0), {"apikey": key})

    async def certificate(self):
        host = estate.host(estate.CERTIFICATE)
        identity = pki.issue(host)
        data = m.secret(estate.CERTIFICATE, {"tls.crt": identity.cert_pem, "tls.key": identity.key_pem})[
            "data"
        ]
        wanted = ssl.PEM_cert_to_DER_cert(identity.cert_pem)
        write = self._kube.patch("Secret", estate.CERTIFICATE, {"data": data})
        return await self._timed(write, lambda it: it.certificate == wanted, host, tls=True)

    async def passing_app(self, number):
        """Make a route with its own backend and plugin, and delete them once every worker has used them."""
        name = f"passing-{number}"
        config = {"add": {"headers": [f"X-Mark:{name}"]}}
        added = await self._kube.apply(
            m.backend(name, f"10.9.{number // 250}.{number % 250 + 1}"),
            objects.plugin(name, "response-transformer", config),
            estate.route(name, name, plugins=name),
        )
        await self._kong.until_served(
            lambda it: it.status == 200 and it.headers.get("X-Mark") == name, estate.host(name)
        )
        for each in reversed(added):
            await self._kube.delete(each["kind"], name)

    async def redeploys(self, count):
        """Replace the lone app's pod so many times, under requests."""
        pods = [Echo(address=each, port=estate.LONE_PORT) for each in (estate.LONE_ADDRESS, None)]
        statuses = []
        await pods[0].start()
        for _ in range(count):
            statuses += await self._redeploy(*pods)
            pods.reverse()
        await pods[0].stop()
        return {"redeploys": count, "requests": len(statuses), "failed": len(statuses) - statuses.count(200)}

    async def _redeploy(self, old, new):
        await new.start()
        statuses = []

        async def request():
            async with client.get("/", headers={"Host": estate.host(estate.LONE)}) as response:
                statuses.append(response.status)

        async def replace():
            write = self._kube.patch("EndpointSlice", estate.LONE, {"endpoints": [m.endpoint(new.address)]})
            stopping = asyncio.create_task(stop_later())
            await self._timed(
                write, lambda it: it.headers.get("Echo-Address") == new.address, estate.host(estate.LONE)
            )
            await stopping
            await asyncio.sleep(WATCHED_AFTER)

        async def stop_later():
            await asyncio.sleep(OLD_POD_STOPS_AFTER)
            await old.stop()

        connector = aiohttp.TCPConnector(force_close=True, limit=0)
        url = f"http://{self._kong.address}:{self._kong.http_port}"
        async with aiohttp.ClientSession(url, connector=connector) as client, asyncio.TaskGroup() as tasks:
            replacing = tasks.create_task(replace())
            while not replacing.done():
                tasks.create_task(request())
                await asyncio.sleep(1 / REQUESTS_A_SECOND)
        return statuses

    async def _new_route(self, is_served, plugins=None):
        name = f"new-{next(_numbers)}"
        self._new_routes.append(name)
        return await self._timed(
            self._kube.apply(estate.route(name, plugins=plugins)), is_served, estate.host(name)
        )

    async def _timed(self, write, is_served, *question, **options):
        if self.asks_first:
            await self._kong.until_served(lambda answer: not is_served(answer), *question, **options)
        began = time.monotonic()
        await write
        return await self._kong.until_served(is_served, *question, **options) - began
