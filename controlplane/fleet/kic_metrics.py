"""Kong Ingress Controller's push metrics, for the alerts that use them.

They have series for each proxy. As the library's own objects those take 4 KiB, so they are made when scraped.
"""

import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from dataplane_client.errors import ConfigRejected, ProxyError, ProxyUnreachable

PREFIX = "ingress_controller_configuration_push"
LABELS = ("dataplane", "protocol", "success")
MILLISECONDS = (100, 300, 1_000, 3_000, 10_000, 30_000, float("inf"))


@dataclass(slots=True)
class _Pushes:
    """The successes of one proxy, or its failures."""

    by_reason: dict[str, int] = field(default_factory=dict)
    by_duration: list[int] = field(default_factory=lambda: [0] * len(MILLISECONDS))
    milliseconds: float = 0.0
    last_size: int = 0


class PushMetrics(Collector):
    def __init__(self) -> None:
        self._pushes: dict[tuple[str, str, str], _Pushes] = {}  # By LABELS.
        self._blamed: dict[str, int] = {}
        self._last_success: dict[str, float] = {}
        self._withheld = 0

    def record_withheld(self, objects: int) -> None:
        """After a rejection. KIC would send them, and be refused, in every push."""
        self._withheld = objects

    def record(self, url: str, size: int, seconds: float, error: ProxyError | None) -> None:
        pushes = self._pushes.setdefault((url, "db-less", "false" if error else "true"), _Pushes())
        reason = "network" if isinstance(error, ProxyUnreachable) else "other" if error else ""
        pushes.by_reason[reason] = pushes.by_reason.get(reason, 0) + 1
        pushes.by_duration[bisect_left(MILLISECONDS, seconds * 1000)] += 1
        pushes.milliseconds += seconds * 1000
        pushes.last_size = size
        self._blamed[url] = len(error.entities) if isinstance(error, ConfigRejected) else 0
        if not error:
            self._last_success[url] = time.time()

    def forget(self, url: str) -> None:
        for success in ("true", "false"):
            self._pushes.pop((url, "db-less", success), None)
        self._blamed.pop(url, None)
        self._last_success.pop(url, None)

    def collect(self) -> Iterator[Metric]:
        # A gauge, because a counter's name would get the suffix `_total`, which KIC's lacks.
        count = GaugeMetricFamily(
            f"{PREFIX}_count", "Pushes. It only rises.", labels=[*LABELS, "failure_reason"]
        )
        duration = HistogramMetricFamily(
            f"{PREFIX}_duration_milliseconds", "Time until a push was answered.", labels=LABELS
        )
        size = GaugeMetricFamily(f"{PREFIX}_size", "Bytes in the last push.", labels=LABELS)
        bounds = [floatToGoString(bound) for bound in MILLISECONDS]  # type: ignore[no-untyped-call]
        for labels, pushes in self._pushes.items():
            for reason, number in pushes.by_reason.items():
                count.add_metric([*labels, reason], number)
            buckets = list(zip(bounds, accumulate(pushes.by_duration), strict=True))
            duration.add_metric(labels, buckets, pushes.milliseconds)
            size.add_metric(labels, pushes.last_size)
        yield from (count, duration, size)
        rejected = {url: max(blamed, self._withheld) for url, blamed in self._blamed.items()}
        for name, meaning, values in (
            ("broken_resource_count", "Objects that a proxy has rejected, until they are mended.", rejected),
            ("last_successful", "Unix time of the last accepted push.", self._last_success),
        ):
            gauge = GaugeMetricFamily(f"{PREFIX}_{name}", meaning, labels=["dataplane"])
            for url, value in values.items():
                gauge.add_metric([url], value)
            yield gauge


PUSHES = PushMetrics()
REGISTRY.register(PUSHES)
