"""Decides, between translating a change and publishing it, whether it takes too many routes away.

Only the leader decides. A new one first compares the cluster with what the last one served, so a deletion
that nobody saw is held like any other. Until then it neither pushes nor writes.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from weakref import WeakSet

import structlog

from controlplane.building.builder import Builder
from controlplane.building.config import Config
from controlplane.fleet.member import Member
from controlplane.kube.leadership import Role
from controlplane.kube.scope import WatchScope
from controlplane.release.deletions.falls import FEWEST_ROUTES, WINDOW, Announce, Peaks, clock, is_sharp
from controlplane.release.deletions.holdings import Changes, Holdings
from controlplane.release.deletions.kept import KEPT_KINDS, PARENT_KINDS, ROUTE_KINDS, Kept, is_parent
from controlplane.release.deletions.losses import RecentLosses
from controlplane.release.deletions.record import DeletionRecord, Flags, Hold
from controlplane.release.deletions.rescue import Rescue, is_for_other_flags
from controlplane.resources.base import Key

log = structlog.get_logger()

NAMED_OBJECTS = 3


class DeletionGuard:
    def __init__(self, builder: Builder, scope: WatchScope, role: Role, share: float, flags: Flags) -> None:
        self.flags = flags
        self.hold: Hold | None = None
        self.holdings = Holdings(scope.store, builder)
        self.losses = RecentLosses(builder)
        self.peaks = Peaks()
        self.is_in_office = False
        self.is_building = False
        self.standstill = ""  # Why configured proxies are left alone, where no holding of objects will do.
        self.on_news: list[Callable[[bool], None]] = []  # For the record. With whether the hold has changed.
        self.on_recall: list[Callable[[Mapping[str, int]], None]] = []  # With the last leader's routes.
        self.on_hold: list[Announce] = []
        self.on_resume: list[Callable[[], None]] = []  # The build that is beginning lets the routes go.
        self._builder, self._scope, self._role, self._share = builder, scope, role, share
        self._handover: tuple[DeletionRecord, Mapping[Key, Kept]] | None = None
        self._former_flags: Flags | None = None
        self._former_routes: Mapping[str, int] = {}
        self._is_taking_office = self._is_resumed = self._forgives = False
        self._before: dict[Key, Kept] = {}
        self._rescuing: dict[Key, Counter[str]] = {}  # What each lacked, until it is known what came back.
        self._grew_at = -WINDOW
        self._filled = WeakSet[Member]()
        role.on_change.append(self._role_changed)
        role.must_wait.append(lambda: role.is_leader() and not self.is_in_office)

    @property
    def is_settled(self) -> bool:
        """Whether what it knows is fit to be recorded."""
        is_busy = self.is_building or self._rescuing or self._is_resumed or not self.holdings.is_applied
        return self.is_in_office and not (is_busy or self.standstill)

    @property
    def is_briefed(self) -> bool:
        return self.is_in_office or self._is_taking_office

    # What the record says.

    def adopt(self, hold: Hold | None, held: Mapping[Key, Kept]) -> None:
        held = {key: kept for key, kept in held.items() if not is_for_other_flags(kept.resource, self.flags)}
        self.hold = hold if held else None
        if held or self.holdings.held:
            self.holdings.replace(held)

    def update_hold(self, hold: Hold | None) -> None:
        """The same objects are held, but the leader's counts may have changed."""
        if self.hold:
            self.hold = hold

    def may_lack_routes_of(self, record: DeletionRecord) -> bool:
        is_known = self.holdings.is_applied and not self.is_building
        return not is_known or bool(Counter(record.routes) - self.losses.totals)

    def take_office(self, record: DeletionRecord, served: Mapping[Key, Kept] | None) -> None:
        """`served` is what the record's leader served, unless it is known that nothing has gone since."""
        if served is None and self.holdings.is_applied and not self.is_building:
            self.peaks.note(self.losses.totals)
            self._enter_office()
            return
        self._handover, self._is_taking_office = (record, served or {}), True
        self.holdings.ask_for_a_build()

    def resume(self) -> None:
        """Takes effect with the next build."""
        self._is_resumed = True
        self.holdings.ask_for_a_build()

    def stand_still(self, cause: str) -> None:
        if cause != self.standstill:
            self.standstill = cause
            self._filled.clear()
            if cause:
                log.error("Configured proxies are left alone until `fleetgate resume`", cause=cause)
                self._announce(self.notices()[0])
            self._role.note_change()

    # A build calls these in turn.

    def admit(self, changed: Iterable[Key]) -> Changes:
        self.is_building, self._forgives, self._is_resumed = True, self._is_resumed, False
        if self._forgives:
            self._let_everything_go()
        changes = self.holdings.admit(changed, leads=self._role.is_leader(), at_once=self._forgives)
        others = (key for key in changes if key.kind in KEPT_KINDS and key.kind not in ROUTE_KINDS)
        found = map(self.losses.published, others if self.is_briefed else ())
        self._before = {kept.resource.key: kept for kept in found if kept}
        return changes

    def review(self, changes: Changes) -> Iterator[None]:
        """The builder has been given `changes`. What is held in their place is put there too."""
        if not self.is_briefed or (self._handover and not self.holdings.is_applied):
            return
        losses, rescue = self.losses, Rescue(self._builder, self._scope, self.holdings, self.losses, changes)
        handover, self._handover = self._handover, None
        held = self.holdings.held
        touched = held.keys() if handover else held.keys() & changes.keys()
        replaced = sorted(key for key in touched if not self.holdings.stands(key))
        self.holdings.change(dict.fromkeys(replaced))
        losses.forget(replaced)
        losses.expire()
        losers: list[Key] = []
        yield from losses.count(losers)
        losses.note_changed(self._before, lost_routes=bool(losers))
        if self._forgives or handover:
            losses.forget(losses.earlier)
            self.peaks = Peaks()
        if handover:
            yield from self._recall(*handover)
        count = len(self.holdings.held)
        if (losers or handover) and (lost := self._too_many()):
            lost = self._without_bystanders(lost, set(losers))
            self._rescuing |= {key: losses.shortfall(key) for key in lost}
            yield from rescue.bring_back(lost, self._share, self._former_flags)
        elif self.hold and (handover or self._before.keys() & losses.earlier.keys()):
            yield from rescue.keep_needs()
        if replaced:
            self._end_unless_needed(rescue)
        if replaced or len(self.holdings.held) != count:
            self._tell(is_urgent=True)

    def published(self, changed: set[Key], changes: Changes) -> Iterator[None]:
        yield from self.losses.note_published(sorted(changed))
        self.is_building = False
        if not self._rescuing:
            self.losses.forget_the_recovered(changed | changes.keys())
        if not self.is_briefed or self._handover:
            return
        # A route that comes back may have to wait for its Secret.
        if not ((self._rescuing or self._is_taking_office) and self._builder.awaited):
            self._conclude()
        if self._forgives or any(key.kind in KEPT_KINDS for key in (*changed, *changes)):
            self._tell(is_urgent=self._forgives)

    # As a gate.

    def allows(self, member: Member, config: Config) -> bool:
        if self.standstill and member.reported_hash is None:
            self._filled.add(member)  # An empty proxy serves nothing, and any config is better than that.
        return not self.standstill or member in self._filled or member.reported_hash == config.version.hash

    def notices(self) -> list[str]:
        if self.standstill:
            return [
                f"CONFIGURED PROXIES ARE LEFT ALONE, and get no new endpoints: {self.standstill}. "
                "`fleetgate resume` serves the cluster as it is."
            ]
        if not self.hold:
            return []
        fleets = ", ".join(f"{count:,} of fleet {name}" for name, count in sorted(self.hold.routes.items()))
        # The fewer there are of a kind, the likelier it is the cause.
        kinds = Counter(key.kind for key in self.holdings.held)
        keys = sorted(self.holdings.held, key=lambda key: (kinds[key.kind], key))
        more = f" and {len(keys) - NAMED_OBJECTS:,} more" if keys[NAMED_OBJECTS:] else ""
        return [
            f"A deletion has been held since {self.hold.date}. Routes that it keeps: {fleets or 'none'}. "
            f"Held as they were: {', '.join(map(str, keys[:NAMED_OBJECTS]))}{more}. "
            "Restore them, or let them go with `fleetgate resume`."
        ]

    def _let_everything_go(self) -> None:
        self.hold, self._grew_at = None, -WINDOW
        self._rescuing.clear()
        self.holdings.replace({})
        self.stand_still("")
        for notify in self.on_resume:
            notify()

    def _recall(self, record: DeletionRecord, served: Mapping[Key, Kept]) -> Iterator[None]:
        self._former_routes = record.routes if served else {}
        self.peaks.note(self._former_routes)
        self._former_flags = record.flags if served and record.flags != self.flags else None
        self._grew_at = clock() if self.hold and time.time() - self.hold.time < WINDOW else -WINDOW
        for key, kept in served.items():
            is_same = key.kind not in ROUTE_KINDS and self._builder.objects.get(key) == kept.resource
            if not (is_same or is_for_other_flags(kept.resource, self.flags)):
                self.losses.remember(kept)
            yield
        self.losses.forget_the_recovered(served)

    def _falling(self) -> set[str]:
        totals = self.losses.totals
        return {
            name for name, peak in self.peaks.highest().items() if is_sharp(peak, totals[name], self._share)
        }

    def _too_many(self) -> list[Key]:
        """The objects whose routes are to be brought back."""
        losses, fleets = self.losses, self._falling()
        is_going_on = self.hold and clock() - self._grew_at < WINDOW
        if not (fleets or is_going_on):
            return []
        short = {key: losses.shortfall(key) for key in losses.short()}
        namespaces = set()
        if self.hold and is_going_on:
            namespaces = {key.namespace for key in self.holdings.held if key.kind in ROUTE_KINDS}
            lost = sum(short.values(), Counter[str]())
            fleets |= {name for name in self.hold.routes if lost[name] >= FEWEST_ROUTES}
        return [key for key, lacks in short.items() if key.namespace in namespaces or fleets & lacks.keys()]

    def _without_bystanders(self, lost: list[Key], just_now: set[Key]) -> list[Key]:
        """Where one change explains the fall, the few routes that others removed before it stay away."""
        losses, objects, peaks = self.losses, self._builder.objects, self.peaks.highest()
        removed = {key for key in lost if objects.get(key) != losses.earlier[key].resource}
        places = {key.namespace for key in removed & just_now}
        places |= {key.namespace for key in self.holdings.held if key.kind in ROUTE_KINDS}
        places |= {key.namespace for key in losses.earlier if key.kind in PARENT_KINDS and key not in objects}
        others = {key for key in removed if key.namespace not in places}
        theirs = sum(map(losses.shortfall, others), Counter[str]())
        is_explained = any(
            is_sharp(peak, losses.totals[name] + theirs[name], self._share) for name, peak in peaks.items()
        )
        if not is_explained or theirs.total() >= FEWEST_ROUTES:
            return lost
        losses.forget(others)
        return [key for key in lost if key not in others]

    def _conclude(self) -> None:
        rescuing, self._rescuing, losses = self._rescuing, {}, self.losses
        if self._former_flags and self._falling():
            self.stand_still("the flags have changed, and many routes are out of sight or out of reach")
        if rescuing:
            saved = sum((had - losses.shortfall(key) for key, had in rescuing.items()), Counter[str]())
            # What has not come back was revoked, and must not make the next small deletion a large one.
            losses.forget([*rescuing, *self.holdings.held])
            if self._falling():
                self.peaks = Peaks()
            if self.holdings.held and not self.standstill and (saved or not self.hold):
                self._extend(saved)
        self.peaks.note(losses.totals)
        if self._is_taking_office:
            self._enter_office()
            for notify in self.on_recall:
                notify(self._former_routes)

    def _extend(self, saved: Counter[str]) -> None:
        before, self._grew_at = self.hold, clock()
        routes = saved + Counter(before.routes if before else {})
        routes = Counter({name: min(count, self.losses.totals[name]) for name, count in routes.items()})
        self.hold = Hold(time=before.time if before else round(time.time()), routes=dict(routes))
        log.error(
            "Holding a mass deletion until `fleetgate resume`",
            routes=routes.total(),
            objects=len(self.holdings.held),
        )
        if not before:
            self._announce(self.notices()[0])
        self._tell(is_urgent=True)

    def _end_unless_needed(self, rescue: Rescue) -> None:
        held, options = self.holdings.held, self._builder.options
        if not any(key.kind in ROUTE_KINDS or is_parent(it.resource, options) for key, it in held.items()):
            log.info("Nothing is held any more: the cluster has replaced it all")
            self.hold = None
        self.holdings.let_go_soon(rescue.unneeded())

    def _enter_office(self) -> None:
        self.is_in_office, self._is_taking_office, self._former_flags = True, False, None
        self._role.note_change()
        self._tell(is_urgent=False)

    def _role_changed(self) -> None:
        if self.is_briefed and not self._role.is_leader():
            self.is_in_office = self._is_taking_office = False
            self._handover, self.peaks = None, Peaks()

    def _announce(self, message: str) -> None:
        for announce in self.on_hold if self._role.is_leader() else ():
            announce("DeletionHeld", message)

    def _tell(self, *, is_urgent: bool) -> None:
        for notify in self.on_news:
            notify(is_urgent)
