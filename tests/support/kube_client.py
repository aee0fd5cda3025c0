"""Watches and electors run inside the test's own process."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from controlplane.kube.client import KubeOptions, connect
from controlplane.kube.lease import ElectionOptions, Elector
from controlplane.kube.store import Store
from controlplane.kube.watches import Watches, WatchOptions
from controlplane.resources.base import Key
from controlplane.resources.kinds import KINDS
from tests.support.sandbox.waiting import eventually

EVERY_SWITCH = frozenset(kind.switch for kind in KINDS if kind.switch)
LEASE = "election"


class Having:
    """Equals any query that has this parameter, for use in the API proxy's rules."""

    def __init__(self, parameter):
        self.parameter = parameter

    def __eq__(self, query):
        return query is not None and self.parameter in query


def only(*switches):
    """Switch off all other kinds, since each watch costs a TLS handshake."""
    return EVERY_SWITCH - set(switches)


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        await cancel(task)


async def cancel(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


@dataclass
class Watched:
    namespace: str
    store: Store
    watches: Watches
    changes: list = field(default_factory=list)

    def key(self, kind, name):
        return Key(kind, self.namespace, name)

    def get(self, kind, name):
        return self.store.objects.get(self.key(kind, name))

    def names(self, kind):
        return {key.name for key in self.store.objects if key[:2] == (kind, self.namespace)}

    async def whole(self):
        def has_no_gaps():
            assert not self.store.gaps
            return True

        await eventually(has_no_gaps)


@contextlib.asynccontextmanager
async def watching(kube, kubeconfig=None, *, whole=True, **options):
    options.setdefault("disabled_switches", only("service", "configmap"))
    async with connect(KubeOptions(str(kubeconfig or kube.cluster.controller_kubeconfig))) as api:
        store = Store()
        watched = Watched(kube.namespace, store, Watches(api, store, WatchOptions(**options)))
        store.on_object.append(watched.changes.append)
        async with running(watched.watches.run()):
            if whole:
                await watched.whole()
            yield watched


@dataclass
class Candidate:
    elector: Elector = None
    task: asyncio.Task = None
    # What is_leader() said at each announcement, without repeats.
    history: list = field(default_factory=lambda: [False])

    def record(self):
        if self.elector.is_leader() != self.history[-1]:
            self.history.append(self.elector.is_leader())

    async def leads(self):
        await eventually(self.elector.is_leader)

    async def follows(self, identity):
        await eventually(lambda: self.elector.leader == identity)


@contextlib.asynccontextmanager
async def object_status(kube, kubeconfig=None, **options):
    """By default the Lease outlasts any wait in a test, so a takeover cannot be due to its expiry."""
    options = {"lease_duration": 600, "renew_deadline": 300, "retry_period": 0.2} | options
    async with connect(KubeOptions(str(kubeconfig or kube.cluster.controller_kubeconfig))) as api:
        candidate = Candidate()
        candidate.elector = Elector(api, ElectionOptions(LEASE, kube.namespace, **options))
        candidate.elector.on_change.append(candidate.record)
        async with running(candidate.elector.run()) as candidate.task:
            yield candidate


async def holder(kube):
    lease = await kube.find("Lease", LEASE)
    return lease["spec"].get("holderIdentity", "") if lease else ""


async def renewed(kube):
    """Return once the Lease has been written again."""
    before = await kube.get("Lease", LEASE)

    async def has_moved():
        return await kube.get("Lease", LEASE) != before

    await eventually(has_moved)
