"""Gateways and ListenerSets: their status, and the ports and certificates that they give a fleet."""

from dataclasses import replace
from typing import NamedTuple

from controlplane.model import tls
from controlplane.model.lowering import MISDIRECTION
from controlplane.resources.base import Key
from controlplane.resources.core import Service
from controlplane.resources.gateway import GROUP, Gateway, ListenerSet
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import origin_of
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.reports import Condition, GatewayReport, ListenerReport
from controlplane.translate.core.view import View
from controlplane.translate.gateway.certificates import (
    ListenerTls,
    client_certificate,
    listener_tls,
    note_rotations,
)
from controlplane.translate.gateway.conditions import (
    ACCEPTED,
    RESOLVED,
    Unresolved,
    refused,
    resolved_refs,
    unprogrammed,
    unresolved,
)
from controlplane.translate.gateway.fleets import Home
from controlplane.translate.gateway.listeners import (
    CONFLICTS,
    Layout,
    ListenerSlot,
    demands_clients,
    gateway_of,
    layout_of,
)
from controlplane.translate.kic.forms import follows_kic


class _Verdict(NamedTuple):
    slot: ListenerSlot
    tls: ListenerTls
    report: ListenerReport


def translate_gateway(view: View, gateway: Gateway) -> Outcome | None:
    layout = view.derive(layout_of, gateway.key)
    if layout is None:
        return None
    verdicts = _verdicts(view, layout, gateway.key)
    serving_sets = sum(
        any(not each.tls.obstacle for each in _verdicts(view, layout, owner))
        for owner in layout.slots
        if owner != gateway.key
    )
    invalid = [each.slot.id.name for each in verdicts if each.tls.refusal]
    accepted = layout.refusal or _acceptance(invalid, len(invalid) < len(verdicts) or serving_sets > 0)
    conditions = [accepted, _client_certificate_condition(view, gateway)]
    if not accepted.status:
        conditions.append(unprogrammed("Invalid", accepted.message))
    elif not serving_sets and all(each.tls.obstacle for each in verdicts):
        conditions.append(unprogrammed("Invalid", "no listener can serve"))
    elif unusable := _unusable_address(view, gateway, layout.home):
        conditions.append(unusable)
    if any(map(_lets_anyone_in, layout.accepted)):
        message = "clients with no valid certificate are let in"
        conditions.append(Condition("InsecureFrontendValidationMode", True, "ConfigurationChanged", message))

    draft = OutcomeDraft()
    infrastructure = gateway.spec.infrastructure
    if infrastructure.labels or infrastructure.annotations:
        draft.warn("labels and annotations under infrastructure have no effect: Fleetgate deploys no proxies")
    report = GatewayReport(layout.home.fleet, tuple(conditions), _reports(verdicts), serving_sets)
    return replace(_outcome(view, draft, gateway, layout, verdicts, report), own_fleet=layout.home.own_fleet)


def translate_listener_set(view: View, listener_set: ListenerSet) -> Outcome | None:
    parent = gateway_of(listener_set)
    layout = view.derive(layout_of, parent) if parent else None
    if layout is None:
        return None
    verdicts = _verdicts(view, layout, listener_set.key)
    if listener_set.key not in layout.slots:
        accepted = refused("NotAllowed", f"{parent} does not allow ListenerSets from this namespace")
    elif layout.refusal:
        accepted = refused("ParentNotAccepted", layout.refusal.message)
    else:
        invalid = [each.slot.id.name for each in verdicts if each.tls.obstacle]
        accepted = _acceptance(invalid, len(invalid) < len(verdicts))
    conditions = (
        (accepted,) if accepted.status else (accepted, unprogrammed(accepted.reason, accepted.message))
    )
    report = GatewayReport(layout.home.fleet, conditions, _reports(verdicts))
    return _outcome(view, OutcomeDraft(), listener_set, layout, verdicts, report)


def _acceptance(invalid: list[str], any_valid: bool) -> Condition:
    if any_valid and not invalid:
        return ACCEPTED
    message = f"these listeners are not valid: {', '.join(invalid)}" if invalid else "there is no listener"
    return Condition("Accepted", any_valid, "ListenersNotValid", message)


def _reports(verdicts: list[_Verdict]) -> tuple[ListenerReport, ...]:
    return tuple(each.report for each in verdicts)


def _verdicts(view: View, layout: Layout, owner: Key) -> list[_Verdict]:
    return [_verdict(view, layout, slot) for slot in layout.slots.get(owner, ())]


