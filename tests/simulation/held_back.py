"""The simulated world, with an operator who rolls back and resumes, and with staged rollouts."""

import asyncio
import contextlib

from controlplane.release.options import Query, RolloutOptions, Step
from controlplane.release.store import NotStored
from controlplane.resources.base import Key
from tests.simulation.checks import NoConvergence, Violation
from tests.simulation.proxies import markers_in
from tests.simulation.replica import NAMESPACE
from tests.simulation.world import TIME_TO_CONVERGE, World
from tests.support.sandbox import manifests as m

STEPS = (Step(1, False), Step(50, True), Step(100, True))
STAGED = RolloutOptions(STEPS, pause=1, timeout=10, query=Query("", ""))
QUERY = {
    "rollout_prometheus_url": "http://prometheus.test",
    "rollout_query": "errors",
    "rollout_query_max": 0,
}
HARM = "marker-harm-ful"
# How long a leader may go by the record before the one that it has just written: a lost reply, then a read.
OWN_WRITE_UNSEEN = 1.0


class WrongRevision(Violation):
    pass


class HeldBackWorld(World):
    def __init__(self, seed, options):
        super().__init__(
            seed,
            history_revisions=8,
            rollout_steps=options.steps,
            rollout_pause=options.pause,
            rollout_timeout=options.timeout,
            **(QUERY if options.query else {}),
        )
        self.options = options
        self.ask = self._ask
        self.pushes_checked = 0
        self.network.on_push = self._check_push
        self.actions |= {self.roll_back: 1 if options.steps else 4, self.resume: 2}
        if options.steps:
            self.actions |= {self.do_harm: 1, self.wait: 4}

    @property
    def leader(self):
        return next(each for each in self.replicas if each.leads)

    async def roll_back(self):
        revisions = self.leader.releases
        if entries := list(revisions.history.entries):
            with contextlib.suppress(NotStored):
                await revisions.pin(revisions.find(self.random.choice(entries).id), "ann")

    async def resume(self):
        with contextlib.suppress(NotStored):
            await self.leader.releases.resume("ann")

    async def do_harm(self):
        self.server.apply(m.httproute("harm", "web", path=f"/{HARM}", namespace=NAMESPACE))

    async def wait(self):
        await asyncio.sleep(3)

    async def until(self, check, what):
        for _ in range(TIME_TO_CONVERGE * 4):
            if check():
                return
            await asyncio.sleep(0.25)
        raise NoConvergence(f"never: {what}")

    async def _calm(self):
        await super()._calm()
        self.server.delete(Key("HTTPRoute", NAMESPACE, "harm"))
        if self.release_state.record.pin:
            self.server.apply(m.endpoint_slice("web", ["10.1.0.99"], namespace=NAMESPACE))
            pinned = self.copies.markers[self.release_state.record.base]

            def serves_pin(proxy):
                is_fresh = b"10.1.0.99" in proxy.serving or not pinned
                return proxy.serving and markers_in(proxy.serving) == pinned and is_fresh

            await self.until(lambda: all(map(serves_pin, self.listed)), "the pin, with today's endpoints")
        # Faults that have ended may still undo a rollout, which then takes the operator to try again.
        for _ in range(TIME_TO_CONVERGE):
            await self.resume()
            await asyncio.sleep(2)
            now, cluster = self.release_state.record, self.leader.releases.cluster
            if not (now.pin or now.undone or now.rollout) and now.base in ("", cluster.id):
                return

    async def _ask(self, query, pods):
        return "errors" if any(HARM in markers_in(self.pods[pod].loaded) for pod in pods) else None

    def _check_push(self, address, body):
        """A proxy gets only what the record gives it."""
        if (proxy := self.network.at.get(address)) is None:
            return
        since = asyncio.get_running_loop().time() - OWN_WRITE_UNSEEN
        records = self.release_state.records
        first = max((at for at, (time, _) in enumerate(records) if time <= since), default=0)
        # Until the leader hears that a pod is gone, its address stands for it.
        ids = {f"uid-{each.name}" for each in self.pods.values() if each.address == address}
        allowed = []
        for _, each in records[first:]:
            if not each.base:
                return
            allowed.append(self.copies.markers[each.base])
            if each.rollout and ids & set(each.rollout.proxies):
                allowed.append(self.copies.markers[each.rollout.revision])
        self.pushes_checked += 1
        if markers_in(body) not in allowed:
            self.checks.violations.append(WrongRevision(f"{proxy.name} got {sorted(markers_in(body))}"))
