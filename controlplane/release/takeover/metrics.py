"""What switching from KIC would change."""

from prometheus_client import Gauge

LOSSES = Gauge(
    "fleetgate_takeover_lost_objects", "Objects that proxies serve for KIC, and that a takeover would stop."
)
HELD_BACK = Gauge(
    "fleetgate_takeover_held_proxies", "Proxies left with KIC's config because of such objects."
)
DIFFERENCES = Gauge(
    "fleetgate_shadow_differences", "How a shadow's config differs from what proxies hold.", ["change"]
)
