"""Changes on their way to one simulated proxy: alone, in a stream, and a thousand new routes at once."""

import asyncio
import itertools
import time
from datetime import datetime

from controlplane.history.log import Limits
from tests.bench import workload
from tests.bench.meters import mebibytes, share_of_a_core, spread, steadily
from tests.support.sandbox.simulated_kong import SimulatedKong, SimulatedKongs
from tests.support.sandbox.waiting import eventually

KINDS = ("HTTPRoute", "EndpointSlice")
# Two of these are longer than --min-push-interval, so each change is a lone one.
REST = 0.08
CHANGES_A_SECOND = 20
# The history takes a revision a second, so by then it is full and drops as much as it gains.
HISTORY_FULL_AFTER = Limits().revisions + 10
COMPARED_PERIOD = 150
TIMED_EVERY = 101


async def attach(site):
    numbers = range(site.routes, site.routes + site.scaled(1000))
    await site.kube.apply(map(workload.backend, numbers))
    async with SimulatedKong() as kong, site.replica([kong]) as replica:
        site.kube.audit.reset()
        began = time.monotonic()
        await site.kube.apply(map(workload.route, numbers))
        site.routes += len(numbers)
        await site.settled(replica)
        seconds = time.monotonic() - began
        await asyncio.sleep(2)  # For any write that is put off, or repeated.
    writes = len(site.kube.audit.writes(subresource="status"))
    return {"routes": len(numbers), "writes": writes, "seconds": seconds}


async def change(site):
    await site.grow(5000)
    figures = {"routes": site.routes}
    # A short reply leaves both sides their connection, as a lone change would find it.
    async with SimulatedKongs(2, echo=False) as (kong, other), site.replica([kong]):
        for kind in KINDS:
            ours, bare = [], []
            async with site.bare_loop(kind, [other], kong.body):
                for number in range(site.scaled(100)):
                    name = workload.name(number * 37 % site.routes)
                    ours.append(await site.delivery(site.change(kind, name), [kong]))
                    await asyncio.sleep(REST)
                    bare.append(await site.delivery(site.decoy_change(kind), [other]))
                    await asyncio.sleep(REST)
            figures[kind] = {"fleetgate": spread(ours), "bare": spread(bare)}
    return figures


async def new_proxy(site):
    await site.grow(5000)
    ours, bare = [], []
    async with (
        SimulatedKongs(1) as kongs,
        site.replica(kongs),
        site.bare_loop("EndpointSlice", [], kongs[0].body),
    ):
        # The admin Service's slice alone is written, so that both sides wait for one write.
        admin_slice = f"{site.fleet.name}-admin-v4-0"
        members = (await site.kube.get("EndpointSlice", admin_slice))["endpoints"]
        for _ in range(site.scaled(15)):
            for samples, name in ((ours, admin_slice), (bare, workload.DECOY)):
                kong = await kongs.add()
                patch = {
                    "endpoints": [{"addresses": [kong.address], "conditions": {"ready": False}}, *members]
                }
                samples.append(await site.delivery(site.kube.patch("EndpointSlice", name, patch), [kong]))
                await asyncio.sleep(REST)
    return {"routes": site.routes, "fleetgate": spread(ours), "bare": spread(bare)}


async def churn(site):
    await site.grow(5000)
    period = site.scaled(COMPARED_PERIOD)
    seconds, resident, delays = site.scaled(HISTORY_FULL_AFTER) + 2 * period, [], []

    async def one_change(number):
        if number % CHANGES_A_SECOND == 0:
            resident.append(mebibytes(replica, "VmRSS"))
        began = time.monotonic()
        sign = await site.change(KINDS[number % 2], workload.name(number * 37 % site.routes))
        if number % TIMED_EVERY == 0:
            await eventually(lambda: kong.holds(sign), interval=0.02)
            delays.append(kong.pushes[-1].time - began)

    async with SimulatedKong() as kong, site.replica([kong]) as replica:
        site.kube.audit.reset()
        cpu, answers = await asyncio.gather(
            share_of_a_core(replica, steadily(one_change, CHANGES_A_SECOND, seconds)),
            site.probe(replica, 11, seconds),
        )
        renewals = site.kube.audit.writes(resource="leases")
        failures = await replica.metric("fleetgate_lease_renewal_failures_total")
        await site.settled(replica)
        peak = mebibytes(replica)
    async with SimulatedKong() as other, site.bare_loop("HTTPRoute", [other], kong.body, rest=0.2) as loop:
        stream = steadily(lambda _: site.decoy_change("HTTPRoute"), CHANGES_A_SECOND, site.scaled(15))
        bare_cpu = await share_of_a_core(loop, stream)
    times = [datetime.fromisoformat(each.time).timestamp() for each in renewals]
    return {
        "routes": site.routes,
        "seconds": seconds,
        "pushes": len(kong.pushes) - 1,
        "cpu": cpu,
        "bare_cpu": bare_cpu,
        "delay": spread(delays),
        "probe": spread(answers),
        "failed_renewals": failures,
        "longest_renewal_gap": max((b - a for a, b in itertools.pairwise(times)), default=0),
        "peak_mib": peak,
        # Resident memory rises and falls by a config or two, so the lows of each period are compared.
        "growth_mib": min(resident[-period:]) - min(resident[-2 * period : -period]),
        "period": period,
        "filling_mib": min(resident[-2 * period : -period]) - min(resident[: period // 3]),
        "resident_mib": resident,
    }
