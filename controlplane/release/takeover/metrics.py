"""What switching from KIC would change."""

import math
from collections import Counter
from typing import get_args

from prometheus_client import Gauge

from controlplane.proxies.comparison import Aspect
from controlplane.release.takeover.verdict import Verdict

LOSSES = Gauge(
    "fleetgate_takeover_lost_objects",
    "Objects that a takeover would stop serving, or serve without a guard or TLS. NaN while that is unknown.",
)
HELD_BACK = Gauge(
    "fleetgate_takeover_held_proxies",
    "Proxies left with KIC's config because of such objects, or because it cannot be read.",
)
DIFFERENCES = Gauge(
    "fleetgate_shadow_differences", "How a shadow's entities differ from what proxies hold.", ["change"]
)
CHANGES = Gauge("fleetgate_shadow_changes", "The changes to answers that a shadow has found.", ["aspect"])


def publish(verdict: Verdict, held_proxies: int, is_shadow: bool) -> None:
    """Zero is the signal to go on, so it is never given for what is not known."""
    nothing = math.nan if verdict.unknown else 0
    LOSSES.set(len(verdict.holding_objects) or verdict.holds or nothing)
    HELD_BACK.set(held_proxies)
    if is_shadow:
        differences = Counter(each.change for each in verdict.differences)
        for change in ("added", "removed", "changed", "split"):
            DIFFERENCES.labels(change).set(differences[change] or nothing)
        changes = Counter(each.change.aspect for each in verdict.findings)
        for aspect in get_args(Aspect):
            CHANGES.labels(aspect).set(changes[aspect] or nothing)
