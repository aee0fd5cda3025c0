"""The parts of a replica, for the admin API and the webhook to read."""

from dataclasses import dataclass

from controlplane.engine.reconciler import Reconciler
from controlplane.kube.scope import WatchScope
from controlplane.kube.store import Store
from controlplane.rollout.director import ReleaseDirector
from controlplane.rollout.holdback import Holdback
from controlplane.rollout.revisions import Revisions
from controlplane.runtime.builder import Builder
from controlplane.runtime.role import Role
from controlplane.runtime.roster import Roster
from controlplane.runtime.sources import StatusSources
from controlplane.status.board import Board


@dataclass(frozen=True)
class Engine:
    store: Store
    scope: WatchScope
    role: Role
    builder: Builder  # Of the newest objects.
    selector: Holdback
    director: ReleaseDirector
    revisions: Revisions
    fleets: Roster
    sources: StatusSources
    status: Board
    reconciler: Reconciler

    def notices(self) -> list[str]:
        """What is held back and why, for `fleetgate status`."""
        return self.revisions.notices() + [
            notice for gate in self.director.gates for notice in gate.notices()
        ]
