"""A cluster that rows share. Its routes only ever grow, so the rows run from the smallest up."""

import asyncio
import contextlib
import json
import sys
import time

from tests.bench import workload
from tests.support.sandbox import process
from tests.support.sandbox.cluster import Cluster
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import HEALTH_PORT, Fleetgate
from tests.support.sandbox.kube import Kube
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.process import Process
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

KINDS = ("HTTPRoute", "Service", "EndpointSlice")
PATIENCE = 240
STATUS_WRITES_A_SECOND = 100  # The default of --apiserver-qps.


@contextlib.asynccontextmanager
async def empty_site(scale):
    async with Cluster() as cluster:
        site = Site(cluster, scale)
        await site.kube.apply(workload.surroundings())
        yield site


class Site:
    def __init__(self, cluster, scale):
        self.cluster = cluster
        self.kube = Kube(cluster, workload.NAMESPACE)
        self.fleet = Fleet(self.kube)
        self.routes = 0
        self._scale = scale

    def scaled(self, count, least=3):
        return max(least, round(count * self._scale))

    async def grow(self, routes):
        """Have at least this many routes, all Programmed."""
        numbers = range(self.routes, self.scaled(routes))
        if not numbers:
            return
        await self.kube.apply(map(workload.backend, numbers), map(workload.route, numbers))
        self.routes += len(numbers)
        # Only the setting up is hurried. Measured replicas have no such flag.
        async with SimulatedKong() as kong, self.replica([kong], "--apiserver-qps=1000"):
            pass

    async def config(self, router):
        async with SimulatedKong(router) as kong, self.replica([kong]):
            return kong.body

    @contextlib.asynccontextmanager
    async def members(self, proxies):
        await self.fleet.publish(*proxies)
        try:
            yield
        finally:
            await self.fleet.withdraw(*self.fleet.proxies)

    @contextlib.asynccontextmanager
    async def replica(self, proxies, *flags):
        """A leader whose proxies are in sync, and that has nothing left to write."""
        async with self.members(proxies), self.starting(*flags) as replica:
            await self.settled(replica)
            yield replica

    @contextlib.asynccontextmanager
    async def starting(self, *flags, **options):
        async with Fleetgate(self.kube, *self.fleet.flags, *flags, ready=False, **options) as replica:
            try:
                yield replica
            except Exception as error:
                error.add_note(replica.last_lines(20))
                raise
            finally:
                await replica.terminate()  # It releases the Lease for the next.

    async def settled(self, replica):
        async def is_settled():
            if not replica.running:
                raise process.Exited(f"{replica.name} has exited")
            samples = await replica.metrics()

            def total(name, **labels):
                return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

            assert total("fleetgate_leader") == 1
            assert total("fleetgate_proxies", state="synced") == len(self.fleet.proxies)
            assert total("fleetgate_objects", state="settled") > self.routes
            assert total("fleetgate_objects", state="pending") == total("fleetgate_status_backlog") == 0

        # A copied route's status names its model's version, so the first leader to meet it writes it again.
        patience = PATIENCE + self.routes / STATUS_WRITES_A_SECOND
        await eventually(is_settled, patience, asserts=True, interval=0.5)

    async def change(self, kind, name):
        """Returns the text by which a config shows the change."""
        patch, sign = workload.edit(kind)
        await self.kube.patch(kind, name, patch)
        return sign

    async def delivery(self, action, proxies):
        """Seconds from the start of `action` until each of these simulated proxies has one more push."""
        numbers = [len(proxy.pushes) + 1 for proxy in proxies]
        began = time.monotonic()
        sign = await action
        async with asyncio.timeout(PATIENCE):
            pushes = [await proxy.wait_for_push(n) for proxy, n in zip(proxies, numbers, strict=True)]
        if isinstance(sign, str):
            await eventually(lambda: proxies[-1].holds(sign))
            assert {push.hash for push in pushes} == {proxies[-1].hash}, "a push did not carry the change"
        return max(push.time for push in pushes) - began

    async def decoy_change(self, kind):
        await self.change(kind, workload.DECOY)

    @contextlib.asynccontextmanager
    async def bare_loop(self, kind, proxies, body, rest=0):
        body_file = process.workdir("body") / "config.json"
        body_file.write_bytes(body)
        urls = [proxy.admin_url for proxy in proxies]
        watched = {"path": self.kube.path(kind), "name": workload.DECOY}
        command = self._bare("follow", **watched, body_file=str(body_file), urls=urls, rest=rest)
        async with BareLoop("bare", command, cwd=REPOSITORY) as loop:
            await loop.rested(0)
            yield loop

    async def bare_list(self):
        paths = {kind: self.kube.path(kind, namespace="*") for kind in KINDS}
        result = await process.run(*self._bare("list", paths=paths), cwd=REPOSITORY)
        return json.loads(result.stdout)

    async def probe(self, replica, per_second, seconds):
        """From a process of its own, since this one stalls on each config that a simulated proxy takes."""
        url = f"http://{replica.address}:{HEALTH_PORT}/healthz"
        command = self._bare("probe", url=url, per_second=per_second, seconds=seconds)
        return json.loads((await process.run(*command, cwd=REPOSITORY, timeout=2 * seconds + 60)).stdout)

    def _bare(self, job, **arguments):
        cluster = self.cluster
        access = {"server": cluster.url, "token": cluster.token, "ca_file": str(cluster.ca_file)}
        file = process.workdir("bare") / "arguments.json"
        file.write_text(json.dumps({"job": job} | access | arguments))
        return [sys.executable, "-m", "tests.bench.bare", file]


class BareLoop(Process):
    async def rested(self, pushes):
        await self.until(lambda: self.logs.count("waiting") > pushes)
