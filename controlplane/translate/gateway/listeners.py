"""A Gateway's listeners, its ListenerSets' among them: which are accepted, and on which port of the proxy."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.model.dialect import Listen
from controlplane.resources.base import Key
from controlplane.resources.gateway import GROUP, ClientValidation, Gateway, Listener, ListenerSet
from controlplane.translate.core.reports import Condition, ListenerId
from controlplane.translate.core.view import Index, View
from controlplane.translate.gateway.conditions import refused
from controlplane.translate.gateway.fleets import Home, home_of
from controlplane.translate.gateway.namespaces import admits

ROUTE_KINDS = {
    "HTTP": ("HTTPRoute", "GRPCRoute"),
    "HTTPS": ("HTTPRoute", "GRPCRoute"),
    "TLS": ("TLSRoute",),
    "TCP": ("TCPRoute",),
    "UDP": ("UDPRoute",),
}
WEB = ("HTTP", "HTTPS")
CONFLICTS = ("ProtocolConflict", "HostnameConflict")


@dataclass(frozen=True, slots=True)
class ListenerSlot:
    """A listener and the verdict on it, its certificate aside."""

    id: ListenerId
    listener: Listener
    kinds: tuple[str, ...]
    target: int  # The port that the proxy listens on.
    refusal: Condition | None
    clients: ClientValidation | None


@dataclass(frozen=True, slots=True)
class Layout:
    gateway: Key
    home: Home
    refusal: Condition | None  # Of the Gateway as a whole.
    slots: dict[Key, tuple[ListenerSlot, ...]]  # For the Gateway, and for each ListenerSet that it allows.
    accepted: tuple[ListenerSlot, ...]
    web_ports: frozenset[Listen]  # Where HTTP requests can arrive. Empty where that is not known.


def gateway_of(listener_set: ListenerSet) -> Key | None:
    parent = listener_set.spec.parent_ref
    if (parent.group, parent.kind) != (GROUP, "Gateway"):
        return None
    return Key("Gateway", parent.namespace or listener_set.metadata.namespace, parent.name)


_LISTENER_SETS = Index(ListenerSet, lambda _view, listener_set: (gateway_of(listener_set),))


def layout_of(view: View, key: Key) -> Layout | None:
    """None for a Gateway that is absent or not ours."""
    gateway = view.get(Gateway, key.namespace, key.name)
    home = home_of(view, gateway) if gateway else None
    if gateway is None or home is None:
        return None
    allowed = gateway.spec.allowed_listeners.namespaces
    owners: list[Gateway | ListenerSet] = [gateway]
    owners += (
        each
        for each in view.select(_LISTENER_SETS, key)
        if admits(view, allowed, key.namespace, each.metadata.namespace)
    )
    slots: dict[Key, tuple[ListenerSlot, ...]] = {}
    taken = _Taken()
    for owner in owners:
        slots[owner.key] = tuple(_slots_of(view, gateway, home, owner, taken))
        taken.add(slots[owner.key])
    accepted = tuple(slot for owned in slots.values() for slot in owned if slot.refusal is None)
    refusal = home.refusal or _gateway_refusal(gateway)
    return Layout(key, home, refusal, slots, accepted, _web_ports(view, home, accepted))


def _gateway_refusal(gateway: Gateway) -> Condition | None:
    if reference := gateway.spec.infrastructure.parameters_ref:
        message = f"Fleetgate deploys no proxies, so it cannot apply {reference.kind} {reference.name}"
        return refused("InvalidParameters", message)
    for address in gateway.spec.addresses:
        if address.type not in ("IPAddress", "Hostname"):
            return refused("UnsupportedAddress", f"addresses of type {address.type} are not supported")
    return None


def _socket(listener: Listener) -> tuple[int, bool]:
    return listener.port, listener.protocol == "UDP"


class _Taken:
    """What earlier owners' listeners hold: the Gateway comes first, then its ListenerSets by age."""

    def __init__(self) -> None:
        self._sockets: dict[tuple[int, bool], ListenerSlot] = {}
        self._hosts: dict[tuple[tuple[int, bool], str | None], ListenerSlot] = {}

    def add(self, slots: tuple[ListenerSlot, ...]) -> None:
        for slot in slots:
            if slot.refusal is None:
                self._sockets.setdefault(_socket(slot.listener), slot)
                self._hosts[_socket(slot.listener), slot.listener.hostname] = slot

    def conflict(self, listener: Listener) -> Condition | None:
        holder = self._sockets.get(_socket(listener))
        if holder and holder.listener.protocol != listener.protocol:
            message = f"{holder.id.owner} uses port {listener.port} for {holder.listener.protocol}"
            return refused("ProtocolConflict", message)
        if holder := self._hosts.get((_socket(listener), listener.hostname)):
            message = f"listener {holder.id.name} of {holder.id.owner} has the same port and hostname"
            return refused("HostnameConflict", message)
        return None


