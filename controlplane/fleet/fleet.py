"""One fleet's members, and a task for each."""

import asyncio
import random
from collections.abc import Sequence

import structlog

from controlplane.fleet import discovery, metrics
from controlplane.fleet.connector import Connector
from controlplane.fleet.discovery import Found
from controlplane.fleet.member import Director, Member, State
from controlplane.fleet.options import FleetOptions
from controlplane.fleet.pacing import PushSlots, Slots
from controlplane.fleet.peer import PeerWatch
from controlplane.fleet.proxy_task import ProxyTask, TaskContext
from controlplane.fleet.sync import ProxySync
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.proxies.drivers import DRIVERS
from controlplane.resources.core import EndpointSlice
from dataplane_client.client import ProxyClient

__all__ = ["Fleet", "FleetOptions", "PushSlots", "is_sidecar"]

log = structlog.get_logger()

# Past this many members, each is polled less often. Every sidecar polls every other, so they slow sooner.
POLLS_PER_INTERVAL = 200
SIDECAR_POLLS_PER_INTERVAL = 10
# A live proxy tells of its own changes, so all that the end of a wait can show is that it hangs.
WAITS_PER_INTERVAL, LONGEST_WAIT = 16, 55.0
# A thousand TLS handshakes at once would all time out together on a small share of a core.
CONTACTS_AT_ONCE = 32


def is_sidecar(spec: FleetSpec, options: FleetOptions) -> bool:
    return DRIVERS[spec.proxy].admin_api.may_be_sidecar and discovery.are_loopback(
        _static_urls(spec, options)
    )


def _static_urls(spec: FleetSpec, options: FleetOptions) -> tuple[str, ...]:
    return options.static_urls if spec.name == DEFAULT_FLEET and spec.admin_service is None else ()


