"""Which listeners a route attaches to, and what its status says of each parent.

What a reference reaches is derived once for all routes of a kind and namespace, and holds no certificate. So
a new route costs its own hostnames, and a renewed certificate translates no route.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from controlplane.model.dialect import Listen
from controlplane.resources.base import Key
from controlplane.resources.gateway import GROUP, ListenerSet
from controlplane.resources.routes import AnyRoute, ParentReference
from controlplane.translate.core.reports import Condition, ListenerId, ParentReport
from controlplane.translate.core.view import View
from controlplane.translate.gateway.certificates import listener_tls
from controlplane.translate.gateway.conditions import ACCEPTED, refused, unprogrammed
from controlplane.translate.gateway.hostnames import covers, intersection
from controlplane.translate.gateway.listeners import (
    WEB,
    Layout,
    ListenerSlot,
    demands_clients,
    gateway_of,
    layout_of,
    terminates_tls,
)
from controlplane.translate.gateway.namespaces import admits


class AttachedListener(NamedTuple):
    """A listener, as its routes see it."""

    id: ListenerId
    protocol: str
    hostname: str | None
    port: int
    target: int
    terminates_tls: bool
    narrower: tuple[str, ...]  # Hostnames on the same port that belong to more specific listeners.
    # Whether its routes must see for themselves that clients were validated, as the port is open anyway.
    is_verified: bool
    obstacle: str  # Why it does not serve, if it does not.


@dataclass(frozen=True, slots=True)
class Parent:
    reference: str
    gateway: Key
    fleet: str
    web_ports: frozenset[Listen]
    doors: tuple[AttachedListener, ...]
    refusal: Condition | None


class Attachment(NamedTuple):
    parent: Parent
    # Each with the hostnames that the route has on it.
    doors: list[tuple[AttachedListener, list[str | None]]]
    serving: list[tuple[AttachedListener, list[str | None]]]  # Those of them that have no obstacle.

    def report(self, faults: Iterable[str], resolved: Condition) -> ParentReport:
        """`faults` are those of the route's own text."""
        parent, listeners = self.parent, tuple(door.id for door, _ in self.doors)
        conditions: tuple[Condition, ...] = (ACCEPTED, resolved)
        if not self.doors:
            message = "no listener has a hostname in common with the route"
            conditions = (parent.refusal or refused("NoMatchingListenerHostname", message), resolved)
        elif message := "; ".join(dict.fromkeys(faults)):
            conditions, listeners = (refused("UnsupportedValue", message), resolved), ()
        elif not self.serving:
            conditions += (unprogrammed("Invalid", self.doors[0][0].obstacle),)
        return ParentReport(parent.reference, parent.fleet, conditions, listeners)


def attachments_of(view: View, route: AnyRoute) -> list[Attachment]:
    """One for each of the route's parents that is ours, whether or not it takes the route."""
    kind, namespace, _ = route.key
    attachments = []
    for reference in dict.fromkeys(route.spec.parent_refs):
        if parent := view.derive(_parent_of, reference, kind, namespace):
            doors = [
                (door, hosts)
                for door in parent.doors
                if (hosts := intersection(door.hostname, route.spec.hostnames))
            ]
            serving = [(door, hosts) for door, hosts in doors if not door.obstacle]
            attachments.append(Attachment(parent, doors, serving))
    return attachments


def _parent_of(view: View, reference: ParentReference, kind: str, namespace: str) -> Parent | None:
    owner = Key(reference.kind, reference.namespace or namespace, reference.name)
    gateway = _gateway_behind(view, owner) if reference.group == GROUP else None
    layout = view.derive(layout_of, gateway) if gateway else None
    if gateway is None or layout is None:
        return None
    named = [
        slot
        for slot in layout.slots.get(owner, ())
        if reference.section_name in (None, slot.listener.name)
        and reference.port in (None, slot.listener.port)
    ]
    doors = tuple(
        _door(view, layout, slot)
        for slot in named
        if kind in slot.kinds
        and admits(view, slot.listener.allowed_routes.namespaces, owner.namespace, namespace)
    )
    refusal = None
    if owner not in layout.slots:
        refusal = refused("NoMatchingParent", f"{gateway} does not allow {owner}")
    elif not named:
        refusal = refused("NoMatchingParent", f"{owner} has no listener with that name and port")
    elif not doors:
        message = f"no listener of {owner} allows {kind}s from namespace {namespace}"
        refusal = refused("NotAllowedByListeners", message)
    written = reference.model_dump_json(by_alias=True, exclude_none=True)
    return Parent(written, gateway, layout.home.fleet, layout.web_ports, doors, refusal)


def _gateway_behind(view: View, owner: Key) -> Key | None:
    if owner.kind == "ListenerSet":
        listener_set = view.get(ListenerSet, owner.namespace, owner.name)
        return gateway_of(listener_set) if listener_set else None
    return owner if owner.kind == "Gateway" else None


def _door(view: View, layout: Layout, slot: ListenerSlot) -> AttachedListener:
    listener = slot.listener
    refusal = listener_tls(view, layout, slot).obstacle
    obstacle = (
        f"listener {listener.name} of {slot.id.owner} does not serve: {refusal.message}" if refusal else ""
    )
    narrower: list[str] = []
    is_wide = listener.hostname is None or listener.hostname.startswith("*")
    if is_wide and listener.protocol in WEB:
        neighbours = {
            each.listener.hostname for each in layout.accepted if each.listener.port == listener.port
        }
        narrower = sorted(
            name for name in neighbours - {listener.hostname} if name and covers(listener.hostname, name)
        )
    return AttachedListener(
        slot.id,
        listener.protocol,
        listener.hostname,
        listener.port,
        slot.target,
        terminates_tls(listener),
        tuple(narrower),
        demands_clients(slot) and not view.capabilities.opens_ports,
        obstacle,
    )
