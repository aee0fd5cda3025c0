"""What translation costs."""

from prometheus_client import Histogram

TRANSLATION = Histogram(
    "fleetgate_translation_duration_seconds",
    "From taking up a batch of changes to having every config's bytes.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