def _verdict(view: View, layout: Layout, slot: ListenerSlot) -> _Verdict:
    secured = listener_tls(view, layout, slot)
    obstacle, failures = secured.obstacle, list(secured.failures)
    for asked in slot.listener.allowed_routes.kinds:
        if asked.group != GROUP or asked.kind not in slot.kinds:
            message = f"{asked.kind} cannot be served on a {slot.listener.protocol} listener"
            failures.append(unresolved("InvalidRouteKinds", message))

    conditions = [secured.refusal or ACCEPTED, resolved_refs(failures)]
    if obstacle and obstacle.reason in CONFLICTS:
        conditions.append(Condition("Conflicted", True, obstacle.reason, obstacle.message))
        conditions.append(unprogrammed(obstacle.reason, obstacle.message))
    else:
        conditions.append(Condition("Conflicted", False, "NoConflicts"))
        if obstacle:
            conditions.append(unprogrammed("Invalid", obstacle.message))
    return _Verdict(slot, secured, ListenerReport(slot.id.name, slot.kinds, tuple(conditions)))


def _outcome(
    view: View,
    draft: OutcomeDraft,
    owner: Gateway | ListenerSet,
    layout: Layout,
    verdicts: list[_Verdict],
    report: GatewayReport,
) -> Outcome:
    for condition in report.conditions:
        if not condition.status:
            draft.warn(condition.message)
    note_rotations(view, draft, owner, (each.slot for each in verdicts))
    shown: dict[str, tls.Certificate] = {}
    for slot, secured, _ in verdicts:
        listener, certificate, obstacle = slot.listener, secured.certificate, secured.obstacle
        if obstacle:
            report_it = draft.unresolved if obstacle in secured.failures else draft.warn
            report_it(f"listener {listener.name} does not serve: {obstacle.message}")
            continue
        if listener.tls and listener.tls.options:
            draft.warn(f"the TLS options of listener {listener.name} have no effect")
        # Where the default fleet has a proxy Service, that decides its ports.
        opens_port = view.capabilities.opens_ports and (layout.home.own_fleet or layout.home.ports is None)
        if opens_port or slot.clients:
            draft.entities.append(_port_of(slot, secured))
        if listener.protocol == "HTTPS" and _detects_misdirection(view, layout.home):
            draft.entities.append(tls.HttpsHost(slot.target, listener.hostname or "*", origin_of(owner)))
        if certificate and shown.setdefault(listener.hostname or "*", certificate).name != certificate.name:
            draft.warn(f"listener {listener.name} shows the certificate of an earlier one with its hostname")
    for name, certificate in shown.items():
        draft.entities += (certificate, tls.Sni(name, certificate.name))
    placements = (draft.placement(layout.home.fleet),) if report.conditions[0].status else ()
    return draft.outcome(owner, placements, report)


def _detects_misdirection(view: View, home: Home) -> bool:
    keeps_kics_answers = follows_kic(view) and not home.own_fleet
    return MISDIRECTION in view.capabilities.features and not keeps_kics_answers


def _port_of(slot: ListenerSlot, secured: ListenerTls) -> tls.Listener:
    if slot.clients is None:
        return tls.Listener(slot.target, "https" if slot.listener.protocol == "HTTPS" else "http")
    return tls.Listener(
        slot.target,
        "https",
        client_authorities=tuple(each.pem for each in secured.client_authorities),
        client_optional=_lets_anyone_in(slot),
    )


def _lets_anyone_in(slot: ListenerSlot) -> bool:
    return slot.clients is not None and not demands_clients(slot)


def _client_certificate_condition(view: View, gateway: Gateway) -> Condition:
    try:
        view.derive(client_certificate, gateway.key)
    except Unresolved as error:
        return error.condition
    return RESOLVED


def _unusable_address(view: View, gateway: Gateway, home: Home) -> Condition | None:
    """A Gateway can ask for an address that its fleet has. Nothing here can assign one."""
    asked = [address.value for address in gateway.spec.addresses if address.value]
    if not asked or home.ports is None:
        return None
    held = set() if home.own_fleet else set(view.options.publish_addresses)
    for key in home.proxy_services:
        if service := view.get(Service, key.namespace, key.name):
            held.update(service.spec.cluster_ips, service.spec.external_ips)
            held.update(
                name for each in service.status.load_balancer.ingress for name in (each.ip, each.hostname)
            )
    missing = ", ".join(address for address in asked if address not in held)
    return unprogrammed("AddressNotUsable", f"the proxy Service does not have {missing}") if missing else None
