"""How much of a config each namespace and each object accounts for. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping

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
        self.scale = 1.0
        self.by_namespace: Mapping[str, float] = {}
        self._fleet, self._translator = series.fleet, translator

    def measure(self) -> Iterator[None]:
        """Fills in the figures, yielding after each object."""
        estimates = Counter[str]()
        counted = defaultdict[str, set[Hashable]](set)  # What a namespace's objects share counts once.
        for key, outcome in self._translator.outcomes.copy().items():
            if any(each.fleet in (self._fleet, EVERY_FLEET) for each in outcome.placements):
                self.outcomes[key], known = outcome, counted[key.namespace]
                named = {_name_of(part): part for part in self.parts_of(outcome)}
                if new := [part for name, part in named.items() if name not in known]:
                    estimates[key.namespace] += self._estimate(new)
                    known.update(named)
            yield
        self.scale = self.size / max(estimates.total(), 1)
        self.by_namespace = {name: size * self.scale for name, size in estimates.items()}

    def parts_of(self, outcome: Outcome) -> list[Claim]:
        own = (each for each in outcome.placements if each.fleet in (self._fleet, EVERY_FLEET))
        return [part for each in own for part in (*each.entities, *each.upstreams)]

    def of(self, outcome: Outcome | None) -> float:
        """With all that it refers to, though others may need that too."""
        return self._estimate(self.parts_of(outcome)) * self.scale if outcome else 0

    def _estimate(self, parts: list[Claim]) -> int:
        upstreams = (self._translator.upstreams.get(each) for each in parts if isinstance(each, UpstreamRef))
        return size_of(parts).bytes + _TARGET_BYTES * sum(len(each.targets) for each in upstreams if each)


def _name_of(part: Claim) -> Hashable:
    return id(part) if isinstance(part, Route) else (type(part).__name__, part.name)
