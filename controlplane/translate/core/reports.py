"""What translation has to say in an object's status. Programmed, addresses and counts are added later."""

from dataclasses import dataclass
from typing import NamedTuple

from controlplane.resources.base import Key


class Condition(NamedTuple):
    type: str
    status: bool
    reason: str
    message: str = ""


@dataclass(frozen=True, slots=True)
class AddressReport:
    """An Ingress, TCPIngress or UDPIngress, which has addresses and no conditions."""

    udp: bool = False


@dataclass(frozen=True, slots=True)
class ProgrammedReport:
    """One of Kong's kinds, whose only condition is Programmed."""


class ListenerId(NamedTuple):
    owner: Key  # A Gateway or ListenerSet.
    name: str


@dataclass(frozen=True, slots=True)
class ParentReport:
    """An entry of a route's `status.parents`, or of a policy's `status.ancestors`."""

    reference: str  # As JSON, exactly as it is to be written.
    fleet: str
    conditions: tuple[Condition, ...]
    listeners: tuple[ListenerId, ...] = ()  # Those whose `attachedRoutes` count this route.


@dataclass(frozen=True, slots=True)
class RouteReport:
    parents: tuple[ParentReport, ...]


@dataclass(frozen=True, slots=True)
class PolicyReport:
    ancestors: tuple[ParentReport, ...]
    programmed: bool = False  # Whether its kind has that condition.


@dataclass(frozen=True, slots=True)
class ListenerReport:
    name: str
    supported_kinds: tuple[str, ...]
    conditions: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class GatewayReport:
    """A Gateway or ListenerSet. A Programmed condition given here, or on a listener, is written as it is."""

    fleet: str
    conditions: tuple[Condition, ...]
    listeners: tuple[ListenerReport, ...]
    attached_listener_sets: int | None = None


@dataclass(frozen=True, slots=True)
class ClassReport:
    conditions: tuple[Condition, ...]
    supported_features: tuple[str, ...]


Report = AddressReport | ProgrammedReport | RouteReport | PolicyReport | GatewayReport | ClassReport
