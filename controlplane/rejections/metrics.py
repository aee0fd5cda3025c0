"""How rejections are traced and kept."""

from prometheus_client import Counter, Gauge

REJECTIONS = Counter(
    "fleetgate_rejections_total", "Refused configs, by whether an object was found at fault.", ["traced"]
)
UNSAVED = Gauge(
    "fleetgate_broken_objects_unsaved",
    "1 while some of what is known of broken objects cannot be kept in the ConfigMap.",
)
