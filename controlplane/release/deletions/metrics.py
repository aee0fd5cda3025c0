"""How many routes each fleet serves, has lost, and would have lost."""

import weakref
from collections.abc import Iterator

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from controlplane.release.deletions.service import DeletionService


class _RouteCounts(Collector):
    def __init__(self) -> None:
        self._service: weakref.ref[DeletionService] | None = None

    def follow(self, service: DeletionService) -> None:
        self._service = weakref.ref(service)

    def collect(self) -> Iterator[Metric]:
        if not (service := self._service and self._service()):
            return
        served, lost, held = (
            GaugeMetricFamily(f"fleetgate_{name}", text, labels=["fleet"])
            for name, text in (
                ("routes", "Routes that the fleet serves."),
                ("routes_lost", "Routes that it has lost in a sharp fall, while that is reported."),
                ("routes_held", "Routes that it would have lost but for the deletion that is held."),
            )
        )
        for fleet in service.falls.fleets():
            served.add_metric([fleet], service.falls.routes.get(fleet, 0))
            lost.add_metric([fleet], service.falls.lost(fleet))
            held.add_metric([fleet], service.held(fleet))
        yield from (served, lost, held)
        yield GaugeMetricFamily("fleetgate_deletion_held", "1 while a deletion is held.", service.is_holding)


ROUTE_COUNTS = _RouteCounts()
REGISTRY.register(ROUTE_COUNTS)
