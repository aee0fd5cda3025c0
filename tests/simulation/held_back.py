"""The simulated world, with an operator who rolls back and resumes, and with staged rollouts."""

import asyncio
import contextlib

from controlplane.history.log import Limits
from controlplane.kube.errors import ApiError, ApiUnreachable
from controlplane.resources.base import Key
from controlplane.rollout import record
from controlplane.rollout.keeper import NotStored
from controlplane.rollout.options import Query, RolloutOptions, Step
from controlplane.rollout.revisions import Revisions
from tests.sandbox import manifests as m
from tests.simulation.checks import NoConvergence, Violation
from tests.simulation.proxies import markers_in
from tests.simulation.replica import NAMESPACE
from tests.simulation.world import TIME_TO_CONVERGE, World

STEPS = (Step(1, False), Step(50, True), Step(100, True))
STAGED = RolloutOptions(STEPS, pause=1, timeout=10, query=Query("", ""))
HARM = "marker-harm-ful"
# How long a leader may go by the record before the one that it has just written: a lost reply, then a read.
OWN_WRITE_UNSEEN = 1.0


class WrongRevision(Violation):
    pass


class ConfigMaps:
    """What every replica shares, with the lag and the lost replies of the API server."""

    key = Key("ConfigMap", NAMESPACE, "serving")

    def __init__(self, random):
        self.texts = [(0.0, record.encode(record.NOTHING))]  # Each that there has been, and since when.
        self.packed = {}
        self.markers = {}  # Of every revision that was ever saved.
        self._random, self._watchers = random, []

    @property
    def record(self):
        return record.decode(self.texts[-1][1])

    async def watch(self, on_version):
        self._watchers.append(on_version)
        on_version(self._version)
        await asyncio.Future()

    async def read(self):
        await self._lag()
        found = self.texts[-1][1], self._version
        await self._lag()
        return found

    async def write(self, text, version):
        await self._lag()
        if version != self._version:
            raise ApiError(409, "the object has been modified")
        loop = asyncio.get_running_loop()
        self.texts.append((loop.time(), text))
        for notify in self._watchers:
            # A standby's watch can be silent for longer than a failover takes.
            loop.call_later(self._random.choice([0.001, 0.2, 5]), notify, self._version)
        version = self._version
        await self._lag()
        if self._random.random() < 0.03:
            raise ApiUnreachable("the reply was lost")
        return version

    async def save(self, snapshot):
        await self._lag()
        self.packed[snapshot.id] = record.pack(snapshot)
        self.markers[snapshot.id] = markers_in(b"".join(each.text for each in snapshot.objects.values()))

    async def load(self, id):
        await self._lag()
        if id not in self.packed:
            raise record.Unreadable("it is missing")
        return record.unpack(self.packed[id], id)

    async def keep_only(self, ids):
        self.packed = {id: packed for id, packed in self.packed.items() if id in ids}

    @property
    def _version(self):
        return str(len(self.texts) - 1 or "")

    async def _lag(self):
        await asyncio.sleep(self._random.choice([0.001, 0.001, 0.01, 0.1]))


class HeldBackWorld(World):
    def __init__(self, seed, options):
        super().__init__(seed)
        self.options = options
        self.maps = ConfigMaps(self.random)
        self.pushes_checked = 0
        self.network.on_push = self._check_push
        self.actions |= {self.roll_back: 1 if options.steps else 4, self.resume: 2}
        if options.steps:
            self.actions |= {self.do_harm: 1, self.wait: 4}

    @property
    def leader(self):
        return next(each for each in self.replicas if each.leads)

    async def roll_back(self):
        revisions = self.leader.revisions
        if entries := list(revisions.history.entries):
            with contextlib.suppress(NotStored):
                await revisions.pin(revisions.find(self.random.choice(entries).id), "ann")

    async def resume(self):
        with contextlib.suppress(NotStored):
            await self.leader.revisions.resume("ann")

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
        if self.maps.record.pin:
            self.server.apply(m.endpoint_slice("web", ["10.1.0.99"], namespace=NAMESPACE))
            pinned = self.maps.markers[self.maps.record.base]

            def serves_pin(proxy):
                is_fresh = b"10.1.0.99" in proxy.serving or not pinned
                return proxy.serving and markers_in(proxy.serving) == pinned and is_fresh

            await self.until(lambda: all(map(serves_pin, self.listed)), "the pin, with today's endpoints")
        # Faults that have ended may still undo a rollout, which then takes the operator to try again.
        for _ in range(TIME_TO_CONVERGE):
            await self.resume()
            await asyncio.sleep(2)
            now, cluster = self.maps.record, self.leader.revisions.cluster
            if not (now.pin or now.undone or now.rollout) and now.base in ("", cluster.id):
                return

    async def _ask(self, query, pods):
        return "errors" if any(HARM in markers_in(self.pods[pod].loaded) for pod in pods) else None

    def _check_push(self, address, body):
        """A proxy gets only what the record gives it."""
        if (proxy := self.network.at.get(address)) is None:
            return
        since = asyncio.get_running_loop().time() - OWN_WRITE_UNSEEN
        texts = self.maps.texts
        first = max((at for at, (time, _) in enumerate(texts) if time <= since), default=0)
        # Until the leader hears that a pod is gone, its address stands for it.
        ids = {f"uid-{each.name}" for each in self.pods.values() if each.address == address}
        allowed = []
        for each in (record.decode(text) for _, text in texts[first:]):
            if not each.base:
                return
            allowed.append(self.maps.markers[each.base])
            if each.rollout and ids & set(each.rollout.proxies):
                allowed.append(self.maps.markers[each.rollout.revision])
        self.pushes_checked += 1
        if markers_in(body) not in allowed:
            self.checks.violations.append(WrongRevision(f"{proxy.name} got {sorted(markers_in(body))}"))

    def _start_replica(self):
        replica = super()._start_replica()
        replica.revisions = Revisions(replica.plane, self.maps, self.options, Limits(revisions=8))
        replica.revisions.stages._ask = self._ask
        replica.tasks.append(asyncio.create_task(replica.revisions.run()))
        return replica
