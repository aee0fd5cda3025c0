"""The parts of a replica, for the admin API and the webhook to read."""

from dataclasses import dataclass

from controlplane.building.builder import Builder
from controlplane.engine.reconciler import Reconciler
from controlplane.fleet.manager import FleetManager
from controlplane.kube.leadership import Role
from controlplane.kube.scope import WatchScope
from controlplane.kube.store import Store
from controlplane.release.deletions.service import DeletionService
from controlplane.release.director import ReleaseDirector
from controlplane.release.selector import RevisionSelector
from controlplane.release.service import ReleaseService
from controlplane.release.takeover.guard import Takeover
from controlplane.status.sources import StatusSources
from controlplane.status.tracker import StatusTracker


@dataclass(frozen=True)
class Engine:
    store: Store
    scope: WatchScope
    role: Role
    builder: Builder  # Of the newest objects.
    selector: RevisionSelector
    director: ReleaseDirector
    releases: ReleaseService
    fleets: FleetManager
    sources: StatusSources
    status: StatusTracker
    reconciler: Reconciler
    takeover: Takeover | None  # None where a lossy one is allowed.
    deletions: DeletionService

    def notices(self) -> list[str]:
        """What is held back and why, for `fleetgate status`."""
        of_gates = [notice for gate in self.director.gates for notice in gate.notices()]
        return self.releases.notices() + self.deletions.notices() + of_gates
