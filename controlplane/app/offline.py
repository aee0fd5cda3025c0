"""Translation with no cluster and no proxy."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from controlplane.building.builder import Builder
from controlplane.building.series import ConfigSeries
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.proxies.drivers import DRIVERS
from controlplane.resources.base import Key, Resource
from controlplane.resources.documents import as_fetched
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Effect, Outcome, Problem


@dataclass(frozen=True)
class Build:
    outcomes: dict[Key, Outcome]  # Their problems include what they lost to other objects.
    all_series: dict[str, ConfigSeries]  # By fleet.

    def body(self, fleet: str = DEFAULT_FLEET) -> bytes:
        config = self.all_series[fleet].config
        assert config is not None
        return config.body


def build(resources: Iterable[Resource], options: Options, dialect: Dialect) -> Build:
    """Translate for the default fleet and for every Gateway's own, all taken to be of `dialect`."""
    builder = Builder(options, DRIVERS)
    builder.apply({resource.key: as_fetched(resource) for resource in resources})
    fleets = {DEFAULT_FLEET}
    while fleets != {fleet for fleet, _ in builder.all_series}:
        builder.require({(fleet, dialect) for fleet in fleets})
        for _ in builder.build():
            pass
        fleets |= {spec.name for spec in builder.own_fleets.values()}

    all_series = {fleet: series for (fleet, _), series in builder.all_series.items()}
    outcomes = {}
    for key, outcome in sorted(builder.translators[dialect].outcomes.items()):
        losses = sorted({loss for series in all_series.values() for loss in series.conflicts.losses(key)})
        warnings = (Problem(Effect.WARNING, loss) for loss in losses)
        outcomes[key] = replace(outcome, problems=(*outcome.problems, *warnings))
    return Build(outcomes, all_series)
