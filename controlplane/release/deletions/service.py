"""The report and the guard as one part of a replica, and their metrics."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import structlog
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from controlplane.release.deletions.falls import Announce, FallWatch
from controlplane.release.deletions.guard import DeletionGuard
from controlplane.release.deletions.keeper import DeletionKeeper
from controlplane.resources.base import Key

log = structlog.get_logger()


@dataclass(eq=False)
class DeletionService:
    falls: FallWatch
    # Both are None without --hold-deletions.
    guard: DeletionGuard | None = None
    keeper: DeletionKeeper | None = None

    def __post_init__(self) -> None:
        _ROUTES.service = weakref.ref(self)
        if self.guard:
            self.guard.on_resume.append(self.falls.expect)
            self.guard.on_recall.append(self.falls.recall)

    @property
    def is_holding(self) -> bool:
        return bool(self.guard and (self.guard.hold or self.guard.standstill))

    def announce_by(self, announce: Announce) -> None:
        self.falls.on_fall.append(announce)
        if self.guard:
            self.guard.on_hold.append(announce)

    def holds(self, key: Key) -> bool:
        """Whether what is served for it is not what the cluster has."""
        return bool(self.guard and self.guard.holdings.stands_in_for(key))

    def held(self, fleet: str) -> int:
        return self.guard.hold.routes.get(fleet, 0) if self.guard and self.guard.hold else 0

    def notices(self) -> list[str]:
        """The guard's own are among those of the gates."""
        unsaved = self.keeper and self.keeper.unsaved
        return self.falls.notices() + [f"A hold would not survive a restart, since {unsaved}."] * bool(
            unsaved
        )

    async def resume(self, caller: str) -> bool:
        """Let go of what is held, and end the report. Returns whether anything was held."""
        was_held = bool(self.keeper and await self.keeper.resume())
        self.falls.accept()
        if was_held:
            log.warning("A held deletion was let through", caller=caller)
        return was_held


class _Routes(Collector):
    def __init__(self) -> None:
        self.service: weakref.ref[DeletionService] | None = None

    def collect(self) -> Iterator[Metric]:
        if not (service := self.service and self.service()):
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


_ROUTES = _Routes()
REGISTRY.register(_ROUTES)
