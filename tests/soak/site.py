"""Real proxies and replicas, and the faults that befall them."""

import asyncio
import contextlib

from tests.support.kong_plugin import LiveKong
from tests.support.sandbox import manifests as m
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

PROXIES, STEADY_ROUTES = 3, 50
STEADY_HOST = "steady.test"
LEASE_SECONDS, PUSH_SECONDS = 6, 4
TIMINGS = (
    f"--election-lease-duration={LEASE_SECONDS}s",
    "--election-renew-deadline=4s",
    "--election-retry-period=1s",
    f"--proxy-timeout-seconds={PUSH_SECONDS}",
)
FOREIGN_CONFIGS = {
    "kong": {"_format_version": "3.0", "upstreams": [{"name": "foreign"}]},
    "caddy": {"apps": {}},
}


class Site:
    def __init__(self, kube, dialect, plugin, random):
        """`plugin` says which Kongs have it: all, none or some."""
        self.kube, self.dialect, self.random = kube, dialect, random
        self.plugin, self.kongs = plugin, []
        self.fleet = Fleet(kube)
        # What a load balancer would send requests to, and what is being asked now.
        self.in_rotation, self.requests = set(), {}
        self.frozen_since = {}
        self.stack = contextlib.AsyncExitStack()
        self.faults = [
            self.move_backend,
            self.replace_proxy,
            self.reuse_address,
            self.restart_proxy,
            self.overwrite_proxy,
            self.freeze_proxy,
            self.terminate_replica,
            self.kill_replica,
            self.freeze_leader,
            *[self.kill_worker] * (dialect == "kong"),
        ]

    async def start(self):
        self.echoes = [await self.stack.enter_async_context(Echo("web")) for _ in range(3)]
        steady = [
            m.httproute(f"s{n}", "web", hostnames=[STEADY_HOST], path=f"/{n}") for n in range(STEADY_ROUTES)
        ]
        await self.kube.apply(m.gateway_class(), m.gateway(), m.backend("web", *self.echoes), steady)
        proxies = [await self._start_proxy() for _ in range(PROXIES)]
        await self.fleet.publish(*proxies)
        # The veteran is never restarted, so that its memory shows any growth.
        self.veteran, self.other = await self._start_replica(), await self._start_replica()
        for proxy in proxies:
            await self._put_in_rotation(proxy)

    async def move_backend(self):
        await self.kube.apply(m.backend("web", *self.random.sample(self.echoes, 2)))

    async def replace_proxy(self, reuse_address=False):
        async with self._out_of_rotation() as old:
            await old.kill()
            await self.fleet.publish(old, terminating=True)
            new = await self._start_proxy(old.address if reuse_address else None)
            await self.fleet.publish(new, ready=False)
            await self._put_in_rotation(new)
            await self.fleet.withdraw(old)

    async def reuse_address(self):
        await self.replace_proxy(reuse_address=True)

    async def restart_proxy(self):
        async with self._out_of_rotation() as proxy:
            await proxy.restart()
            await self._put_in_rotation(proxy)

    async def overwrite_proxy(self):
        async with self._out_of_rotation() as proxy:
            await proxy.load(FOREIGN_CONFIGS[self.dialect])
            # Kong goes on routing by the earlier config for a moment, which must not pass for the repair.
            await eventually(lambda: self._is_ours_again(proxy), timeout=120)
            await self._put_in_rotation(proxy)

    async def freeze_proxy(self):
        """For longer than a push may take, so that one is in doubt when the proxy thaws and loads it."""
        async with self._out_of_rotation() as proxy:
            proxy.freeze()
            self.frozen_since[proxy] = asyncio.get_running_loop().time()
            await asyncio.sleep(self.random.uniform(1, 2 * PUSH_SECONDS))
            del self.frozen_since[proxy]
            proxy.thaw()
            self.in_rotation.add(proxy)

    async def kill_worker(self):
        async with self._out_of_rotation() as proxy:
            worker = self.random.choice(proxy.worker_processes())
            worker.kill()
            await eventually(lambda: not worker.is_running())
            await self._put_in_rotation(proxy)

    async def terminate_replica(self):
        await self.other.terminate()
        self.other = await self._start_replica()

    async def kill_replica(self):
        await self.other.kill()
        self.other = await self._start_replica()

    async def freeze_leader(self):
        leader = await eventually(self._leader)
        leader.freeze()
        await asyncio.sleep(LEASE_SECONDS + 2)
        leader.thaw()

    async def _leader(self):
        for replica in (self.veteran, self.other):
            if await replica.metric("fleetgate_leader"):
                return replica
        return None

    async def _is_ours_again(self, proxy):
        path = "/upstreams/foreign" if self.dialect == "kong" else "/config/apps/http"
        reply = await proxy.admin.get(path)
        return reply.status_code == 404 if self.dialect == "kong" else reply.is_success and reply.json()

    @contextlib.asynccontextmanager
    async def _out_of_rotation(self):
        proxy = self.random.choice(sorted(self.in_rotation, key=lambda each: each.name))
        self.in_rotation.remove(proxy)
        await eventually(lambda: not self.requests.get(proxy), timeout=120)
        yield proxy

    async def _put_in_rotation(self, proxy):
        """As a readiness probe would, once it serves."""

        async def serves():
            # One request speaks for one worker, and a live Kong has two.
            if proxy in self.kongs and proxy.live and not (await LiveKong(proxy).state())["served"]:
                return False
            return (await proxy.request("/0", host=STEADY_HOST)).is_success

        await eventually(serves, timeout=180)
        self.in_rotation.add(proxy)

    async def _start_proxy(self, address=None):
        if self.dialect == "caddy":
            return await self.stack.enter_async_context(Caddy(address=address))
        live = self._gets_the_plugin()
        self.kongs.append(Kong("expressions", 2 if live else 1, live=live, address=address))
        return await self.stack.enter_async_context(self.kongs[-1])

    def _gets_the_plugin(self):
        """A mixed fleet stays mixed, but a proxy's successor may be of the other kind."""
        if self.plugin != "some":
            return self.plugin == "all"
        present = {each.live for each in self.kongs if each.running}
        return self.random.choice(sorted({True, False} - present) or [True, False])

    async def _start_replica(self):
        return await self.stack.enter_async_context(Fleetgate(self.kube, *self.fleet.flags, *TIMINGS))
