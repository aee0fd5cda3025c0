"""Rows on real Kong and real Caddy."""

import asyncio
import contextlib
import time

import aiohttp

from tests.bench import bare, in_process, workload
from tests.bench.meters import at_rest, spread, steadily
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

# The chart's default, and Kong's.
ROUTERS = ("expressions", "traditional_compatible")
REQUESTS_A_SECOND = 100
CHANGES_A_SECOND = 4


def _client():
    """A connection for each request, since aiohttp would silently retry on one that it reused."""
    connector = aiohttp.TCPConnector(ssl=False, force_close=True, limit=0)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=120))


def _pods():
    return Echo(address="0.0.0.0")  # Every address of the sandbox's own network.


async def _status(client, proxy, host):
    async with client.get(f"http://{proxy.address}:{proxy.http_port}/", headers={"Host": host}) as response:
        await response.read()
        return response.status


async def _served(client, kong, host, pod=None):
    """Wait until `host` is answered, and by this pod if one is given."""

    async def answers():
        async with client.get(f"http://{kong.address}:{kong.http_port}/", headers={"Host": host}) as response:
            return response.status == 200 and pod in (None, response.headers["Echo-Address"])

    await eventually(answers, 240, interval=0.02)


async def _by_hand(client, kong, body, host, pod=None):
    """Seconds from posting `body` until it is served."""
    began = time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(bare.post(client, kong.admin_url, body))
        await _served(client, kong, host, pod)
        return time.monotonic() - began


async def served(site, routes, rounds):
    await site.grow(routes)
    figures = {router: await _served_by(site, router, site.scaled(rounds, least=1)) for router in ROUTERS}
    return {"routes": site.routes} | figures


async def _served_by(site, router, rounds):
    """Two Kongs take turns and then change sides, because no two are equally fast, nor one as it ages."""
    name = workload.name(site.routes - 1)
    first = {kind: await site.change(kind, name) for kind in ("HTTPRoute", "EndpointSlice")}
    config, signs = await site.config(router), dict(first)
    seconds = {kind: {"fleetgate": [], "bare": []} for kind in signs}

    async def through_fleetgate(kong, kind):
        await at_rest(one, two)
        began = time.monotonic()
        signs[kind] = await site.change(kind, name)
        await _served(client, kong, *signs.values())
        return time.monotonic() - began

    async def by_hand(kong):
        body = config
        for kind, sign in signs.items():
            body = body.replace(first[kind].encode(), sign.encode())
        await at_rest(one, two)
        return await _by_hand(client, kong, body, *signs.values())

    async with _pods(), Kong(router) as one, Kong(router) as two, _client() as client:
        await by_hand(two)
        for kong, other in ((one, two), (two, one)):
            async with site.replica([kong]) as replica:
                for kind in [*signs] * rounds:
                    seconds[kind]["fleetgate"].append(await through_fleetgate(kong, kind))
                    await site.settled(replica)
                    seconds[kind]["bare"].append(await by_hand(other))
                pushed = await replica.metric("ingress_controller_configuration_push_size")
                assert abs(pushed - len(config)) < 100, "the two sides posted different configs"
    await site.kube.apply(workload.route(site.routes - 1))
    return {kind: {side: spread(each) for side, each in sides.items()} for kind, sides in seconds.items()}


async def shared_backends(site):
    routes, backends = site.scaled(2000, least=12), site.scaled(500)
    figures = {router: await _loaded_by(router, routes, backends, site.scaled(9)) for router in ROUTERS}
    return {"routes": routes, "backends": backends} | figures


async def _loaded_by(router, routes, backends, rounds):
    """A Kong for each config, so that none is charged for clearing away another's."""
    bodies = {
        "apart": in_process.config(router, routes, backends=routes),
        "default": in_process.config(router, routes, backends),
        "combined": in_process.config(router, routes, backends, combined_services=True),
    }
    seconds = {name: [] for name in bodies}
    async with _pods(), _client() as client, contextlib.AsyncExitStack() as stack:
        kongs = {name: await stack.enter_async_context(Kong(router)) for name in bodies}
        for _ in range(1 + rounds):
            for name, body in bodies.items():
                _, fresh = workload.edit("HTTPRoute")
                marked = body.replace(workload.host(0).encode(), fresh.encode())
                await at_rest(*kongs.values())
                seconds[name].append(await _by_hand(client, kongs[name], marked, fresh))
    return {name: spread(each[1:]) for name, each in seconds.items()}


async def traffic(site, dialect):
    """Requests go to the first half of the routes while the second half changes."""
    await site.grow(1000)
    half = site.routes // 2

    async def request(number):
        began = time.monotonic()
        try:
            status = await _status(client, proxy, workload.host(number * 37 % half))
        except (aiohttp.ClientError, TimeoutError) as error:
            status = type(error).__name__
        return status, time.monotonic() - began

    async def change(number):
        kind = ("HTTPRoute", "EndpointSlice")[number % 2]
        await site.change(kind, workload.name(half + number % (half - 1 or 1)))

    proxy = Kong(ROUTERS[0]) if dialect == "kong" else Caddy()
    async with _pods(), proxy, _client() as client, site.replica([proxy]) as replica:
        quiet = await steadily(request, REQUESTS_A_SECOND, site.scaled(3))
        pushes = await replica.metric("fleetgate_pushes_total", outcome="accepted")
        seconds = site.scaled(30)
        churning, _ = await asyncio.gather(
            steadily(request, REQUESTS_A_SECOND, seconds), steadily(change, CHANGES_A_SECOND, seconds)
        )
        pushes = await replica.metric("fleetgate_pushes_total", outcome="accepted") - pushes
        await site.settled(replica)
    return {"routes": site.routes, "pushes": pushes, "quiet": _summary(quiet), "churning": _summary(churning)}


def _summary(answers):
    failures = [status for status, _ in answers if status != 200]
    causes = sorted(set(map(str, failures)))
    return {"failed": len(failures), "causes": causes, **spread([seconds for _, seconds in answers])}
