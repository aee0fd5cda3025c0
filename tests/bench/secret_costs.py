"""What Secrets cost: memory for large unrelated ones, and start-up time for many that are used."""

import asyncio
import json
import re
import time
from pathlib import Path

from tests.support.cluster_site import fresh_site
from tests.support.sandbox import manifests as m
from tests.support.sandbox import namespace

RELEASES = 1000
CREDENTIALS = 5000


def release_secrets(count):
    """Like the ones that Helm keeps."""
    template = m.secret("release", {"release": "x" * 500_000})
    return (template | {"metadata": {"name": f"release-{number}"}} for number in range(count))


def peak_memory(replica):
    status = Path(f"/proc/{replica.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


async def measure() -> dict:
    return {
        "unrelated_secrets": RELEASES,
        "extra_peak_megabytes": round(await _extra_peak_memory() / 1e6, 1),
        "wanted_secrets": CREDENTIALS,
        "extra_start_seconds": round(await _extra_start_time(), 1),
    }


async def _extra_peak_memory():
    async with fresh_site() as site:
        running = await site.leader()
        await site.polled()
        without = peak_memory(running)
        await site.kube.apply(release_secrets(RELEASES))
        started_after = await site.replica()
        await site.polled()
        return max(peak_memory(running), peak_memory(started_after)) - without


async def _extra_start_time():
    async with fresh_site() as site:

        async def start_time():
            began = time.monotonic()
            replica = await site.replica()
            seconds = time.monotonic() - began
            await replica.terminate()
            return seconds

        without = await start_time()
        names = [f"key-{number}" for number in range(CREDENTIALS)]
        await site.kube.apply(
            (m.secret(name, {"key": name}, labels={"konghq.com/credential": "key-auth"}) for name in names),
            (_consumer(name) for name in names),
        )
        return await start_time() - without


def _consumer(name):
    ours = {"kubernetes.io/ingress.class": "kong"}
    return m.resource(
        "configuration.konghq.com/v1",
        "KongConsumer",
        name,
        annotations=ours,
        username=name,
        credentials=[name],
    )


if __name__ == "__main__":
    namespace.enter()
    print(json.dumps(asyncio.run(measure()), indent=2))
