"""How long the fleet has no leader after SIGTERM and after SIGKILL, with the default timings."""

import asyncio
import contextlib
import json
import os
import signal
import statistics
import time

from tests.support.cluster_site import fresh_site
from tests.support.kube_client import LEASE, holder, renewed
from tests.support.sandbox import namespace

ROUNDS = {signal.SIGTERM: 5, signal.SIGKILL: 2}


async def measure() -> dict:
    """Seconds from the signal until a watch shows the standby as the Lease's holder."""
    figures = {}
    async with fresh_site() as site:
        leader = await site.leader()
        await site.polled()
        before = site.activity()
        for number, rounds in ROUNDS.items():
            seconds = []
            for _ in range(rounds):
                standby = await site.replica()
                seconds.append(await _takeover(site.kube, leader, number))
                await site.polled()
                leader = standby
            figures[f"{number.name.lower()}_median_seconds"] = round(statistics.median(seconds), 3)
            figures[f"{number.name.lower()}_worst_seconds"] = round(max(seconds), 3)
        pushes, writes = (now - then for now, then in zip(site.activity(), before, strict=True))
        duration = (await site.kube.get("Lease", LEASE))["spec"]["leaseDurationSeconds"]
    return figures | {"lease_duration_seconds": duration, "pushes": pushes, "status_writes": writes}


async def _takeover(kube, leader, number):
    identity = await holder(kube)
    # Right after a renewal is the worst moment to die: the whole duration lies ahead.
    await renewed(kube)
    signalled = time.monotonic()
    os.kill(leader.pid, number)
    async with asyncio.timeout(60), contextlib.aclosing(kube.watch("Lease", name=LEASE)) as events:
        async for event in events:
            if event["object"]["spec"].get("holderIdentity", "") not in ("", identity):
                break
    return time.monotonic() - signalled


if __name__ == "__main__":
    namespace.enter()
    print(json.dumps(asyncio.run(measure()), indent=2))
