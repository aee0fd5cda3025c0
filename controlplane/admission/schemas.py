"""Asks a live proxy what only it can judge, a plugin's config above all. Nothing is loaded."""

import asyncio
import contextlib
import random
from collections.abc import Collection

from controlplane.admission.findings import Findings
from controlplane.fleet.connector import Connector
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import State
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.proxies.drivers import driver_of
from controlplane.resources.base import Key
from dataplane_client.errors import ProxyError

PROXIES_TRIED = 2
NOT_ASKED = "no {0} could be asked, so it is not checked against {0}'s schemas"


class Schemas:
    def __init__(self, fleet_manager: FleetManager, connector: Connector) -> None:
        self._fleet_manager, self._connector = fleet_manager, connector

    async def check(self, key: Key, entities: Collection[Entity], dialect: Dialect) -> Findings:
        driver = driver_of(dialect)
        # It renders them, which takes long for a large object.
        check = await asyncio.to_thread(driver.schema_check, dialect, key, entities) if entities else None
        if not check:
            return Findings()
        proxies = [
            (self._fleet_manager.specs[name], member.url)
            for name, fleet in self._fleet_manager.fleets.items()
            for member in fleet.members.values()
            if member.dialect == dialect and member.state is not State.UNREACHABLE
            if not (member.terminating or member.beacon_only)
        ]
        for spec, url in random.sample(proxies, min(len(proxies), PROXIES_TRIED)):
            client = self._connector.client(spec, url)
            try:
                with contextlib.suppress(ProxyError):
                    return Findings(await check(client))
            finally:
                await client.close()
        return Findings(warnings=[NOT_ASKED.format(driver.lowering(dialect).capabilities.title)])
