"""What the admin API can see of the process that it runs in."""

import os
import socket
from dataclasses import dataclass, field

from grpc import StatusCode

from controlplane.admin.calls import Refusal
from controlplane.engine.engine import Engine
from controlplane.fleet.fleet import Fleet
from controlplane.kube.client import Api
from controlplane.kube.lease import Elector
from controlplane.kube.watches import Watches


@dataclass(frozen=True)
class Replica:
    engine: Engine
    api: Api
    watches: Watches
    elector: Elector | None
    pod_name: str = field(default_factory=lambda: os.environ.get("POD_NAME") or socket.gethostname())

    def unready(self) -> list[str]:
        obstacle = self.elector.obstacle if self.elector else ""
        return [*self.engine.reconciler.unready(), *filter(None, [obstacle])]

    @property
    def identity(self) -> str:
        return self.elector.identity if self.elector else self.pod_name

    @property
    def leader(self) -> str:
        if self.engine.role.is_leader():
            return self.identity
        # The Lease may still name us after our term has run out.
        return self.elector.leader if self.elector and self.elector.leader != self.identity else ""

    def fleets(self, name: str = "") -> list[Fleet]:
        """The fleet of this name, or all of them."""
        fleets = self.engine.fleets.fleets
        if name and name not in fleets:
            self.require_whole_view()
            raise Refusal(
                StatusCode.NOT_FOUND, f"There is no fleet {name!r}, only {', '.join(sorted(fleets))}."
            )
        return [fleets[each] for each in sorted(fleets) if name in ("", each)]

    def require_whole_view(self) -> None:
        """Before then, an empty answer would be a false one."""
        if not self.engine.role.synced.is_set():
            raise Refusal(
                StatusCode.UNAVAILABLE, f"Fleetgate is still starting: {'; '.join(self.unready())}."
            )
