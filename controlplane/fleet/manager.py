"""The fleets that exist: starts and stops each, and hands it its EndpointSlices."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from typing import NoReturn

from controlplane.fleet.fleet import Fleet
from controlplane.fleet.member import Director, Member, State
from controlplane.kube.store import Store
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import FleetSpec
from controlplane.proxies.drivers import ASSUMED
from controlplane.resources.base import Key
from controlplane.resources.core import EndpointSlice
from controlplane.util.tasks import essential


class FleetManager:
    def __init__(self, store: Store, open_fleet: Callable[[FleetSpec, Director], Fleet]) -> None:
        self.fleets: dict[str, Fleet] = {}
        self.specs: dict[str, FleetSpec] = {}
        # What to translate for: what a fleet's proxies speak, else what they last spoke, else an assumption.
        self.dialects: dict[str, set[Dialect]] = {}
        self.on_member: list[Callable[[Member, bool], None]] = []  # With whether it is still a member.
        self.on_fleets: list[Callable[[], None]] = []
        self.on_dialects: list[Callable[[], None]] = []
        self._store = store
        self._open_fleet = open_fleet
        self._wanted: dict[str, FleetSpec] = {}
        self._tasks: dict[str, asyncio.Task[NoReturn]] = {}
        self._slices: dict[Key, dict[Key, EndpointSlice]] = {}  # By Service, for those of the fleets.
        self._changed_services: set[Key] = set()
        self._heard: dict[tuple[str, str], tuple[Dialect | None, bool]] = {}  # With whether it is joining.
        self._wake = asyncio.Event()
        store.on_object.append(self._file_slice)

    def want(self, specs: Iterable[FleetSpec]) -> None:
        wanted = {spec.name: spec for spec in specs}
        if wanted != self._wanted:
            self._wanted = wanted
            self._wake.set()

    def members(self, name: str) -> Collection[Member]:
        fleet = self.fleets.get(name)
        return fleet.members.values() if fleet else ()

    def wake(self) -> None:
        """What some proxy should hold, or who may push, has changed."""
        for fleet in self.fleets.values():
            fleet.wake()

    def announce(self, member: Member) -> None:
        """It has joined, left or changed."""
        fleet = self.fleets.get(member.fleet)
        is_present = fleet is not None and fleet.members.get(member.id) is member
        for notify in self.on_member:
            notify(member, is_present)
        # A push changes each member several times, and none of those is worth a pass over all the others.
        before = self._heard.pop((member.fleet, member.id), None)
        heard = member.dialect, member.state is State.JOINING
        if is_present:
            self._heard[member.fleet, member.id] = heard
        if heard != before or not is_present:
            self._wake.set()

    def catch_up(self) -> None:
        """Bring the members up to date with the slices that the store already has."""
        changed, self._changed_services = self._changed_services, set()
        for name, spec in self.specs.items() if changed else ():
            if changed & {spec.admin_service, spec.publish_service}:
                self._hand_slices(name)

    async def run(self, director: Director) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._wake.wait()
                self._wake.clear()
                if self.specs != self._wanted:
                    self._replace_fleets(tasks, director)
                self.catch_up()
                self._follow_dialects()
        raise AssertionError("a task group never swallows the end of an endless loop")

    def _follow_dialects(self) -> None:
        before, self.dialects = self.dialects, {name: self._dialects_of(name) for name in self.fleets}
        if self.dialects != before:
            for notify in self.on_dialects:
                notify()

    def _dialects_of(self, name: str) -> set[Dialect]:
        members = self.members(name)
        # By identity first: this runs for each member that joins, and hashing a dialect is slow.
        spoken = set({id(each.dialect): each.dialect for each in members if each.dialect}.values())
        if known := spoken or self.dialects.get(name):
            return known
        is_joining = any(each.state is State.JOINING for each in members)
        return set() if is_joining else {ASSUMED[self.specs[name].proxy]}

    def _replace_fleets(self, tasks: asyncio.TaskGroup, director: Director) -> None:
        for name in [name for name, spec in self.specs.items() if self._wanted.get(name) != spec]:
            self._tasks.pop(name).cancel()
            del self.fleets[name], self.specs[name]
            self.dialects.pop(name, None)
        services = [
            each for spec in self._wanted.values() for each in (spec.admin_service, spec.publish_service)
        ]
        self._slices = {service: {} for service in services if service}
        for key in self._store.objects:
            self._file_slice(key)
        for name in sorted(self._wanted.keys() - self.specs.keys()):
            self.specs[name] = self._wanted[name]
            self.fleets[name] = self._open_fleet(self._wanted[name], director)
            self._hand_slices(name)
            self._tasks[name] = tasks.create_task(
                essential(f"fleet {name}", self.fleets[name].run()), name=name
            )
        for notify in self.on_fleets:
            notify()

    def _hand_slices(self, name: str) -> None:
        spec = self.specs[name]
        admin, publish = (
            [each for _, each in sorted(self._slices[service].items())] if service else []
            for service in (spec.admin_service, spec.publish_service)
        )
        self.fleets[name].set_slices(admin, publish)

    def _file_slice(self, key: Key) -> None:
        if key.kind != "EndpointSlice":
            return
        found = self._store.objects.get(key)
        for service, slices in self._slices.items():
            if isinstance(found, EndpointSlice) and service[1:] == (key.namespace, found.service_name):
                slices[key] = found
            elif slices.pop(key, None) is None:
                continue
            self._changed_services.add(service)
            self._wake.set()
