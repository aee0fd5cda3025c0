"""From starting the process until an empty proxy has the whole config."""

import asyncio
import statistics
import time

from tests.bench import workload
from tests.bench.meters import mebibytes
from tests.bench.replay import replaying
from tests.bench.site import PATIENCE
from tests.sandbox.simulated_kong import SimulatedKong

ROUNDS = 3
REPLAYED_SIZES = (1000, 5000, 20_000, 50_000)


async def cold_start(site):
    await site.grow(5000)
    async with SimulatedKong() as kong, site.members([kong]):
        rounds = [await _once(site, kong, site.routes, site.cluster.url) for _ in range(ROUNDS)]
    return {"routes": site.routes} | {name: statistics.median(r[name] for r in rounds) for name in rounds[0]}


async def replayed_start(site):
    await site.grow(1)
    figures = {}
    async with SimulatedKong() as kong, site.members([kong]):
        for routes in map(site.scaled, REPLAYED_SIZES):
            async with replaying(site, routes) as server:
                figures[routes] = await _once(site, kong, routes, server)
    return figures


async def _once(site, kong, routes, server):
    bare = await site.bare_list(server=server)
    assert bare["objects"] >= 3 * routes
    kubeconfig = site.cluster.kubeconfig_for(token=site.cluster.controller_token, server=server)
    kong.wipe()
    number, began = len(kong.pushes) + 1, time.monotonic()
    async with site.starting(kubeconfig=kubeconfig) as replica, asyncio.timeout(PATIENCE):
        push = await kong.wait_for_push(number)
        peak = mebibytes(replica)
        await replica.until(lambda: kong.holds(workload.name(routes - 1)))
        assert kong.hash == push.hash, "the first push was not the whole config"
    return {
        "seconds": push.time - began,
        "peak_mib": peak,
        "bare_seconds": bare["seconds"],
        "bare_mib": bare["mib"],
    }
