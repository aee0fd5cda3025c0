"""From a set of objects to a config for each fleet and dialect. No I/O and no clock."""

from collections.abc import Callable, Iterator, Mapping, Set

from controlplane.building.series import ConfigSeries, RenderFailed
from controlplane.model.dialect import Dialect, ProxyKind
from controlplane.model.fleets import FleetSpec
from controlplane.proxies.renderer import Compiler
from controlplane.resources.base import Key, Resource
from controlplane.translate.core.facts import Rejection
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.core.view import View
from controlplane.translate.translator import OutcomeChanges, Translator
from controlplane.util.bugs import describe_bug

SeriesId = tuple[str, Dialect]  # The fleet's name, and the dialect.


class Builder:
    """Call `apply` and `require`, then exhaust `build`. What it shows changes only when a config does."""

    def __init__(
        self,
        options: Options,
        drivers: Mapping[ProxyKind, Compiler],
        prime: Callable[[View], None] = lambda _: None,
    ) -> None:
        """`prime` gives each new dialect's view the facts that are already known."""
        self.options = options
        self.drivers = drivers
        self.objects: dict[Key, Resource] = {}
        self.translators: dict[Dialect, Translator] = {}
        self.all_series: dict[SeriesId, ConfigSeries] = {}
        self.own_fleets: dict[Key, FleetSpec] = {}  # By Gateway.
        # Objects whose outcome, or whose losses to others, changed. For the caller to drain.
        self.changed: set[Key] = set()
        self.rounds = 0  # How often changes have been applied.
        # For each Service, the last version of each series that its targets may have changed in.
        self.retargeted: dict[Key, dict[SeriesId, int]] = {}
        self._prime = prime
        self._required: Set[SeriesId] = frozenset()
        self._whole: set[Dialect] = set()

    def apply(self, changes: Mapping[Key, Resource | None]) -> None:
        self.rounds += 1
        for key, resource in changes.items():
            if resource is None:
                self.objects.pop(key, None)
                self.retargeted.pop(key, None)
            else:
                self.objects[key] = resource
        for translator in self.translators.values():
            translator.apply(changes)

    def require(self, all_series: Set[SeriesId]) -> None:
        self._required = all_series
        for dialect in sorted({dialect for _, dialect in all_series} - self.translators.keys(), key=repr):
            translator = Translator(self.options, self.drivers[dialect.proxy].lowering(dialect))
            self._prime(translator.view)
            translator.apply(self.objects)
            self.translators[dialect] = translator

    def translate_ahead(self) -> Iterator[None]:
        """Do part of the first build's work while objects are still missing. It shows nothing."""
        for translator in list(self.translators.values()):
            yield from translator.view.settle()

    def build(self) -> Iterator[None]:
        """Yields often, so that a caller can share the CPU."""
        for dialect, translator in list(self.translators.items()):
            yield from translator.view.settle()
            # A first config that left out the objects still waiting for a Secret would delete live routes.
            if dialect in self._whole or not translator.view.awaited:
                self._whole.add(dialect)
                try:
                    yield from self._advance(dialect, translator)
                except RenderFailed:
                    yield from self._reject_unrenderable(dialect, translator)
                    yield from translator.view.settle()
                    yield from self._advance(dialect, translator)
        if self.complete:
            self._retire()

    @property
    def complete(self) -> bool:
        """Whether every required series has a config."""
        return bool(self._required) and self._required <= self.all_series.keys()

    @property
    def wanted(self) -> set[Key]:
        """The Secrets and ConfigMaps that something refers to."""
        return set().union(*(each.view.wanted for each in self.translators.values()))

    @property
    def awaited(self) -> set[Key]:
        return set().union(*(each.view.awaited for each in self.translators.values()))

    def outcomes(self, key: Key) -> dict[Dialect, Outcome]:
        found = ((dialect, each.outcomes.get(key)) for dialect, each in self.translators.items())
        return {dialect: outcome for dialect, outcome in found if outcome}

    def keys(self) -> set[Key]:
        """Every object that is ours."""
        return set().union(*(each.outcomes for each in self.translators.values()))

    def series_of(self, fleet: str) -> list[ConfigSeries]:
        found = (self.all_series.get((fleet, dialect)) for dialect in self.translators)
        return sorted(filter(None, found), key=lambda series: series.dialect.name)

    def _advance(self, dialect: Dialect, translator: Translator) -> Iterator[None]:
        delta = translator.unpublished
        for series in [series for series in self.all_series.values() if series.dialect == dialect]:
            before = series.config
            yield from series.advance(delta, translator.upstreams)
            if series.config and series.config is not before:
                self._note_targets(series, series.config.version.number, delta.upstreams)
            self.changed |= series.conflicts.retold
            series.conflicts.retold.clear()
        for series_id in self._required - self.all_series.keys():
            if series_id[1] == dialect:
                series = ConfigSeries(*series_id, self.drivers[dialect.proxy])
                everything = OutcomeChanges({**translator.outcomes, **delta.outcomes}, set())
                yield from series.advance(everything, translator.upstreams)
                self.all_series[series_id] = series
                self.changed |= everything.outcomes.keys()
        # Last, so that a new outcome is never taken as served on the strength of the old one's revision.
        translator.publish()
        self.changed |= delta.outcomes.keys()
        for key, outcome in delta.outcomes.items():
            if outcome and outcome.own_fleet:
                self.own_fleets[key] = outcome.own_fleet
            else:
                self.own_fleets.pop(key, None)

    def _note_targets(self, series: ConfigSeries, number: int, refs: Set[UpstreamRef]) -> None:
        for backend in (backend for ref in refs for backend in ref.backends):
            if (key := Key("Service", backend.namespace, backend.service)) in self.objects:
                self.retargeted.setdefault(key, {})[series.fleet, series.dialect] = number

    def _reject_unrenderable(self, dialect: Dialect, translator: Translator) -> Iterator[None]:
        """Render each object alone. One that fails is treated as if a proxy had refused it."""
        for key, outcome in {**translator.outcomes, **translator.unpublished.outcomes}.items():
            if outcome is None:
                continue
            try:
                for fleet in {placement.fleet for placement in outcome.placements}:
                    yield from ConfigSeries(fleet, dialect, self.drivers[dialect.proxy]).advance(
                        OutcomeChanges({key: outcome}, set()), translator.upstreams
                    )
            except RenderFailed as failure:
                assert isinstance(failure.__cause__, Exception)
                rejection = Rejection(outcome.version, describe_bug(failure.__cause__))
                translator.view.set_fact(Rejection, key, rejection)

    def _retire(self) -> None:
        for series_id in self.all_series.keys() - self._required:
            del self.all_series[series_id]
            for numbers in self.retargeted.values():
                numbers.pop(series_id, None)
            self.changed |= self.translators[series_id[1]].outcomes.keys()
        for dialect in self.translators.keys() - {dialect for _, dialect in self._required}:
            del self.translators[dialect]
            self._whole.discard(dialect)
