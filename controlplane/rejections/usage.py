"""How much of a config each namespace and each object accounts for. No I/O."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from controlplane.building.conflicts import Claim
from controlplane.building.series import ConfigSeries
from controlplane.model.fleets import EVERY_FLEET
from controlplane.model.routes import Route
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.costs.sizes import size_of
from controlplane.translate.translator import Translator

_TARGET_BYTES = 120


class Usage:
    """Estimates, scaled to add up to the config's real size. Cluster-scoped objects count under ""."""

    def __init__(self, series: ConfigSeries, translator: Translator) -> None:
        assert series.config
        self.size = series.config.size
        self.outcomes: dict[Key, Outcome] = {}
        self._fleet, self._upstreams = series.fleet, translator.upstreams
        # What a namespace's objects share counts once.
        distinct = defaultdict[str, dict[Hashable, Claim]](dict)
        for key, outcome in translator.outcomes.items():
            if any(each.fleet in (series.fleet, EVERY_FLEET) for each in outcome.placements):
                self.outcomes[key] = outcome
                for part in self.parts_of(outcome):
                    name = id(part) if isinstance(part, Route) else (type(part).__name__, part.name)
                    distinct[key.namespace][name] = part
        estimates = {namespace: self._estimate(list(parts.values())) for namespace, parts in distinct.items()}
        self.scale = self.size / max(sum(estimates.values()), 1)
        self.by_namespace: Mapping[str, float] = {name: size * self.scale for name, size in estimates.items()}

    def parts_of(self, outcome: Outcome) -> list[Claim]:
        own = (each for each in outcome.placements if each.fleet in (self._fleet, EVERY_FLEET))
        return [part for each in own for part in (*each.entities, *each.upstreams)]

    def of(self, outcome: Outcome | None) -> float:
        """With all that it refers to, though others may need that too."""
        return self._estimate(self.parts_of(outcome)) * self.scale if outcome else 0

    def _estimate(self, parts: list[Claim]) -> int:
        upstreams = (self._upstreams.get(each) for each in parts if isinstance(each, UpstreamRef))
        return size_of(parts).bytes + _TARGET_BYTES * sum(len(each.targets) for each in upstreams if each)
