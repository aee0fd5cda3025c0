"""The real plane, fleet and status writer, on the simulated API server and network."""

import asyncio

from controlplane.fleet.fleet import Fleet, FleetOptions, PushSlots
from controlplane.kube.store import Store
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.resources.base import Key
from controlplane.runtime.plane import Plane, PlaneOptions
from controlplane.status.writer import Writer
from controlplane.translate.options import Options
from tests.simulation.api_server import Connection

NAMESPACE = "sim"
ADMIN = Key("Service", NAMESPACE, "admin")
PUBLISH = Key("Service", NAMESPACE, "proxy")


class Replica:
    def __init__(self, server, network, checks, random):
        self.leads = False
        self.store = Store()
        api = Connection(
            server,
            self.store,
            random,
            lambda key, body: checks.sending(key, body, self._members()),
            checks.landed,
        )
        slots = PushSlots(2)
        self.plane = Plane(
            self.store,
            PlaneOptions(Options(FleetSpec(DEFAULT_FLEET, "kong", ADMIN, PUBLISH))),
            open_fleet=lambda spec, director: Fleet(spec, FleetOptions(), director, network, slots, random),
            want_content=lambda keys: None,
            is_leader=lambda: self.leads,
        )
        writer = Writer(
            api,
            api,
            self.store,
            self.plane.board,
            may_write=self.plane.may_write,
            is_translated=self.plane.is_translated,
        )
        self.plane.on_recheck.append(writer.check_everything)
        self.tasks = [asyncio.create_task(part.run()) for part in (api, self.plane, writer)]

    def lead(self, leads):
        self.leads = leads
        self.plane.leadership_changed()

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
