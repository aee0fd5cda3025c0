"""Tells the status tracker when what proxies hold, or where they are reached, has moved."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from controlplane.kube.leadership import Role
from controlplane.status.convergence import Floor
from controlplane.status.sources import StatusSources
from controlplane.status.tracker import StatusTracker
from controlplane.util.tasks import exhaust

# A review looks at every member, and during a push one of them changes at each turn of the loop.
REST_FOR_A_HUNDRED_MEMBERS = 0.003


class ConvergenceWatch:
    def __init__(self, sources: StatusSources, status: StatusTracker, role: Role) -> None:
        self.on_recheck: list[Callable[[], None]] = []  # Any object's status may be out of date.
        self._sources = sources
        self._status = status
        self._role = role
        self._addresses: dict[str, list[list[str]]] = {}
        self._members_changed = asyncio.Event()
        sources.fleets.on_member.append(lambda _member, _is_present: self._members_changed.set())
        sources.fleets.on_fleets.append(self._members_changed.set)
        role.on_change.append(self._recheck)

    async def run(self) -> NoReturn:
        sources = self._sources
        reviewed: dict[str, tuple[Floor, bool]] = {}
        while True:
            await self._members_changed.wait()
            self._members_changed.clear()
            self._status.members_changed()
            floors = {
                name: (sources.floor(name), bool(sources.members(name))) for name in sources.fleet_names()
            }
            if floors != reviewed:
                reviewed = floors
                await exhaust(self._status.review_waiting())
            hundreds = sum(len(sources.members(name)) for name in sources.fleet_names()) // 100
            await asyncio.sleep(hundreds * REST_FOR_A_HUNDRED_MEMBERS)

    def follow_addresses(self) -> None:
        sources, before = self._sources, self._addresses
        self._addresses = {
            name: [sources.addresses(name), sources.addresses(name, udp=True)]
            for name in sources.fleet_names()
        }
        if self._addresses != before:
            self._recheck()

    def _recheck(self) -> None:
        if self._role.may_write():
            for notify in self.on_recheck:
                notify()
