"""Configs for a revision's routing objects, with everything else as the cluster has it today."""

from collections.abc import Callable, Iterator, Set

from controlplane.building.builder import Builder, SeriesId
from controlplane.building.series import ConfigSeries
from controlplane.history.versions import ROUTING_KINDS, SERVED_KINDS, Snapshot, changes_between
from controlplane.resources.base import Key, Resource
from controlplane.translate.core.view import View


def as_judged(newest: Builder, key: Key, target: Snapshot, cluster: Snapshot) -> Resource | None:
    """Today's object as the ledger knows it, which is without an edit that still waits for a Secret."""
    if key.kind not in SERVED_KINDS or not (outcomes := list(newest.outcomes(key).values())):
        return newest.objects.get(key)
    outcome = next((each for each in outcomes if not each.fallback), outcomes[0])
    # A broken edit that names a plugin or Gateway which the target lacks would not fall back there.
    if outcome.fallback and target.id != cluster.id:
        return outcome.fallback
    return outcome.resource


def overlaid(key: Key, today: Resource | None, target: Snapshot, cluster: Snapshot) -> Resource | None:
    """The object as it is to be translated."""
    if key.kind not in ROUTING_KINDS:
        return today
    version = target.objects.get(key)
    if version is None:
        # A Service that has appeared since comes with its annotations, which may name its guards.
        return today if key.kind == "Service" else None
    if version == cluster.objects.get(key):
        return today  # If it is broken, it falls back on this very version, and status is about it.
    if key.kind != "Service":
        return version.resource()
    if today is None:
        return None
    return today.with_metadata(annotations=version.resource().metadata.annotations)


class Overlay:
    def __init__(self, newest: Builder, cluster: Snapshot, prime: Callable[[View], None]) -> None:
        self.builder = Builder(newest.options, newest.drivers, prime)
        self.target = Snapshot()
        self.revision = ""  # The target's id, once every config has it.
        self.stale = set(newest.objects)  # For whoever hears of changes to add to.
        self.overrides: set[Key] = set()  # Where the target is not what the cluster has.
        self.held_back: set[Key] = set()  # Whose newest version it lacks, be it through a plugin.
        # Whose version it has, but serves otherwise, as through an earlier Service or listener.
        self.held_in_part: set[Key] = set()
        self._newest, self._cluster = newest, cluster
        self._first_numbers: dict[ConfigSeries, int] = {}

    def aim(self, target: Snapshot) -> None:
        self.stale |= changes_between(self.target.objects, target.objects).keys()
        # Whether these are given their broken edit depends on the target.
        for translator in self._newest.translators.values():
            self.stale.update(key for key, outcome in translator.outcomes.items() if outcome.fallback)
        self.target, self.revision = target, ""

    def has_target_from(self, series: ConfigSeries) -> int:
        """The number of the series's first revision that has the target."""
        return self._first_numbers.get(series, 0)

    def build(self, required: Set[SeriesId]) -> Iterator[None]:
        """Leaves in `builder.changed` the objects for which what is held back has changed."""
        builder, stale, changes = self.builder, sorted(self.stale), {}
        self.stale.clear()
        for key in stale:
            today = as_judged(self._newest, key, self.target, self._cluster)
            resource = overlaid(key, today, self.target, self._cluster)
            if resource != builder.objects.get(key):
                changes[key] = resource
            _set(self.overrides, key, self.target.objects.get(key) != self._cluster.objects.get(key))
            yield
        builder.apply(changes)
        builder.require(required)
        yield from builder.build()
        candidates, builder.changed = builder.changed.union(stale), set()
        for key in sorted(candidates):
            lacks = self._lacks(key)
            differs = not lacks and self._differs(key)
            if (lacks, differs) != (key in self.held_back, key in self.held_in_part):
                _set(self.held_back, key, lacks)
                _set(self.held_in_part, key, differs)
                builder.changed.add(key)
            yield
        if not self.revision and builder.complete and not builder.awaited:
            all_series = builder.all_series.values()
            self._first_numbers = {each: each.config.version.number for each in all_series if each.config}
            self.revision = self.target.id

    def _lacks(self, key: Key) -> bool:
        ours = self.builder.outcomes(key)
        for dialect, newest in self._newest.outcomes(key).items():
            if not any(series.dialect == dialect for series in self.builder.all_series.values()):
                continue
            own = ours.get(dialect)
            if own is None or own.version != newest.version:
                return True
            if {each.fleet for each in newest.placements} - {each.fleet for each in own.placements}:
                return True
        return False

    def _differs(self, key: Key) -> bool:
        ours = self.builder.outcomes(key)
        return any(
            placement not in ours[dialect].placements
            for dialect, newest in self._newest.outcomes(key).items()
            if dialect in ours
            for placement in newest.placements
        )


def _set(keys: set[Key], key: Key, present: bool) -> None:
    if present:
        keys.add(key)
    else:
        keys.discard(key)
