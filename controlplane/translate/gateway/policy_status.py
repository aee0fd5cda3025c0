"""A BackendTLSPolicy's status, for each Gateway that has a route to one of its targets."""

from collections.abc import Iterator
from typing import Any

import orjson

from controlplane.resources.base import Key
from controlplane.resources.core import Service
from controlplane.resources.gateway import GROUP, BackendTLSPolicy
from controlplane.resources.routes import AnyRoute, GRPCRoute, HTTPRoute, TCPRoute, TLSRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.reports import Condition, ParentReport, PolicyReport
from controlplane.translate.core.view import Index, View
from controlplane.translate.gateway.attachment import attachments_of
from controlplane.translate.gateway.backend_tls import service_targets, verification_of, winning_policy
from controlplane.translate.gateway.conditions import ACCEPTED, refused

_MOST_ANCESTORS = 16  # The CRD's limit.


def _services_of(_view: View, route: AnyRoute) -> Iterator[tuple[str, str]]:
    for rule in route.spec.rules:
        for backend in rule.backend_refs:
            yield backend.namespace or route.metadata.namespace, backend.name


_ROUTES: tuple[Index[Any], ...] = (
    Index(HTTPRoute, _services_of),
    Index(GRPCRoute, _services_of),
    Index(TLSRoute, _services_of),
    Index(TCPRoute, _services_of),
)


def translate_policy(view: View, policy: BackendTLSPolicy) -> Outcome | None:
    fleets = dict(
        gateway
        for target in service_targets(policy)
        for gateway in view.derive(_gateways_to, policy.metadata.namespace, target.name)
    )
    if not fleets:
        return None
    verification = verification_of(view, policy)
    conditions = (_target_refusal(view, policy) or verification.refusal or ACCEPTED, verification.resolved)
    draft = OutcomeDraft()
    for condition in conditions:
        if not condition.status:
            draft.warn(condition.message)
    ancestors = tuple(
        ParentReport(_reference(gateway), fleets[gateway], conditions)
        for gateway in sorted(fleets)[:_MOST_ANCESTORS]
    )
    return draft.outcome(policy, (), PolicyReport(ancestors))


def _gateways_to(view: View, namespace: str, service: str) -> frozenset[tuple[Key, str]]:
    return frozenset(
        (attachment.parent.gateway, attachment.parent.fleet)
        for index in _ROUTES
        for route in view.select(index, (namespace, service))
        for attachment in attachments_of(view, route)
        if attachment.doors
    )


def _target_refusal(view: View, policy: BackendTLSPolicy) -> Condition | None:
    namespace = policy.metadata.namespace
    for target in service_targets(policy):
        winner = winning_policy(view, namespace, target.name, target.section_name)
        if winner and winner.key != policy.key:
            return refused("Conflicted", f"{winner.key} is older and also targets Service {target.name}")
        service = view.get(Service, namespace, target.name)
        if service is None:
            return refused("TargetNotFound", f"there is no Service {target.name}")
        if target.section_name not in (None, *(port.name for port in service.spec.ports)):
            return refused("TargetNotFound", f"Service {target.name} has no port named {target.section_name}")
    return None


def _reference(gateway: Key) -> str:
    fields = {"group": GROUP, "kind": gateway.kind, "namespace": gateway.namespace, "name": gateway.name}
    return orjson.dumps(fields).decode()
