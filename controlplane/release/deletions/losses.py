"""Counts each object's routes before a build is published, and remembers what those that lost some were."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from controlplane.building.builder import Builder
from controlplane.model.plugins import Plugin
from controlplane.release.deletions.falls import WINDOW, clock
from controlplane.release.deletions.kept import (
    KEPT_KINDS,
    ROUTE_KINDS,
    Kept,
    as_served,
    is_gone,
    is_parent,
    routes_of,
)
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.held import guard_names, guards_of


class RecentLosses:
    def __init__(self, builder: Builder) -> None:
        self.totals = Counter[str]()  # Routes by fleet.
        self.earlier: dict[Key, Kept] = {}  # What has lost routes, gone, or changed as routes were lost.
        self.global_guards: frozenset[str] = frozenset()
        self._builder = builder
        self._routes: dict[Key, Counter[str]] = {}
        self._times: dict[Key, float] = {}  # Oldest first.
        self._globals: dict[Key, set[str]] = {}

    def shortfall(self, key: Key) -> Counter[str]:
        """How many fewer routes it has than it had, by fleet."""
        had = self.earlier[key].routes if key in self.earlier else {}
        return Counter(had) - self._routes.get(key, Counter())

    def short(self) -> list[Key]:
        return [key for key in self.earlier if self.shortfall(key)]

    def pending(self, key: Key) -> list[Outcome]:
        """Its outcomes as they are about to be published."""
        translators = self._builder.translators.values()
        found = (each.unpublished.outcomes.get(key, each.outcomes.get(key)) for each in translators)
        return list(filter(None, found))

    def published(self, key: Key) -> Kept | None:
        """The object as the newest configs have it."""
        outcomes = list(self._builder.outcomes(key).values())
        resource = as_served(outcomes) or self._builder.objects.get(key)
        if resource is None or isinstance(resource, Unreadable):
            return None
        if key.kind not in ROUTE_KINDS:
            return Kept(resource)
        uses = sorted({used for each in outcomes for used in each.uses if used.kind in KEPT_KINDS})
        guards = guards_of(outcomes, self.global_guards)
        return Kept(resource, routes, guards, tuple(uses)) if (routes := routes_of(outcomes)) else None

    def count(self, losers: list[Key] | None = None) -> Iterator[None]:
        """Translate, and publish nothing. With `losers`, the objects that lose routes are remembered."""
        yield from self._builder.translate_ahead()
        translators = self._builder.translators.values()
        for key in sorted({key for each in translators for key in each.unpublished.outcomes}):
            if self._recount(key) and losers is not None and (kept := self.published(key)):
                self.remember(kept)
                losers.append(key)
            yield

    def note_published(self, keys: Iterable[Key]) -> Iterator[None]:
        for key in keys:
            self._recount(key)
            if key.kind == "KongClusterPlugin":
                self._follow_global(key)
            yield

    def forget_the_recovered(self, keys: Iterable[Key]) -> None:
        known = [key for key in keys if key in self.earlier]
        self.forget(key for key in known if key.kind in ROUTE_KINDS and not self.shortfall(key))
        others = [key for key in known if key.kind not in ROUTE_KINDS]
        lacks_routes = bool(others) and any(map(self.shortfall, self.earlier))
        for key in others:
            resource = self.earlier[key].resource
            may_be_cause = lacks_routes and is_parent(resource, self._builder.options)
            if not (may_be_cause or is_gone(resource, self._builder.objects.get(key))):
                self.forget([key])

    def note_changed(self, before: Mapping[Key, Kept], *, lost_routes: bool) -> None:
        """Take in what objects other than routes were before this build."""
        for key, kept in before.items():
            today: Resource | None = self._builder.objects.get(key)
            if is_parent(kept.resource, self._builder.options):
                if today is None or lost_routes:
                    # Of several edits that each lost routes, it is the first that has to be undone.
                    self.remember(self.earlier.get(key, kept))
            elif is_gone(kept.resource, today):
                self.remember(kept)

    def remember(self, kept: Kept) -> None:
        key = kept.resource.key
        self._times.pop(key, None)
        self.earlier[key], self._times[key] = kept._replace(in_place_of=None), clock()

    def forget(self, keys: Iterable[Key]) -> None:
        for key in list(keys):
            self.earlier.pop(key, None)
            self._times.pop(key, None)

    def expire(self) -> None:
        since = clock() - WINDOW
        if self._times and next(iter(self._times.values())) < since:
            self.forget(key for key, time in self._times.items() if time < since)

    def _recount(self, key: Key) -> bool:
        """Returns whether some fleet loses by it."""
        if key.kind not in ROUTE_KINDS:
            return False
        before, after = self._routes.pop(key, Counter()), routes_of(self.pending(key))
        if after:
            self._routes[key] = after
        if before == after:
            return False
        self.totals += after
        self.totals -= before
        return bool(before - after)

    def _follow_global(self, key: Key) -> None:
        entities = (it for each in self.pending(key) for place in each.placements for it in place.entities)
        self._globals[key] = guard_names(each for each in entities if isinstance(each, Plugin))
        if not self._globals[key]:
            del self._globals[key]
        self.global_guards = frozenset().union(*self._globals.values())
