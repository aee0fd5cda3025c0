"""A replica as production assembles it, on the simulated API server and network."""

import asyncio

from controlplane.app.assembly import Ports, assemble
from controlplane.kube.store import Store
from controlplane.resources.base import Key
from tests.simulation.api_server import Connection

NAMESPACE = "sim"
ADMIN = Key("Service", NAMESPACE, "admin")
PUBLISH = Key("Service", NAMESPACE, "proxy")


class Election:
    """Won and lost on the test's word."""

    obstacle = ""

    def __init__(self):
        self.leads = False
        self.on_change = []

    def is_leader(self):
        return self.leads

    def decide(self, leads):
        self.leads = leads
        for notify in self.on_change:
            notify()

    async def run(self):
        await asyncio.Future()


class Replica:
    def __init__(self, world):
        self.store, self.election = Store(), Election()
        api = Connection(
            world.server,
            self.store,
            world.random,
            lambda key, body: world.checks.sending(key, body, self._members()),
            world.checks.landed,
        )
        ports = Ports(
            api,
            self.store,
            api,
            self.election,
            world.network,
            world.rejection_record,
            world.release_state,
            world.copies,
            lambda query, pods: world.ask(query, pods),
            world.random,
            deletion_record=world.deletion_record,
        )
        self.engine, tasks = assemble(world.settings, ports)
        self.releases = self.engine.releases
        self.tasks = [asyncio.create_task(task()) for task in tasks.values()]

    @property
    def leads(self):
        return self.election.leads

    def lead(self, leads):
        self.election.decide(leads)

    async def stop(self):
        """Raises what any part died of."""
        for task in self.tasks:
            task.cancel()
        for result in await asyncio.gather(*self.tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    def _members(self):
        listed = self.store.objects[Key("EndpointSlice", NAMESPACE, ADMIN.name)].endpoints
        return [each.target_ref.name for each in listed if not each.conditions.terminating]
