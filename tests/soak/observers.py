"""Traffic, edits and measurements that run beside the faults, and note what goes wrong."""

import asyncio
import itertools
import statistics
from collections import Counter

import httpx
import psutil

from tests.soak.site import STEADY_HOST, STEADY_ROUTES
from tests.support.sandbox import manifests as m

REQUESTS_PER_SECOND, EDITS_PER_SECOND = 20, 2
EDITED_ROUTES = 10
MIB = 2**20


class Observers:
    def __init__(self, site):
        self.site = site
        self.counts = Counter()
        self.failed_requests, self.false_statuses = [], []
        self._resident = []

    async def run(self):
        await asyncio.gather(
            self._send_traffic(), self._edit(), self._watch_for_flaps(), self._sample_memory()
        )

    def memory_mib(self):
        """The veteran replica's, in the second fifth of the run (the first is warming up) and in the last."""
        fifth = max(1, len(self._resident) // 5)
        return [
            round(statistics.median(samples) / MIB, 1)
            for samples in (self._resident[fifth : 2 * fifth], self._resident[-fifth:])
        ]

    async def _send_traffic(self):
        random = self.site.random
        while True:
            proxy = random.choice(list(self.site.in_rotation))
            if failure := await self._ask(proxy, STEADY_HOST, f"/{random.randrange(STEADY_ROUTES)}"):
                self.failed_requests.append(failure)
            self.counts["requests"] += 1
            await asyncio.sleep(1 / REQUESTS_PER_SECOND)

    async def _edit(self):
        """Names come and go, so that anything kept for a deleted object shows as growth."""
        site, clock = self.site, asyncio.get_running_loop().time
        for number in itertools.count():
            name, path = f"e{number // 3}", f"/v{number}"
            await site.kube.apply(m.httproute(name, "web", hostnames=["edited.test"], path=path))
            applied = clock()
            await site.kube.wait_for("HTTPRoute", name, "Programmed", timeout=240)
            frozen = [proxy.name for proxy, since in site.frozen_since.items() if since < applied - 1]
            self.false_statuses += [f"{name} is Programmed while {each} is frozen" for each in frozen]
            answers = await asyncio.gather(
                *(self._ask(each, "edited.test", path) for each in site.in_rotation)
            )
            self.false_statuses += [f"{name} is Programmed, but {failure}" for failure in answers if failure]
            self.counts["edits"] += 1
            if number % 3 == 2 and number // 3 >= EDITED_ROUTES:
                await site.kube.delete("HTTPRoute", f"e{number // 3 - EDITED_ROUTES}")
            await asyncio.sleep(1 / EDITS_PER_SECOND)

    async def _watch_for_flaps(self):
        programmed = {}
        async for event in self.site.kube.watch("HTTPRoute"):
            route = event["object"]
            name, generation = route["metadata"]["name"], route["metadata"]["generation"]
            is_true = any(
                (each["type"], each["status"], each["observedGeneration"])
                == ("Programmed", "True", generation)
                for parent in route.get("status", {}).get("parents", [])
                for each in parent["conditions"]
            )
            if is_true:
                programmed[name] = generation
            elif programmed.pop(name, None) == generation:
                self.false_statuses.append(f"{name} stopped being Programmed with no edit")

    async def _sample_memory(self):
        veteran = psutil.Process(self.site.veteran.pid)
        while True:
            self._resident.append(veteran.memory_info().rss)
            await asyncio.sleep(1)

    async def _ask(self, proxy, host, path):
        """Returns what went wrong, if anything."""
        if proxy not in self.site.in_rotation:
            return None
        requests = self.site.requests
        requests[proxy] = requests.get(proxy, 0) + 1
        try:
            reply = await proxy.request(path, host=host)
        except httpx.HTTPError as error:
            return f"{proxy.name} gave {error!r} for {host}{path}"
        finally:
            requests[proxy] -= 1
        return None if reply.is_success else f"{proxy.name} answered {reply.status_code} for {host}{path}"
