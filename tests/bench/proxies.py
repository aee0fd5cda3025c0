"""Fleets of up to a thousand simulated proxies, with a config of just over 1 MB."""

import asyncio
import time

from tests.bench import workload
from tests.bench.meters import cpu_seconds, mebibytes, share_of_a_core, spread
from tests.support.sandbox.simulated_kong import SimulatedKongs
from tests.support.sandbox.waiting import eventually

SIZES = (1, 100, 300, 1000)
ROUNDS = 3
# The longest that a proxy goes unpolled, and so without a connection after a push.
POLL_PERIOD = 5


async def fleet(site):
    await site.grow(1000)
    sizes = {}
    async with SimulatedKongs(site.scaled(SIZES[-1], least=len(SIZES))) as kongs:
        async with site.replica(kongs[:1]) as replica:
            for count in sorted({site.scaled(size, least=1) for size in SIZES}):
                sizes[count] = await _with_fleetgate(site, replica, kongs[:count])
        for count, figures in sizes.items():
            figures["bare"] = await _with_bare_loop(site, kongs[:count])
    return {"routes": site.routes, "bytes": len(kongs[0].body), "sizes": sizes}


async def fleet_memory(site):
    await site.grow(5000)
    peaks = {}
    async with SimulatedKongs(site.scaled(SIZES[-1])) as kongs, site.replica(kongs[:1]) as replica:
        for members in (kongs[:1], kongs):
            await site.fleet.publish(*members)
            await _confirmed(site, replica, members)
            await site.delivery(site.change("HTTPRoute", workload.name(0)), members)
            await _confirmed(site, replica, members)
            await _polled(members)
            await replica.metrics()
            peaks[len(members)] = mebibytes(replica)
    return {"routes": site.routes, "peak_mib": peaks}


async def _with_fleetgate(site, replica, kongs):
    began = time.monotonic()
    await site.fleet.publish(*kongs)
    await _confirmed(site, replica, kongs)
    joined = time.monotonic() - began
    period = max(1, POLL_PERIOD * len(kongs) / SIZES[-1])
    seconds, cpu = [], []
    for number in range(ROUNDS):
        await _polled(kongs)
        used = cpu_seconds(replica)
        seconds.append(await site.delivery(site.change("HTTPRoute", workload.name(number)), kongs))
        cpu.append(cpu_seconds(replica) - used)
        await _confirmed(site, replica, kongs)
    await _polled(kongs)
    return {
        "join_seconds": joined,
        "change": spread(seconds),
        "change_cpu": spread(cpu),
        "idle_cpu": await share_of_a_core(replica, asyncio.sleep(max(3, 2 * period))),
        "peak_mib": mebibytes(replica),
    }


async def _with_bare_loop(site, kongs):
    seconds, cpu = [], []
    async with site.bare_loop("HTTPRoute", kongs, kongs[0].body) as loop:
        for number in range(ROUNDS):
            await loop.rested(number)
            used = cpu_seconds(loop)
            seconds.append(await site.delivery(site.decoy_change("HTTPRoute"), kongs))
            cpu.append(cpu_seconds(loop) - used)
        return {"change": spread(seconds), "change_cpu": spread(cpu), "peak_mib": mebibytes(loop)}


async def _confirmed(site, replica, kongs):
    await eventually(lambda: all(kong.hash == kongs[0].hash for kong in kongs), 240)
    await site.settled(replica)


async def _polled(kongs):
    await eventually(lambda: all(kong.admin_server.open_connections for kong in kongs))
