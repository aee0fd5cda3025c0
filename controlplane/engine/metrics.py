"""What translation costs, also under Kong Ingress Controller's names for the alerts that use them."""

from prometheus_client import Gauge, Histogram

from controlplane.fleet.kic_metrics import PUSHES

TRANSLATION = Histogram(
    "fleetgate_translation_duration_seconds",
    "From taking up a batch of changes to having every config's bytes.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)

_KIC = "ingress_controller_translation"
# A gauge, because a counter's name would get the suffix `_total`, which KIC's lacks.
KIC_COUNT = Gauge(
    f"{_KIC}_count", "Translations, by whether no object was broken. It only rises.", ["success"]
)
KIC_DURATION = Histogram(
    f"{_KIC}_duration_milliseconds",
    "Time that a translation took.",
    ["success"],
    buckets=(1, 10, 100, 1_000, 10_000, 30_000),
)
KIC_BROKEN = Gauge(f"{_KIC}_broken_resource_count", "Objects that are broken, or lack what they refer to.")

for success in ("true", "false"):
    KIC_COUNT.labels(success)


def translated(seconds: float, broken: int, rejected: int) -> None:
    TRANSLATION.observe(seconds)
    success = "false" if broken else "true"
    KIC_COUNT.labels(success).inc()
    KIC_DURATION.labels(success).observe(seconds * 1000)
    KIC_BROKEN.set(broken)
    PUSHES.record_withheld(rejected)
