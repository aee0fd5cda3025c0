"""One seeded run: random edits and faults, then calm, in which everything must converge and fall silent."""

import asyncio
from random import Random

from controlplane.app.settings.settings import Settings
from controlplane.resources.base import Key
from dataplane_client.errors import DeltaRefused, ProxyBusy, ProxyServerError, ProxyUnreachable
from tests.simulation.api_server import ApiServer
from tests.simulation.checks import ROUTE_KINDS, Checks, NoConvergence
from tests.simulation.clock import VirtualLoop
from tests.simulation.documents import Document, ReleaseState, RevisionCopies
from tests.simulation.proxies import ABSENT, LIVE, Network, Proxy
from tests.simulation.replica import ADMIN, NAMESPACE, PUBLISH, Replica
from tests.support.sandbox import manifests as m

STEPS = 30
TIME_TO_CONVERGE, QUIET_TIME = 60, 7
ADDRESSES = [f"10.0.0.{number}" for number in range(1, 6)]


def simulate(seed):
    """Raises the first violation. Returns the checks otherwise."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(World(seed).run())


class World:
    plugins = (ABSENT,)  # Each start of a proxy draws one.

    def __init__(self, seed, **settings):
        self.random = Random(seed)
        self.settings = Settings(
            kong_admin_svc=ADMIN, publish_service=PUBLISH, max_concurrent_pushes=2, **settings
        )
        self.rejection_record = Document("broken-objects", self.random)
        self.release_state = ReleaseState("serving", self.random)
        self.copies = RevisionCopies(self.random)
        self.deletion_record = None
        self.server = ApiServer()
        self.network = Network(self.random)
        self.pods = {}  # Every one that there has been.
        self.listed = []
        self.checks = Checks(self.server, self.pods)
        self.replicas = []
        self.actions = {
            self.edit_route: 10,
            self.delete_route: 1,
            self.move_backend: 3,
            self.join: 2,
            self.leave: 1,
            self.drain: 1,
            self.reuse_address: 1,
            self.restart: 2,
            self.drift: 1,
            self.hang: 2,
            self.lose_replies: 2,
            self.heal: 2,
            self.fail_over: 2,
        }
        if LIVE in self.plugins:
            self.actions |= {self.fail_deltas: 3, self.replace_worker: 2}

    async def run(self):
        await self.set_up()
        try:
            for action in self.random.choices(list(self.actions), list(self.actions.values()), k=STEPS):
                await action()
                await asyncio.sleep(self.random.choice([0, 0.01, 0.1, 0.3, 1.5]))
            await self._calm()
            await self._converge()
            # With no edit to come, only a poll can notice this.
            await self.random.choice([self.restart, self.drift])()
            await self._converge()
        finally:
            for replica in self.replicas:
                await replica.stop()
        if self.checks.violations:
            raise self.checks.violations[0]
        return self.checks

    async def edit_route(self):
        # With so few values, edits often undo each other, and bring an earlier config's bytes back.
        kind, name = self._any_route()
        path, tag = (f"marker-{kind}{name}{part}-{self.random.choice('ab')}" for part in ("path", "tag"))
        annotations = {"konghq.com/tags": tag, "fleetgate.io/note": self.random.choice("aab")}
        build = m.httproute if kind == "HTTPRoute" else m.ingress
        self.server.apply(build(name, "web", path=f"/{path}", namespace=NAMESPACE, annotations=annotations))

    async def delete_route(self):
        kind, name = self._any_route()
        self.server.delete(Key(kind, NAMESPACE, name))

    async def move_backend(self):
        self.server.apply(
            m.endpoint_slice("web", [f"10.1.0.{self.random.randint(1, 3)}"], namespace=NAMESPACE)
        )

    async def join(self, address=None):
        if free := [address] if address else [each for each in ADDRESSES if each not in self.network.at]:
            proxy = Proxy(f"pod-{len(self.pods)}", self.random.choice(free), self.random, self._any_plugin())
            for earlier in self.pods.values():
                if earlier.address == proxy.address and not earlier.successor:
                    earlier.successor = proxy
            self.pods[proxy.name] = self.network.at[proxy.address] = proxy
            self.listed.append(proxy)
            self._publish()

    async def leave(self):
        for proxy in self._any_proxy():
            self._end(proxy)
            self.listed.remove(proxy)
            self._publish()

    async def drain(self):
        for proxy in self._any_proxy():
            proxy.terminating = True
            self._publish()

    async def reuse_address(self):
        """Kubernetes goes on listing the old pod, as terminating, beside the new one."""
        for proxy in self._any_proxy():
            self._end(proxy)
            proxy.terminating = True
            await self.join(proxy.address)

    async def restart(self):
        for proxy in self._any_proxy():
            proxy.plugin = self._any_plugin()
            proxy.restart(self.random.choice([b"", proxy.loaded]))

    async def drift(self):
        for proxy in self._any_proxy():
            proxy.drift()

    async def hang(self):
        for proxy in self._any_proxy():
            proxy.awake.clear()

    async def lose_replies(self):
        for proxy in self._any_proxy():
            proxy.loses_replies = True

    async def fail_deltas(self):
        faults = [
            *(DeltaRefused(reason, "no") for reason in ("base", "invalid", "size")),
            ProxyBusy("busy", 1),
            ProxyServerError("500"),
            ProxyUnreachable("connection reset", maybe_delivered=True),
        ]
        for proxy in self._any_proxy():
            proxy.delta_faults += self.random.sample(faults, 2)

    async def replace_worker(self):
        for proxy in self._any_proxy():
            proxy.replace_worker()

    async def heal(self):
        for proxy in self.network.at.values():
            proxy.awake.set()
            proxy.loses_replies = False

    async def fail_over(self):
        """The leader dies or loses its lease, and a warm standby or a cold start takes over."""
        old, standby = sorted(self.replicas, key=lambda replica: not replica.leads)
        old.lead(False)
        if self.random.random() < 0.6:
            await old.stop()
            old = self._start_replica()
        self.replicas = [old, standby]
        await asyncio.sleep(self.random.choice([0.01, 1]))
        self.random.choice(self.replicas).lead(True)

    async def set_up(self):
        publish = m.service(PUBLISH.name, [m.port("http", 80, 8000)], NAMESPACE, type="LoadBalancer")
        self.server.apply(publish | {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}})
        for manifest in (
            m.gateway_class(),
            m.gateway(namespace=NAMESPACE),
            m.service("web", namespace=NAMESPACE),
        ):
            self.server.apply(manifest)
        self._publish()
        for _ in range(self.random.randint(0, 3)):
            await self.join()
        self.replicas = [self._start_replica(), self._start_replica()]
        self.replicas[0].lead(True)

    async def _calm(self):
        await self.heal()
        for proxy in [each for each in self.listed if each.terminating]:
            self._end(proxy)
            self.listed.remove(proxy)
        self._publish()
        if not self.listed:
            await self.join()

    async def _converge(self):
        deadline = asyncio.get_running_loop().time() + TIME_TO_CONVERGE
        while not self.checks.violations:
            activity = self._activity()
            lacking = self.checks.unconverged(self.listed)
            await asyncio.sleep(1 if lacking else QUIET_TIME)
            if not (lacking or self.checks.unconverged(self.listed)) and activity == self._activity():
                return
            if asyncio.get_running_loop().time() > deadline:
                raise NoConvergence(f"still behind: {lacking}" if lacking else "it never fell silent")

    def _activity(self):
        return self.server.status_writes, [proxy.pushes + proxy.deltas for proxy in self.listed]

    def _start_replica(self):
        return Replica(self)

    def _any_route(self):
        return self.random.choice([*ROUTE_KINDS, "HTTPRoute"]), self.random.choice("xy")

    def _any_plugin(self):
        return self.random.choice(self.plugins) if self.plugins[1:] else self.plugins[0]

    def _any_proxy(self):
        running = list(self.network.at.values())
        return [self.random.choice(running)] if running else []

    def _end(self, proxy):
        if self.network.at.get(proxy.address) is proxy:
            del self.network.at[proxy.address]
            proxy.restart()

    def _publish(self):
        endpoints = [
            m.endpoint(
                proxy.address,
                ready=False,
                terminating=proxy.terminating,
                targetRef={"kind": "Pod", "name": proxy.name, "uid": f"uid-{proxy.name}"},
            )
            for proxy in self.listed
        ]
        ports = [{"name": "admin-tls", "port": 8444}]
        self.server.apply(m.endpoint_slice(ADMIN.name, endpoints, ports=ports, namespace=NAMESPACE))
