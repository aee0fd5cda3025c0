"""The running control plane: changes in the store become configs, and what proxies hold becomes status.

Every replica runs all of this. A standby differs only in that it may neither push nor write.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NoReturn

from controlplane.fleet.fleet import Fleet
from controlplane.fleet.member import Config, Director, Member, Revision
from controlplane.fleet.pacing import Pace
from controlplane.kube.store import Store
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.resources.base import Key
from controlplane.runtime import metrics
from controlplane.runtime.builder import Builder, TrackId
from controlplane.runtime.faults import Faults
from controlplane.runtime.roster import Roster
from controlplane.runtime.selection import Selection
from controlplane.runtime.tasks import essential, exhaust
from controlplane.runtime.track import Track
from controlplane.status.addresses import addresses_of
from controlplane.status.board import Board
from controlplane.status.convergence import Floor, floor_of
from controlplane.translate.options import Options
from controlplane.translate.outcome import Outcome
from controlplane.translate.reports import Condition


@dataclass(frozen=True)
class PlaneOptions:
    translation: Options
    watched_namespaces: frozenset[str] = frozenset()  # Empty for all.
    status_addresses: tuple[str, ...] = ()
    status_addresses_udp: tuple[str, ...] = ()
    shadow: bool = False
    min_build_interval: float = 0.0  # Under churn. A few builds in a row go at once.


class Plane:
    def __init__(
        self,
        store: Store,
        options: PlaneOptions,
        *,
        open_fleet: Callable[[FleetSpec, Director], Fleet],
        want_content: Callable[[set[Key]], None],
        is_leader: Callable[[], bool],
    ) -> None:
        self.store = store
        self.options = options
        self.is_leader = is_leader
        self.faults = Faults(is_leader)
        self.builder = Builder(options.translation, self.faults.prime)
        self.selection = Selection(self.builder)
        self.board = Board(self, options.translation)
        self.roster = Roster(store, lambda spec: open_fleet(spec, self), self._fleets_changed)
        # Set once every object has been listed, translated and reviewed.
        self.whole = asyncio.Event()
        self.on_member: list[Callable[[Member, bool], None]] = []  # With whether it is still a member.
        self.on_recheck: list[Callable[[], None]] = []  # Any object's status may be out of date.
        # Whether a proxy's config may give way to the one with this hash.
        self.may_replace: Callable[[Member, str], bool] = lambda _member, _hash: True
        self.retired_bytes = 0  # Of the configs of all the tracks that it has dropped.
        self._tracks: set[Track] = set()
        self._want_content = want_content
        self._wanted_content: set[Key] = set()
        self._changes = set(store.objects)
        self._changes_ahead: set[Key] = set()  # Translated, and yet to be built.
        self._published: dict[str, list[list[str]]] = {}
        self._dialects: dict[str, set[Dialect]] = {}
        self._floors: dict[str, Floor] = {}
        self._building = False
        self._rebuild = asyncio.Event()
        self._members_changed = asyncio.Event()
        self.faults.attach(self.builder, self._rebuild.set)
        store.on_object.append(self._object_changed)
        store.on_gaps.append(self._rebuild.set)

    async def run(self) -> None:
        self._rebuild.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(essential("the roster", self.roster.run()), name="roster")
            tasks.create_task(self._build_forever(), name="build")
            tasks.create_task(self._follow_members(), name="convergence")

    def unready(self) -> list[str]:
        """What keeps the view from being whole."""
        if self.store.gaps or self.whole.is_set():
            return sorted(self.store.gaps.values())
        if awaited := sorted(self.builder.awaited):
            return [f"{len(awaited)} Secrets and ConfigMaps are not fetched yet, such as {awaited[0]}"]
        if silent := [name for name in self.roster.fleets if not self.roster.dialects(name)]:
            return [f"no proxy of the fleet {silent[0]} has answered or failed yet"]
        return ["the first translation is not finished"]

    @property
    def caught_up(self) -> bool:
        """Whether the verdicts are about the store as it now stands."""
        busy = self._building or self._rebuild.is_set() or self._changes or self.builder.awaited
        return self.whole.is_set() and not busy

    def is_translated(self, key: Key) -> bool:
        """Whether the object's verdict is about the object as it now stands in the store."""
        current = self.store.objects.get(key)
        if outcomes := self.builder.outcomes(key):
            return all(outcome.resource == current for outcome in outcomes.values())
        return self.caught_up

    def may_write(self) -> bool:
        return (
            self.whole.is_set() and not self.options.shadow and self.is_leader() and self.selection.is_current
        )

    def selection_changed(self) -> None:
        self._rebuild.set()
        self._wake_fleets()

    def leadership_changed(self) -> None:
        self.selection.leadership_changed()
        self._wake_fleets()
        if self.may_write():
            self._recheck()

    def track_of(self, member: Member) -> Track | None:
        builder = self.selection.builder_for(member)
        return builder.tracks.get((member.fleet, member.dialect)) if builder and member.dialect else None

    # What a fleet asks.

    def wanted(self, member: Member) -> Config | None:
        # A sidecar may push without leading, but every replica reaches a Gateway's own fleet.
        if member.fleet != DEFAULT_FLEET and self.may_push() and not self.is_leader():
            return None
        track = self.track_of(member)
        config = track.config if track else None
        return config if config and self.may_replace(member, config.revision.hash) else None

    def recognise(self, member: Member, hash: str) -> Revision | None:
        tracks = [self.track_of(member)]
        if dialect := member.dialect:
            tracks += [each.tracks.get((member.fleet, dialect)) for each in self.selection.builders]
        return next(filter(None, (track.recognise(hash) for track in tracks if track)), None)

    def recent(self, member: Member) -> list[Revision]:
        track = self.track_of(member)
        return track.recent() if track else []

    def may_push(self) -> bool:
        default = self.roster.fleets.get(DEFAULT_FLEET)
        is_ours = self.is_leader() or bool(default and default.is_sidecar)
        return is_ours and not self.options.shadow and self.selection.is_current

    def changed(self, member: Member) -> None:
        self._floors.pop(member.fleet, None)
        self._members_changed.set()
        self.faults.held(member)
        fleet = self.roster.fleets.get(member.fleet)
        for notify in self.on_member:
            notify(member, fleet is not None and fleet.members.get(member.id) is member)

    async def rejected(self, member: Member, config: Config, client: object, error: Exception) -> None:
        await self.faults.rejected(member, config, client, error)

    # What status asks.

    def outcomes(self, key: Key) -> Mapping[Dialect, Outcome]:
        return self.builder.outcomes(key)

    def losses(self, key: Key) -> list[str]:
        return sorted({loss for track in self.builder.tracks.values() for loss in track.claims.losses(key)})

    def fleet_names(self) -> Collection[str]:
        return self.roster.fleets.keys()

    def dialects(self, fleet: str) -> Collection[Dialect]:
        return [track.dialect for track in self.builder.tracks_of(fleet)]

    def members(self, fleet: str) -> Collection[Member]:
        found = self.roster.fleets.get(fleet)
        return found.members.values() if found else ()

    def floor(self, fleet: str) -> Floor:
        if fleet not in self._floors:
            self._floors[fleet] = floor_of(self.members(fleet))
        return self._floors[fleet]

    def addresses(self, fleet: str, *, udp: bool = False) -> list[str]:
        spec = self.roster.specs.get(fleet)
        service = spec.publish_service if spec else None
        if fleet == DEFAULT_FLEET:
            if given := self.options.status_addresses_udp if udp else self.options.status_addresses:
                return list(given)
            service = (udp and self.options.translation.publish_service_udp) or service
        return addresses_of(self.store.objects.get(service)) if service else []

    def is_known_absent(self, key: Key) -> bool:
        namespaces, translation = self.options.watched_namespaces, self.options.translation
        return (
            key not in self.store.objects
            and key.kind not in translation.unwatched_kinds
            and (not namespaces or key.namespace in namespaces)
            and (key.kind != "Gateway" or translation.gateway_to_reconcile in (None, key))
        )

    def held_back(self, key: Key) -> Condition | None:
        return self.selection.held_back(key)

    def _object_changed(self, key: Key) -> None:
        self._changes.add(key)
        self._rebuild.set()

    def _fleets_changed(self) -> None:
        self._floors.clear()
        self._members_changed.set()
        self._rebuild.set()

    async def _build_forever(self) -> NoReturn:
        clock, pace = asyncio.get_running_loop().time, Pace(self.options.min_build_interval)
        while True:
            await self._rebuild.wait()
            # Proxies rest under churn, so most configs would be joined and hashed for no one.
            if (rest := pace.next_push_at - clock()) > 0:
                await asyncio.sleep(rest)
            self._rebuild.clear()
            # With a gap the last whole configs stand, and are still pushed to proxies that lack them.
            if self.store.gaps:
                if self.store.lacks_only_routes and not self.builder.tracks:
                    await self._translate_ahead()
                continue
            started, before = clock(), self._revisions()
            self._building = True
            await self._build()
            self._building = False
            if self._revisions() != before:
                pace.record(started, clock())

    async def _translate_ahead(self) -> None:
        """Routes take the API server longest to list, and the process would be idle meanwhile."""
        self.builder.apply({key: self.store.objects.get(key) for key in sorted(self._changes)})
        self._changes_ahead |= self._changes
        self._changes.clear()
        self.builder.require(self._required_tracks())
        self.roster.want([self.options.translation.default_fleet])
        await exhaust(self.builder.translate_ahead())

    def _required_tracks(self) -> set[TrackId]:
        return {(fleet, each) for fleet, spoken in self._dialects.items() for each in spoken}

    async def _build(self) -> None:
        changes = {key: self.store.objects.get(key) for key in sorted(self._changes | self._changes_ahead)}
        self._changes.clear()
        self._changes_ahead.clear()
        before = self._revisions()
        clock = asyncio.get_running_loop().time
        started = clock()
        self.builder.apply(changes)
        required = self._required_tracks()
        self.builder.require(required)
        await exhaust(self.builder.build())
        retold = await self.selection.follow(self.builder.changed | changes.keys(), required)
        seconds = clock() - started
        self.faults.review(self.builder.changed)
        if self._revisions() != before:
            self._wake_fleets()
        builders = self.selection.builders
        tracks = {track for each in builders for track in each.tracks.values()}
        self.retired_bytes += sum(len(each.config.body) for each in self._tracks - tracks if each.config)
        self._tracks = tracks
        own_fleets = (spec for each in builders for spec in each.own_fleets.values())
        self.roster.want([self.options.translation.default_fleet, *own_fleets])
        if (wanted := set().union(*(each.wanted for each in builders))) != self._wanted_content:
            self._wanted_content = wanted
            self._want_content(wanted)

        changed, self.builder.changed = self.builder.changed, set()
        await exhaust(self.board.review(sorted(changed | retold)))
        metrics.translated(seconds, len(self.board.broken))
        for key in [key for key, resource in changes.items() if resource is None]:
            self.board.forget(key)
            self.faults.forget(key)
        self._follow_addresses()
        # Until a fleet has a track, its objects are judged by what another fleet's proxies can do.
        fleets = [DEFAULT_FLEET, *(spec.name for spec in self.builder.own_fleets.values())]
        is_built = self.builder.complete and self.selection.is_built
        if not self.whole.is_set() and is_built and all(map(self.builder.tracks_of, fleets)):
            self.whole.set()
            self.leadership_changed()

    async def _follow_members(self) -> NoReturn:
        reviewed: dict[str, tuple[Floor, bool]] = {}
        while True:
            await self._members_changed.wait()
            self._members_changed.clear()
            self.board.members_changed()
            dialects = {name: self.roster.dialects(name) for name in self.roster.fleets}
            if dialects != self._dialects:
                self._dialects = dialects
                self._rebuild.set()
            floors = {name: (self.floor(name), bool(self.members(name))) for name in self.roster.fleets}
            if floors != reviewed:
                reviewed = floors
                await exhaust(self.board.review_waiting())

    def _follow_addresses(self) -> None:
        before, self._published = self._published, {
            name: [self.addresses(name), self.addresses(name, udp=True)] for name in self.roster.specs
        }  # fmt: skip
        if self._published != before and self.may_write():
            self._recheck()

    def _revisions(self) -> list[Revision]:
        tracks = (track for each in self.selection.builders for track in each.tracks.values())
        return [track.config.revision for track in tracks if track.config]

    def _recheck(self) -> None:
        for notify in self.on_recheck:
            notify()

    def _wake_fleets(self) -> None:
        for fleet in self.roster.fleets.values():
            fleet.wake()
