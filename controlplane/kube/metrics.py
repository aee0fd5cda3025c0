"""Metrics of the watches, the Lease and the calls to the API server."""

from collections.abc import Callable, Iterator

from prometheus_client import REGISTRY, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

API_REQUESTS = Counter(
    "fleetgate_apiserver_requests",
    "Calls to the API server; the code is none if no answer came.",
    ["method", "code"],
)
WATCH_LISTS = Counter("fleetgate_watch_lists", "Complete lists of a kind, the first included.", ["kind"])
WATCH_ERRORS = Counter("fleetgate_watch_errors", "Lists, watches and fetches that failed.", ["kind"])
LEADER = Gauge("fleetgate_leader", "1 while this replica holds the Lease.")
LEADER_ACQUISITIONS = Counter("fleetgate_leader_acquisitions", "Times that this replica began to lead.")
LEASE_RENEWAL_FAILURES = Counter(
    "fleetgate_lease_renewal_failures", "Attempts to renew the Lease that failed."
)


class Staleness(Collector):
    """Reports, for each kind, the watch that has been out of touch the longest."""

    def __init__(self) -> None:
        # What tells the seconds since a running watch's last contact, and that watch's kind.
        self.watches: dict[Callable[[], float], str] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        worst: dict[str, float] = {}
        for seconds, kind in list(self.watches.items()):
            worst[kind] = max(worst.get(kind, 0), seconds())
        family = GaugeMetricFamily(
            "fleetgate_watch_staleness_seconds",
            "Time since the API server was last heard from about a kind.",
            labels=["kind"],
        )
        for kind, staleness in worst.items():
            family.add_metric([kind], staleness)
        yield family


STALENESS = Staleness()
REGISTRY.register(STALENESS)
