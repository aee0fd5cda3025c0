"""The build loop: a change in the store becomes new configs, woken proxies, and a status to review.

Every replica runs it, so a standby has its configs ready. Changes that arrive during a build earn one more.
"""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from controlplane.building.builder import SeriesId
from controlplane.building.config import ConfigVersion
from controlplane.engine import metrics
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.pacing import Pace
from controlplane.kube.barrier import Barrier
from controlplane.kube.leadership import Role
from controlplane.kube.store import Store
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.rejections.tracker import RejectionTracker
from controlplane.release.deletions.guard import DeletionGuard
from controlplane.release.selector import RevisionSelector
from controlplane.resources.base import Key, Resource
from controlplane.status.tracker import StatusTracker
from controlplane.util.tasks import exhaust


class Reconciler:
    def __init__(
        self,
        store: Store,
        barrier: Barrier,
        selector: RevisionSelector,
        rejections: RejectionTracker,
        fleets: FleetManager,
        status: StatusTracker,
        role: Role,
        guard: DeletionGuard | None = None,
    ) -> None:
        self.on_build: list[Callable[[], None]] = []
        self._store = store
        self._barrier = barrier
        self._selector = selector
        self._builder = selector.newest
        self._rejections = rejections
        self._fleets = fleets
        self._status = status
        self._role = role
        self._guard = guard
        self._changes = set(store.objects)
        self._changes_ahead: set[Key] = set()  # Translated, and yet to be built.
        self._is_building = False
        self._is_due = asyncio.Event()
        store.on_object.append(self._object_changed)
        for listeners in (
            store.on_gaps,
            barrier.on_change,
            selector.on_change,
            rejections.on_news,
            fleets.on_fleets,
            fleets.on_dialects,
            guard.holdings.on_due if guard else [],
        ):
            listeners.append(self._is_due.set)

    async def run(self, min_interval: float) -> NoReturn:
        """Under churn, builds start `min_interval` apart or more. A few in a row go at once.

        A live proxy needs no rest, so where there is one they only leave the rest of us half of the CPU.
        """
        clock, pace = asyncio.get_running_loop().time, Pace(min_interval)
        self._is_due.set()
        while True:
            await self._is_due.wait()
            # Proxies rest under churn, so most configs would be joined and hashed for no one.
            if (rest := pace.next_push_at - clock()) > 0:
                await asyncio.sleep(rest)
            self._is_due.clear()
            # With a gap the last whole configs stand, and are still pushed to proxies that lack them.
            if self.obstacles():
                if self._store.lacks_only_routes and not (
                    self._barrier.obstacles or self._builder.all_series
                ):
                    await self._translate_ahead()
                continue
            started, before = clock(), self._revisions()
            self._is_building = True
            await self._reconcile()
            self._is_building = False
            if self._revisions() != before:
                is_live = any(dialect.is_live for dialect in self._builder.translators)
                pace.min_interval = 0.0 if is_live else min_interval
                pace.record(started, clock())

    def obstacles(self) -> list[str]:
        """Why no config can be built just now."""
        return sorted([*self._store.gaps.values(), *self._barrier.obstacles.values()])

    def unready(self) -> list[str]:
        if (obstacles := self.obstacles()) or self._role.synced.is_set():
            return obstacles
        if awaited := sorted(self._builder.awaited):
            return [f"{len(awaited)} Secrets and ConfigMaps are not fetched yet, such as {awaited[0]}"]
        if silent := [name for name in self._fleets.fleets if not self._fleets.dialects.get(name)]:
            return [f"no proxy of the fleet {silent[0]} has answered or failed yet"]
        return ["the first translation is not finished"]

    def is_translated(self, key: Key) -> bool:
        """Whether the object's verdict is about the object as it now stands in the store."""
        if outcomes := self._builder.outcomes(key):
            return all(outcome.resource == self._store.objects.get(key) for outcome in outcomes.values())
        is_busy = self._is_building or self._is_due.is_set() or self._changes or self._builder.awaited
        return self._role.synced.is_set() and not is_busy

    async def _reconcile(self) -> None:
        changes = self._take(self._changes | self._changes_ahead)
        self._changes_ahead.clear()
        if self._guard:
            changes = self._guard.admit(changes)
        before, clock = self._revisions(), asyncio.get_running_loop().time
        started = clock()
        held_back = await self._build(changes)
        seconds = clock() - started
        self._rejections.review(self._builder.changed, self._selector.serves_earlier_versions)
        if self._revisions() != before:
            self._fleets.wake()
        own_fleets = (spec for each in self._selector.builders for spec in each.own_fleets.values())
        self._fleets.want([self._builder.options.default_fleet, *own_fleets])
        for notify in self.on_build:
            notify()

        changed, self._builder.changed = self._builder.changed, set()
        await exhaust(self._status.review(sorted(changed | held_back)))
        metrics.translated(seconds, self._status.failed_for_kic, self._status.rejected)
        for key in [key for key, resource in changes.items() if resource is None]:
            self._status.forget(key)
            self._rejections.forget(key)
        if not self._role.synced.is_set() and self._has_every_config():
            self._role.note_synced()

    async def _build(self, changes: dict[Key, Resource | None]) -> set[Key]:
        """Returns the objects whose status a pin or a rollout has affected."""
        required = self._required_series()
        self._builder.apply(changes)
        self._builder.require(required)
        if self._guard:
            await exhaust(self._guard.review(changes))
        await exhaust(self._builder.build())
        if self._guard:
            await exhaust(self._guard.published(self._builder.changed, changes))
        return await self._selector.follow(self._builder.changed | changes.keys(), required)

    async def _translate_ahead(self) -> None:
        """Routes take the API server longest to list, and the process would be idle meanwhile."""
        self._changes_ahead |= self._changes
        self._builder.apply(self._take(self._changes))
        self._builder.require(self._required_series())
        self._fleets.want([self._builder.options.default_fleet])
        await exhaust(self._builder.translate_ahead())

    def _take(self, keys: set[Key]) -> dict[Key, Resource | None]:
        changes = {key: self._store.objects.get(key) for key in sorted(keys)}
        self._changes.clear()
        return changes

    def _object_changed(self, key: Key) -> None:
        self._changes.add(key)
        self._is_due.set()

    def _required_series(self) -> set[SeriesId]:
        return {(fleet, each) for fleet, spoken in self._fleets.dialects.items() for each in spoken}

    def _has_every_config(self) -> bool:
        # Until a fleet has a series, its objects are judged by what another fleet's proxies can do.
        builder = self._builder
        fleets = [DEFAULT_FLEET, *(spec.name for spec in builder.own_fleets.values())]
        return builder.complete and self._selector.is_built and all(map(builder.series_of, fleets))

    def _revisions(self) -> list[ConfigVersion]:
        return [series.config.version for series in self._selector.all_series() if series.config]
