"""How rejections are traced and kept, and who uses the proxies' room."""

import operator
import weakref
from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import REGISTRY, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from controlplane.building.builder import Builder
from controlplane.building.series import ConfigSeries
from controlplane.rejections.usage import Usage
from controlplane.translate.core.facts import Withheld
from controlplane.translate.costs.limits import NO_USE, Use
from controlplane.translate.costs.withholding import whole_namespace
from controlplane.translate.translator import Translator

REJECTIONS = Counter(
    "fleetgate_rejections_total", "Refused configs, by whether an object was found at fault.", ["traced"]
)
UNSAVED = Gauge(
    "fleetgate_broken_objects_unsaved",
    "1 while some of what is known of broken objects cannot be kept in the ConfigMap.",
)

# Prometheus sets `namespace` to that of the scraped pod.
_OWNER = "object_namespace"
_FAMILIES = {
    "config_bytes": ("Size of the newest config.", ["fleet"]),
    "config_limit_ratio": ("That size, over a limit that the proxies state.", ["fleet", "limit"]),
    "namespace_config_bytes": ("A namespace's estimated part of that size.", ["fleet", _OWNER]),
    "namespace_withheld_objects": ("Objects that a proxy has no room for, or dies on.", ["fleet", _OWNER]),
    "namespace_limit_ratio": ("A namespace's use, over a limit for namespaces.", [_OWNER, "limit"]),
}
_Sample = tuple[str, tuple[str, ...], float]


class _Use(Collector):
    """Measured when scraped, once for each config. Of a fleet's dialects, the worst off counts."""

    def __init__(self) -> None:
        self._builder: weakref.ref[Builder] | None = None
        self._known = weakref.WeakKeyDictionary[ConfigSeries, tuple[int, list[_Sample]]]()

    def follow(self, builder: Builder) -> None:
        self._builder = weakref.ref(builder)

    def collect(self) -> Iterator[Metric]:
        highest: dict[tuple[str, tuple[str, ...]], float] = {}
        if builder := self._builder and self._builder():
            for series in builder.all_series.values():
                for name, labels, value in self._samples(series, builder.translators[series.dialect]):
                    highest[name, labels] = max(value, highest.get((name, labels), 0))
        families = {
            name: GaugeMetricFamily(f"fleetgate_{name}", text, labels=labels)
            for name, (text, labels) in _FAMILIES.items()
        }
        for (name, labels), value in sorted(highest.items()):
            families[name].add_metric(labels, value)
        yield from families.values()

    def _samples(self, series: ConfigSeries, translator: Translator) -> list[_Sample]:
        if series.config is None:
            return []
        number, samples = self._known.get(series, (0, []))
        if number != series.config.version.number:
            samples = list(_measure(series, translator))
            if not translator.unpublished.outcomes:  # Else a build is under way.
                self._known[series] = series.config.version.number, samples
        return samples


def _measure(series: ConfigSeries, translator: Translator) -> Iterator[_Sample]:
    usage, fleet, view = Usage(series, translator), series.fleet, translator.view
    yield "config_bytes", (fleet,), usage.size
    for name, limit in series.dialect.size_limits._asdict().items():
        yield "config_limit_ratio", (fleet, name), usage.size / limit if limit else 0
    withheld, asked = Tally[str](), dict[str, Use]()
    for key, outcome in usage.outcomes.items():
        if outcome.use != NO_USE:
            asked[key.namespace] = Use(*map(operator.add, asked.get(key.namespace, NO_USE), outcome.use))
        if outcome.problems:
            facts = view.fact(Withheld, key), view.fact(Withheld, whole_namespace(key.namespace))
            withheld[key.namespace] += any(
                each and each.cause == outcome.problems[0].message for each in facts
            )
    for namespace in {key.namespace for key in usage.outcomes}:
        yield "namespace_config_bytes", (fleet, namespace), round(usage.by_namespace.get(namespace, 0))
        yield "namespace_withheld_objects", (fleet, namespace), withheld[namespace]
        limits: Mapping[str, int] = view.options.limits.for_a_namespace._asdict()
        for name, used in asked.get(namespace, NO_USE)._asdict().items():
            yield "namespace_limit_ratio", (namespace, name), used / max(limits[name], 1)


USE = _Use()
REGISTRY.register(USE)
