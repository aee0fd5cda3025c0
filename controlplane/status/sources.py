"""What status is computed from: the newest translation, and what each fleet's proxies hold."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from controlplane.building.builder import Builder
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import Member
from controlplane.kube.scope import WatchScope
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.resources.base import Key
from controlplane.status.addresses import addresses_of
from controlplane.status.convergence import Floor, floor_of
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.reports import Condition


@dataclass
class StatusSources:
    builder: Builder
    fleets: FleetManager
    scope: WatchScope
    why_held_back: Callable[[Key], Condition | None]
    udp_addresses: tuple[str, ...] = ()  # Given by flag, in place of a Service's.
    _floors: dict[str, Floor] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.fleets.on_member.append(self._forget_floor)
        self.fleets.on_fleets.append(self._floors.clear)

    def outcomes(self, key: Key) -> Mapping[Dialect, Outcome]:
        return self.builder.outcomes(key)

    def losses(self, key: Key) -> list[str]:
        return sorted(
            {loss for series in self.builder.all_series.values() for loss in series.conflicts.losses(key)}
        )

    def fleet_names(self) -> Collection[str]:
        return self.fleets.fleets.keys()

    def dialects(self, fleet: str) -> Collection[Dialect]:
        return [series.dialect for series in self.builder.series_of(fleet)]

    def members(self, fleet: str) -> Collection[Member]:
        return self.fleets.members(fleet)

    def floor(self, fleet: str) -> Floor:
        # A status can be due in the very turn of the loop in which a new pod is heard of.
        self.fleets.catch_up()
        if fleet not in self._floors:
            self._floors[fleet] = floor_of(self.members(fleet))
        return self._floors[fleet]

    def addresses(self, fleet: str, *, udp: bool = False) -> list[str]:
        spec, options = self.fleets.specs.get(fleet), self.builder.options
        service = spec.publish_service if spec else None
        if fleet == DEFAULT_FLEET:
            if given := self.udp_addresses if udp else options.publish_addresses:
                return list(given)
            service = (udp and options.publish_service_udp) or service
        return addresses_of(self.scope.store.objects.get(service)) if service else []

    def is_known_absent(self, key: Key) -> bool:
        return self.scope.is_known_absent(key)

    def held_back(self, key: Key) -> Condition | None:
        return self.why_held_back(key)

    def _forget_floor(self, member: Member, _is_present: bool) -> None:
        self._floors.pop(member.fleet, None)
