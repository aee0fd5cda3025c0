"""How rejections are traced and kept, and who uses the proxies' room."""

import operator
import weakref
from collections import Counter as Tally
from collections.abc import Generator, Iterator, Mapping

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
    """Gives what was last measured. Of a fleet's dialects, the worst off counts."""

    def __init__(self) -> None:
        self._builder: weakref.ref[Builder] | None = None
        self._known = weakref.WeakKeyDictionary[ConfigSeries, tuple[int, list[_Sample]]]()

    def follow(self, builder: Builder) -> None:
        self._builder = weakref.ref(builder)

    def measure(self) -> Iterator[None]:
        """To be exhausted before a scrape. It reads every object, once for each config, and yields."""
        builder = self._builder and self._builder()
        for series in list(builder.all_series.values()) if builder else ():
            translator = builder and builder.translators.get(series.dialect)
            if (
                translator
                and series.config
                and self._known.get(series, (0, []))[0] != series.config.version.number
            ):
                # What is measured during a build does not stand for any config.
                number = 0 if translator.unpublished.outcomes else series.config.version.number
                self._known[series] = number, (yield from _measure(series, translator))

    def collect(self) -> Iterator[Metric]:
        highest: dict[tuple[str, tuple[str, ...]], float] = {}
        if builder := self._builder and self._builder():
            for series in builder.all_series.values():
                for name, labels, value in self._known.get(series, (0, []))[1]:
                    highest[name, labels] = max(value, highest.get((name, labels), 0))
        families = {
            name: GaugeMetricFamily(f"fleetgate_{name}", text, labels=labels)
            for name, (text, labels) in _FAMILIES.items()
        }
        for (name, labels), value in sorted(highest.items()):
            families[name].add_metric(labels, value)
        yield from families.values()


def _measure(series: ConfigSeries, translator: Translator) -> Generator[None, None, list[_Sample]]:
    usage, fleet, view = Usage(series, translator), series.fleet, translator.view
    yield from usage.measure()
    samples: list[_Sample] = [("config_bytes", (fleet,), usage.size)]
    for name, limit in series.dialect.size_limits._asdict().items():
        samples.append(("config_limit_ratio", (fleet, name), usage.size / limit if limit else 0))
    withheld, asked = Tally[str](), dict[str, Use]()
    for key, outcome in usage.outcomes.items():
        if outcome.use != NO_USE:
            asked[key.namespace] = Use(*map(operator.add, asked.get(key.namespace, NO_USE), outcome.use))
        if outcome.problems:
            facts = view.fact(Withheld, key), view.fact(Withheld, whole_namespace(key.namespace))
            withheld[key.namespace] += any(
                each and each.cause == outcome.problems[0].message for each in facts
            )
        yield
    for namespace in {key.namespace for key in usage.outcomes}:
        samples.append(
            ("namespace_config_bytes", (fleet, namespace), round(usage.by_namespace.get(namespace, 0)))
        )
        samples.append(("namespace_withheld_objects", (fleet, namespace), withheld[namespace]))
        limits: Mapping[str, int] = view.options.limits.for_a_namespace._asdict()
        for name, used in asked.get(namespace, NO_USE)._asdict().items():
            samples.append(("namespace_limit_ratio", (namespace, name), used / max(limits[name], 1)))
    return samples


USE = _Use()
REGISTRY.register(USE)
