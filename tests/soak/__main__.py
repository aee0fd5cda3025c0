"""Inject faults into real processes under traffic, and report failed requests, false statuses and growth."""

import argparse
import asyncio
import json
import sys
from random import Random

from tests.soak.observers import Observers
from tests.soak.site import Site
from tests.support.sandbox import kong, namespace
from tests.support.sandbox.cluster import Cluster

# Resident memory moves by this much with the allocator's mood alone.
NOISE_MIB = 3


async def soak(dialect, plugin, minutes, seed):
    async with Cluster() as cluster, cluster.scope() as kube:
        site = Site(kube, dialect, plugin, Random(seed))
        async with site.stack:
            await site.start()
            observers = Observers(site)
            async with asyncio.TaskGroup() as tasks:
                observing = tasks.create_task(observers.run())
                await _inject_faults(site, observers.counts, minutes)
                observing.cancel()
    early, late = observers.memory_mib()
    return {
        **dict(sorted(observers.counts.items())),
        "deltas": (deltas := sum(each.deltas_taken() for each in site.kongs)),
        "plugin_went_unused": not deltas and any(each.live for each in site.kongs),
        "memory_mib": {"early": early, "late": late},
        "memory_grew": late - early > NOISE_MIB,
        "failed_requests": observers.failed_requests,
        "false_statuses": observers.false_statuses,
    }


async def _inject_faults(site, counts, minutes):
    clock = asyncio.get_running_loop().time
    started = clock()
    while clock() - started < minutes * 60:
        await asyncio.sleep(site.random.uniform(2, 10))
        fault = site.random.choice(site.faults)
        print(f"{clock() - started:6.0f} s  {fault.__name__}", file=sys.stderr, flush=True)
        await fault()
        counts[fault.__name__] += 1


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=...", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--proxy", choices=("kong", "caddy"), default="kong" if kong.is_installed() else "caddy"
    )
    parser.add_argument(
        "--plugin", choices=("some", "all", "none"), default="some", help="which Kongs have it"
    )
    arguments = parser.parse_args()
    namespace.enter()
    report = asyncio.run(soak(arguments.proxy, arguments.plugin, arguments.minutes, arguments.seed))
    print(json.dumps(report, indent=2))
    faults = ("failed_requests", "false_statuses", "memory_grew", "plugin_went_unused")
    return int(any(report[name] for name in faults))


if __name__ == "__main__":
    sys.exit(main())
