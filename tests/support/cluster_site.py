"""A proxy with one HTTPRoute and one Ingress, for tests that run whole replicas."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.kube_client import LEASE
from tests.support.sandbox import manifests as m
from tests.support.sandbox.cluster import Cluster
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.kube import Kube
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

SHORT_LEASE = (
    "--election-lease-duration=3s",
    "--election-renew-deadline=2s",
    "--election-retry-period=250ms",
)
NO_ELECTION = "--force-leader-election=disabled"


@dataclass
class Site:
    kube: Kube
    fleet: Fleet
    kong: SimulatedKong
    start_fleetgate: Callable

    async def create(self):
        await self.fleet.publish(self.kong)
        await self.kube.apply(
            m.ingress_class(),
            m.gateway_class(),
            m.gateway(),
            m.backend("web", "192.0.2.10"),
            m.httproute("first", "web", hostnames=["first.test"]),
            m.tls_secret("tls", "ingress.test"),
            m.ingress("ingress", "web", host="ingress.test", tls_secret="tls"),
        )

    async def replica(self, *flags, **options):
        return await self.start_fleetgate(*self.fleet.flags, f"--election-id={LEASE}", *flags, **options)

    async def leader(self, *flags, **options):
        replica = await self.replica(*flags, **options)
        await self.settled()
        return replica

    async def settled(self):
        await self.kube.wait_for("HTTPRoute", "first", "Programmed")
        await self.kube.wait_for("Gateway", "gw", "Programmed")
        await eventually(self.ingress_addresses)

    async def ingress_addresses(self):
        return (await self.kube.get("Ingress", "ingress"))["status"]["loadBalancer"].get("ingress")

    async def add_route(self, name, *, programmed=True):
        await self.kube.apply(m.httproute(name, "web", hostnames=[f"{name}.test"]))
        if programmed:
            await self.kube.wait_for("HTTPRoute", name, "Programmed")
            assert self.kong.serves(f"{name}.test")

    async def polled(self, times=3):
        """Return once the proxy's hash has been read, and so a push has been considered, this often."""
        before = self.kong.requests["GET /status"]
        await eventually(lambda: self.kong.requests["GET /status"] >= before + times)

    def activity(self):
        """The pushes and status writes so far."""
        return len(self.kong.pushes), len(self.kube.audit.writes(subresource="status"))


@contextlib.asynccontextmanager
async def fresh_site():
    """A site on a cluster of its own, for benchmarks."""
    async with Cluster() as cluster, SimulatedKong() as kong, contextlib.AsyncExitStack() as replicas:
        kube = Kube(cluster)

        def start_fleetgate(*flags, **options):
            return replicas.enter_async_context(Fleetgate(kube, *flags, **options))

        site = Site(kube, Fleet(kube), kong, start_fleetgate)
        await site.create()
        yield site


async def until_leading(replica, leading=True):
    async def is_so():
        return await replica.metric("fleetgate_leader") == leading

    await replica.until(is_so)


async def until_unready(replica, cause):
    """Return what readiness says, once it names this cause."""

    async def says():
        response = await replica.readyz()
        assert response.is_server_error
        assert cause in response.text
        return response.text

    return await replica.until(says)
