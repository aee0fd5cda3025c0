"""Gives each proxy the revision that the record says it should have.

Overlays are found by the id of what they have built. A proxy whose revision none has yet is left alone, so
no order of events can give it another.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from weakref import WeakSet

from controlplane.building.builder import Builder, SeriesId
from controlplane.building.series import ConfigSeries
from controlplane.fleet.member import Member, State
from controlplane.history.versions import Snapshot
from controlplane.rejections.tracker import RejectionTracker
from controlplane.release.current_revision import CurrentRevision
from controlplane.release.former_ports import FormerPorts
from controlplane.release.outages import Stranded, find_stranded
from controlplane.release.overlay import Overlay
from controlplane.release.state import NOTHING, FormerPort, ReleaseState, Undone
from controlplane.resources.base import Key, Resource
from controlplane.status.conditions import PROGRAMMED
from controlplane.status.object_status import ROLLING_OUT, HeldInPart
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import View
from controlplane.util.tasks import exhaust


class RevisionSelector:
    def __init__(self, newest: Builder, rejections: RejectionTracker, *, is_staged: bool) -> None:
        self.newest = newest
        self.rejections = rejections
        self.current_revision = CurrentRevision(newest)
        self.record = NOTHING
        self.snapshots: Mapping[str, Snapshot] = {}
        self.unreadable = ""  # Why the base is, if it is.
        self.former_ports = FormerPorts()
        self.stranded: Stranded = {}  # Routes that are out in the last good revision, and not in the newest.
        self.on_change: list[Callable[[], None]] = []  # Some proxy may be due another config.
        self.on_adopt: list[Callable[[], None]] = []
        self._is_staged = is_staged
        self._overlays: list[Overlay] = []
        self._chosen: Set[str] = frozenset()
        self._undone: dict[Key, Undone] = {}
        self._filled = WeakSet[Member]()
        self._retold: set[Key] = set()
        self._has_begun = False
        self._wanted = frozenset[Key]()
        self._wanted_edits: dict[View, int] = {}
        self._followed_round = 0
        self.current_revision.on_service.append(self._service_changed)

    def adopt(self, record: ReleaseState, snapshots: Mapping[str, Snapshot], unreadable: str = "") -> None:
        # The last good revision of a rollout means nothing once rollouts are turned off.
        if record.base and not (record.pin or self._is_staged):
            record, snapshots, unreadable = NOTHING, {}, ""
        if (record, snapshots.keys(), unreadable) == (self.record, self.snapshots.keys(), self.unreadable):
            return
        self.record, self.snapshots, self.unreadable = record, snapshots, unreadable
        self.stranded = {}
        self.former_ports.learn(record.former_ports)
        if not unreadable:
            self._filled.clear()
        self._chosen = frozenset(record.rollout.proxies if record.rollout else ())
        self._undone = {key: each for each in record.undone for key in each.digests}
        self._retold.update(*(each.held_back | each.held_in_part for each in self._overlays))
        self._changed()
        for notify in self.on_adopt:
            notify()

    def overlay(self, id: str) -> Overlay | None:
        return next((each for each in self._overlays if id and each.revision == id), None)

    @property
    def serving(self) -> Builder:
        """Of what a proxy that joined now would get."""
        base = self.overlay(self.record.base)
        return base.builder if base else self.newest

    @property
    def builders(self) -> Sequence[Builder]:
        return (*(each.builder for each in self._overlays), self.newest)

    def all_series(self) -> list[ConfigSeries]:
        return [series for each in self.builders for series in each.all_series.values()]

    def wanted(self) -> frozenset[Key]:
        """The Secrets and ConfigMaps that any revision in use refers to. One object until they change."""
        edits = {
            each.view: each.view.wanted_edits for it in self.builders for each in it.translators.values()
        }
        if edits != self._wanted_edits:
            self._wanted, self._wanted_edits = frozenset[Key]().union(*(view.wanted for view in edits)), edits
        return self._wanted

    @property
    def serves_earlier_versions(self) -> bool:
        return any(each.overrides for each in self._in_use())

    @property
    def is_built(self) -> bool:
        return not self.record.base or bool(self.unreadable or self.overlay(self.record.base))

    @property
    def is_settled(self) -> bool:
        """Whether every revision is built from the objects that `newest` has, with no build under way."""
        return self._followed_round == self.newest.rounds

    def series_of(self, member: Member) -> ConfigSeries | None:
        """None while the proxy is to be left alone."""
        builder = self._builder_for(member)
        return builder.all_series.get((member.fleet, member.dialect)) if builder and member.dialect else None

    def _builder_for(self, member: Member) -> Builder | None:
        record = self.record
        if self.unreadable:
            # An empty proxy serves nothing, and the newest objects are better than that.
            if member.dialect and member.reported_hash is None and member.state is State.STALE:
                self._filled.add(member)
            return self.newest if member in self._filled else None
        if not record.base:
            return self.newest
        overlay = self.overlay(
            record.rollout.revision if record.rollout and member.id in self._chosen else record.base
        )
        return overlay.builder if overlay else None

    def held_back(self, key: Key) -> Condition | None:
        if not (base := self.overlay(self.record.base)):
            return None
        if key in base.held_in_part:
            return HeldInPart(*self._why_held(key, base))
        return self._why_held(key, base) if key in base.held_back else None

    def stays_undone(self, key: Key) -> bool:
        """Unlike `held_back`, this is false from the moment of an edit that earns a new rollout."""
        base = self.overlay(self.record.base)
        undone = self._undoing_of(key, base) if base and self.held_back(key) and not self.record.pin else None
        return undone is not None and undone.stands(self.current_revision.snapshot)

    def _why_held(self, key: Key, base: Overlay) -> Condition:
        record = self.record
        if pin := record.pin:
            why = f"{pin.by} rolled back to revision {record.base} at {pin.date}"
            return Condition(PROGRAMMED, False, "Pinned", f"It is held back until `fleetgate resume`: {why}.")
        if undone := self._undoing_of(key, base):
            message = f"Its rollout, as revision {undone.revision}, was undone: {undone.cause}."
            return Condition(PROGRAMMED, False, "RolloutUndone", message)
        return Condition(
            PROGRAMMED, False, ROLLING_OUT, "It goes out in steps, which `fleetgate status` shows."
        )

    def prime(self, view: View) -> None:
        """For a view of an earlier revision."""
        self.rejections.prime(view)
        self.former_ports.prime(view)

    def review_former_ports(self) -> tuple[FormerPort, ...]:
        """Forget those that have had their time, and return those that the record should have."""
        record, ports = self.record, self.former_ports
        if not ports.lost_at or not all(map(self.overlay, record.revisions)):
            return record.former_ports
        needed = ports.needed(self._in_use(), self.newest.objects, is_pinned=bool(record.pin))
        if ports.expire({*needed, *record.former_ports}):
            self._changed()
        return needed

    def _service_changed(self, before: Resource | None, after: Resource | None) -> None:
        if self.record.base:
            self.former_ports.note(before, after)

    def _changed(self) -> None:
        for notify in self.on_change:
            notify()

    async def follow(self, changed: Set[Key], required: Set[SeriesId]) -> set[Key]:
        """Called after each build of the newest objects. Returns those whose status it has affected."""
        retold = await self._follow(changed, required)
        self._followed_round = self.newest.rounds
        return retold

    async def _follow(self, changed: Set[Key], required: Set[SeriesId]) -> set[Key]:
        self.current_revision.note(changed)
        self._has_begun |= self.newest.complete
        if not self._has_begun or not (self._overlays or self.record.base):
            return set()
        await exhaust(self.current_revision.refresh())
        self.former_ports.update(self._overlays)
        self._assign()
        retold, self._retold = self._retold, set()
        for overlay in self._overlays:
            was_built = overlay.revision
            overlay.stale |= changed
            await exhaust(overlay.build(required))
            retold |= overlay.builder.changed
            if not was_built:
                retold |= overlay.held_back | overlay.held_in_part
            overlay.builder.changed.clear()
            if overlay.revision != was_built:
                self._changed()
        await self._find_stranded()
        return retold

    async def _find_stranded(self) -> None:
        """Only between builds are the two translations of the same Services and endpoints."""
        record, found = self.record, Stranded()
        if not record.pin and (base := self.overlay(record.base)) and base.overrides:
            keys = base.overrides | base.held_back | base.held_in_part
            await exhaust(find_stranded(base.builder, self.newest, keys, found))
        self.stranded = found if record is self.record else {}

    def _assign(self) -> None:
        """Aim an overlay at each revision in use. With rollouts one stays spare, to save a build."""
        spare = [each for each in self._overlays if each not in self._in_use()]
        aimed_at = {each.target.id for each in self._in_use()}
        for id in self.record.revisions:
            if id in self.snapshots and id not in aimed_at:
                (spare.pop() if spare else self._add()).aim(self.snapshots[id])
        for overlay in spare[1:] if self._is_staged and self.record.base else spare:
            self._overlays.remove(overlay)
            self.current_revision.followers[:] = [
                each for each in self.current_revision.followers if each is not overlay.stale
            ]
            self.rejections.detach(overlay.builder)

    def _add(self) -> Overlay:
        overlay = Overlay(self.newest, self.current_revision.snapshot, self.prime)
        self._overlays.append(overlay)
        self.current_revision.followers.append(overlay.stale)
        self.rejections.attach(overlay.builder)
        return overlay

    def _in_use(self) -> list[Overlay]:
        return [each for each in self._overlays if each.target.id in self.record.revisions]

    def _undoing_of(self, key: Key, base: Overlay) -> Undone | None:
        if not self.record.undone:
            return None
        used = (each for outcome in self.newest.outcomes(key).values() for each in sorted(outcome.uses))
        if undone := next(filter(None, map(self._undone.get, (key, *used))), None):
            return undone
        # Nothing else is on its way, so it depends on something that was undone.
        last = self.record.undone[-1]
        is_alone = not last.objects or len(base.overrides) <= len(self._undone)
        return last if is_alone and not self.record.rollout else None
