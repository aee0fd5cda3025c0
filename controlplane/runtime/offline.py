"""Translation with no cluster and no proxy."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.resources.base import Key, OnDemand, Resource
from controlplane.runtime.builder import Builder
from controlplane.runtime.track import Track
from controlplane.translate.options import Options
from controlplane.translate.outcome import Effect, Outcome, Problem


@dataclass(frozen=True)
class Build:
    outcomes: dict[Key, Outcome]  # Their problems include what they lost to other objects.
    tracks: dict[str, Track]  # By fleet.

    def body(self, fleet: str = DEFAULT_FLEET) -> bytes:
        config = self.tracks[fleet].config
        assert config is not None
        return config.body


def build(resources: Iterable[Resource], options: Options, dialect: Dialect) -> Build:
    """Translate for the default fleet and for every Gateway's own, all taken to be of `dialect`."""
    builder = Builder(options)
    builder.apply({resource.key: as_fetched(resource) for resource in resources})
    fleets = {DEFAULT_FLEET}
    while fleets != {fleet for fleet, _ in builder.tracks}:
        builder.require({(fleet, dialect) for fleet in fleets})
        for _ in builder.build():
            pass
        fleets |= {spec.name for spec in builder.own_fleets.values()}

    tracks = {fleet: track for (fleet, _), track in builder.tracks.items()}
    outcomes = {}
    for key, outcome in sorted(builder.translators[dialect].outcomes.items()):
        losses = sorted({loss for track in tracks.values() for loss in track.claims.losses(key)})
        warnings = (Problem(Effect.WARNING, loss) for loss in losses)
        outcomes[key] = replace(outcome, problems=(*outcome.problems, *warnings))
    return Build(outcomes, tracks)


def as_fetched(resource: Resource) -> Resource:
    """A Secret or ConfigMap read from a manifest has its content with it."""
    if isinstance(resource, OnDemand) and not resource.loaded_version:
        return resource.model_copy(update={"loaded_version": "manifest"})
    return resource