class Fleet:
    """Must be made, and used, on the running event loop."""

    def __init__(
        self,
        spec: FleetSpec,
        options: FleetOptions,
        director: Director,
        connector: Connector,
        push_slots: PushSlots,
        rng: random.Random | None = None,
    ) -> None:
        self.spec = spec
        self.members: dict[str, Member] = {}
        self._options, self._director = options, director
        self._connector, self._push_slots = connector, push_slots
        self._surroundings = TaskContext(
            options,
            director,
            self._poll_interval,
            self._longest_wait,
            rng or random.Random(),
            Slots(CONTACTS_AT_ONCE),
            Slots(CONTACTS_AT_ONCE),
        )
        self._trackers: dict[str, ProxyTask] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None
        self._lacks_admin_port = False
        urls = _static_urls(spec, options)
        self.is_sidecar = is_sidecar(spec, options)
        self._static = discovery.from_urls(urls, options.pod_name if self.is_sidecar else "")
        for found in self._static.values():
            self._join(found)

    async def run(self) -> None:
        """Until cancelled, or until a member's task fails."""
        with metrics.exported(self.spec.name, self.members, asyncio.get_running_loop().time):
            try:
                async with asyncio.TaskGroup() as self._group:
                    for id_ in self._trackers:
                        self._start(id_)
                    try:
                        await asyncio.Future()
                    finally:
                        self._group = None
            finally:
                self._tasks.clear()
                self._disband()

    def _disband(self) -> None:
        """Whoever remembers a member would otherwise keep it, and with it the fleet's whole config."""
        members = list(self.members.values())
        self.members.clear()
        self._trackers.clear()
        for member in members:
            metrics.forget(member)
            self._director.changed(member)

    def set_slices(self, admin: Sequence[EndpointSlice], publish: Sequence[EndpointSlice]) -> None:
        """Take all the slices of the admin and publish Services. `members` is true on return."""
        found = self._discover(admin, publish)
        moved = [self._leave(id_) for id_ in list(self.members) if id_ not in found]
        for id_, proxy in found.items():
            member = self.members.get(id_)
            if member is None or member.address != proxy.address:
                moved.append(self._join(proxy))
            elif (member.ready, member.terminating) != (proxy.ready, proxy.terminating):
                member.ready, member.terminating = proxy.ready, proxy.terminating
                self._trackers[id_].recheck()
        # Only now, so that the director never sees half of a change.
        for tracker in list(self._trackers.values()):
            tracker.publish()
        for member in moved:
            self._director.changed(member)

    def wake(self) -> None:
        """Wanted configs or leadership have changed."""
        for tracker in self._trackers.values():
            tracker.wake()

    def resync(self, name: str | None = None) -> list[Member]:
        """Push once to one member, or to all, even a config that it holds or has refused."""
        trackers = self._named(name)
        for tracker in trackers:
            tracker.resync()
        return [tracker.member for tracker in trackers]

    def client(self, name: str) -> ProxyClient | None:
        """The client of the member with this id or name, unless there is none or it is beacon-only."""
        return next((each.client for each in self._named(name) if isinstance(each, ProxySync)), None)

    async def dump(self, name: str) -> bytes:
        """The config that a member holds, secrets included. Raises LookupError or a ProxyError."""
        if not (client := self.client(name)):
            raise LookupError(f"fleet {self.spec.name} has no proxy {name} whose admin API can be reached")
        return await client.dump()

    def _named(self, name: str | None) -> list[ProxyTask]:
        return [each for id_, each in self._trackers.items() if name in (None, id_, each.member.name)]

    def _discover(self, admin: Sequence[EndpointSlice], publish: Sequence[EndpointSlice]) -> dict[str, Found]:
        if self.is_sidecar and self._options.confirm_serving:
            return discovery.from_publish_slices(publish, self._options.pod_name) | self._static
        if self._static:
            return self._static
        api = DRIVERS[self.spec.proxy].admin_api
        names = self._options.admin_port_names.get(self.spec.proxy, api.port_names)
        lacks_port = any(each.endpoints and not discovery.admin_port(each, names) for each in admin)
        if lacks_port and not self._lacks_admin_port:
            log.warning(
                "admin Service has endpoints without an admin port", fleet=self.spec.name, port_names=names
            )
        self._lacks_admin_port = lacks_port
        return discovery.from_admin_slices(admin, names, api.scheme)

    def _join(self, found: Found) -> Member:
        """A known pod at a new address stays one Member, of which nothing is proven any more."""
        if member := self.members.get(found.id):
            self._stop(member)
            member.state, member.held, member.reported_hash = State.JOINING, None, None
            member.dialect, member.excused, member.last_error = None, False, ""
        else:
            member = self.members[found.id] = Member(self.spec.name, found.id, found.name, found.address)
        member.address, member.url, member.beacon_only = (
            found.address,
            discovery.shown(found.url),
            not found.url,
        )
        member.ready, member.terminating = found.ready, found.terminating
        log.info("proxy joined", fleet=member.fleet, proxy=member.name, address=member.address)
        if member.beacon_only:
            self._trackers[found.id] = PeerWatch(member, self._surroundings, self._connector, self._own_proxy)
        else:
            client = self._connector.client(self.spec, found.url)
            self._trackers[found.id] = ProxySync(member, self._surroundings, client, self._push_slots)
        self._start(found.id)
        return member

    def _leave(self, id_: str) -> Member:
        member = self.members.pop(id_)
        self._stop(member)
        log.info("proxy left", fleet=member.fleet, proxy=member.name)
        return member

    def _start(self, id_: str) -> None:
        if self._group:
            tracker = self._trackers[id_]
            self._tasks[id_] = self._group.create_task(tracker.run(), name=f"sync {tracker.member.name}")

    def _stop(self, member: Member) -> None:
        self._trackers.pop(member.id).stop()
        if task := self._tasks.pop(member.id, None):
            task.cancel()
        metrics.forget(member)

    def _own_proxy(self) -> ProxySync:
        own = self._trackers[next(iter(self._static))]
        assert isinstance(own, ProxySync)
        return own

    def _longest_wait(self) -> float:
        return min(
            self._options.poll_interval * max(1.0, len(self.members) / WAITS_PER_INTERVAL), LONGEST_WAIT
        )

    def _poll_interval(self) -> float:
        polls = SIDECAR_POLLS_PER_INTERVAL if self.is_sidecar else POLLS_PER_INTERVAL
        return self._options.poll_interval * max(1.0, len(self.members) / polls)
