"""Between a config that is built and a proxy that gets it: everything that can hold one back is here.

1. The selector says which revision a proxy is to have: the newest, a pinned one, or a rollout's.
2. Each gate may keep that revision's config from the proxy.
3. The replica must be one that pushes: no shadow, and no standby unless it is a sidecar.
"""

from collections.abc import Sequence
from typing import Protocol

from controlplane.building.config import Config, ConfigVersion
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import Member
from controlplane.kube.leadership import Role
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.rejections.tracker import RejectionTracker
from controlplane.release.selector import RevisionSelector


class Gate(Protocol):
    def allows(self, member: Member, config: Config) -> bool:
        """Asked often, so it must be quick. A gate that opens wakes the proxy's fleet."""

    def notices(self) -> list[str]:
        """What it holds back and why, for `fleetgate status`."""


class ReleaseDirector:
    """Answers each proxy's task, and passes on what that task learns."""

    def __init__(
        self,
        selector: RevisionSelector,
        gates: Sequence[Gate],
        role: Role,
        fleets: FleetManager,
        rejections: RejectionTracker,
    ) -> None:
        self.gates = list(gates)
        self._selector = selector
        self._role = role
        self._fleets = fleets
        self._rejections = rejections
        selector.on_change.append(fleets.wake)
        role.on_change.append(fleets.wake)

    def wanted(self, member: Member) -> Config | None:
        # A sidecar may push without leading, but every replica reaches a Gateway's own fleet.
        if member.fleet != DEFAULT_FLEET and self.may_push() and not self._role.is_leader():
            return None
        series = self._selector.series_of(member)
        config = series.config if series else None
        return config if config and all(gate.allows(member, config) for gate in self.gates) else None

    def may_push(self) -> bool:
        role = self._role
        return (role.is_leader() or role.is_sidecar) and role.may_act

    def recognise(self, member: Member, hash: str) -> ConfigVersion | None:
        all_series = [self._selector.series_of(member)]
        if dialect := member.dialect:
            all_series += [each.all_series.get((member.fleet, dialect)) for each in self._selector.builders]
        return next(filter(None, (series.recognise(hash) for series in all_series if series)), None)

    def recent(self, member: Member) -> list[ConfigVersion]:
        series = self._selector.series_of(member)
        return series.recent() if series else []

    def changed(self, member: Member) -> None:
        self._rejections.held(member)
        self._fleets.announce(member)

    async def rejected(self, member: Member, config: Config, client: object, error: Exception) -> None:
        serving = {each.dialect for each in self._fleets.members(member.fleet) if each.reported_hash}
        # Proxies that serve only since something was withheld are no proof that the rest can load it.
        is_empty = not serving or (
            member.dialect not in serving and self._rejections.has_killed(member.fleet)
        )
        await self._rejections.rejected(member, config, client, error, is_fleet_empty=is_empty)

    def retry(self, member: Member) -> None:
        self._rejections.retry(member)
