"""From starting the process until an empty proxy has the whole config."""

import asyncio
import statistics
import time

from tests.bench import workload
from tests.bench.copies import grow_by_copying
from tests.bench.meters import at_rest, cpu_seconds, mebibytes
from tests.bench.site import PATIENCE
from tests.support.sandbox.simulated_kong import SimulatedKong

ROUNDS = 7
ROUNDS_BY_SIZE = {1000: 3, 5000: 3, 20_000: 1, 50_000: 3}


async def cold_start(site):
    await site.grow(5000)
    return {"routes": site.routes} | await _medians(site, ROUNDS)


async def large_start(site):
    figures = {}
    for size, rounds in ROUNDS_BY_SIZE.items():
        await grow_by_copying(site, site.scaled(size))
        figures[site.routes] = await _medians(site, rounds)
    return figures


async def _medians(site, rounds):
    async with SimulatedKong() as kong, site.members([kong]):
        samples = [await _once(site, kong) for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in samples) for name in samples[0]}


async def _once(site, kong):
    await at_rest(site.cluster.apiserver)
    bare = await site.bare_list()
    assert bare["objects"] >= 3 * site.routes
    kong.wipe()
    await at_rest(site.cluster.apiserver)
    number, began = len(kong.pushes) + 1, time.monotonic()
    async with site.starting() as replica, asyncio.timeout(PATIENCE):
        push = await kong.wait_for_push(number)
        peak, cpu = mebibytes(replica), cpu_seconds(replica)
        await replica.until(lambda: kong.holds(workload.name(site.routes - 1)))
        assert kong.hash == push.hash, "the first push was not the whole config"
    return {
        "seconds": push.time - began,
        "cpu_seconds": cpu,
        "peak_mib": peak,
        "bare_seconds": bare["seconds"],
        "bare_mib": bare["mib"],
    }