def _slots_of(
    view: View, gateway: Gateway, home: Home, owner: Gateway | ListenerSet, taken: _Taken
) -> Iterator[ListenerSlot]:
    # Among one owner's listeners the spec lets none of those in conflict win.
    protocols = defaultdict(set)
    for listener in owner.spec.listeners:
        if listener.protocol in ROUTE_KINDS and not taken.conflict(listener):
            protocols[_socket(listener)].add(listener.protocol)
    hosts = Counter((each.port, each.protocol, each.hostname) for each in owner.spec.listeners)

    for listener in owner.spec.listeners:
        target, refusal = _bind(view, home, listener)
        clients = gateway.spec.tls.frontend.validation_on(listener.port) if terminates_tls(listener) else None
        if listener.protocol not in ROUTE_KINDS:
            refusal = refused("UnsupportedProtocol", f"protocol {listener.protocol} is not supported")
        elif conflict := taken.conflict(listener):
            refusal = conflict
        elif len(mixed := protocols[_socket(listener)]) > 1:
            message = f"port {listener.port} is used for {' and '.join(sorted(mixed))}"
            refusal = refused("ProtocolConflict", message)
        elif hosts[listener.port, listener.protocol, listener.hostname] > 1:
            refusal = refused("HostnameConflict", "another listener has the same port and hostname")
        else:
            refusal = refusal or _tls_refusal(view, home, listener, target, clients)
        kinds = _kinds(view, listener)
        yield ListenerSlot(ListenerId(owner.key, listener.name), listener, kinds, target, refusal, clients)


def _kinds(view: View, listener: Listener) -> tuple[str, ...]:
    if listener.protocol not in view.capabilities.listener_protocols:
        return ()
    asked = [(each.group, each.kind) for each in listener.allowed_routes.kinds]
    return tuple(
        kind for kind in ROUTE_KINDS.get(listener.protocol, ()) if not asked or (GROUP, kind) in asked
    )


def _bind(view: View, home: Home, listener: Listener) -> tuple[int, Condition | None]:
    """Follow a listener's port through the proxy Service to a port that speaks its protocol."""
    port, protocol, can, listens = listener.port, listener.protocol, view.capabilities, view.dialect.listens
    if protocol not in can.listener_protocols:
        served = " and ".join(can.listener_protocols)
        return port, refused("UnsupportedProtocol", f"{can.title} serves {served}, and not {protocol}")
    if home.ports is None:
        return port, None
    published = next((each for each in home.ports if (each.port, each.udp) == _socket(listener)), None)
    if published is None:
        services = " or ".join(map(str, home.proxy_services))
        transport = "UDP" if protocol == "UDP" else "TCP"
        return port, refused("PortUnavailable", f"there is no {transport} port {port} on {services}")
    target = published.target
    if listens is not None and (target, protocol.lower()) not in listens:
        message = f"port {port} leads to {can.title}'s port {target}, which does not listen for {protocol}"
        return target, refused("UnsupportedProtocol", message)
    # One team's Gateway must not change what a shared port speaks.
    if can.opens_ports and not home.own_fleet and published.scheme != protocol.lower():
        message = (
            f"port {port} of the proxy Service is for {published.scheme}, going by its name and appProtocol"
        )
        return target, refused("UnsupportedProtocol", message)
    return target, None


def _tls_refusal(
    view: View, home: Home, listener: Listener, target: int, clients: ClientValidation | None
) -> Condition | None:
    if listener.protocol == "HTTPS" and not terminates_tls(listener):
        return refused("UnsupportedValue", "an HTTPS listener cannot pass TLS through")
    if clients is None:
        return None
    can = view.capabilities
    cause = f"{can.title} cannot validate clients' certificates"
    if listener.protocol != "HTTPS":
        return refused("UnsupportedValue", f"{cause} on a {listener.protocol} listener")
    causes = [] if can.validates_clients else [can.with_remedy(cause)]
    # It holds for a whole port of the proxy, so nothing else may arrive there.
    if not home.own_fleet or sum(each.target == target and not each.udp for each in home.ports or ()) > 1:
        causes.append("validating clients' certificates needs a fleet and a target port of the Gateway's own")
    return refused("UnsupportedValue", ", and ".join(causes)) if causes else None


def demands_clients(slot: ListenerSlot) -> bool:
    return slot.clients is not None and slot.clients.mode != "AllowInsecureFallback"


def terminates_tls(listener: Listener) -> bool:
    return listener.protocol in ("HTTPS", "TLS") and (
        listener.tls is None or listener.tls.mode == "Terminate"
    )


def _web_ports(view: View, home: Home, accepted: tuple[ListenerSlot, ...]) -> frozenset[Listen]:
    if not view.capabilities.opens_ports and home.ports is None:
        return frozenset()
    if home.ports is not None and view.dialect.listens is not None:
        targets = {port.target for port in home.ports if not port.udp}
        return frozenset(each for each in view.dialect.listens if each.port in targets)
    known = {
        slot.target: Listen(slot.target, "https" if slot.listener.protocol == "HTTPS" else "http")
        for slot in accepted
        if slot.listener.protocol in WEB
    }
    if not home.own_fleet:
        known = {
            each.target: Listen(each.target, each.scheme) for each in home.ports or () if not each.udp
        } | known
    return frozenset(known.values())
