"""A rule's backendRefs, and the service and upstream that they become."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from controlplane.model.tls import Certificate
from controlplane.resources.base import Key
from controlplane.resources.core import Service
from controlplane.resources.routes import AnyRoute, BackendObject, BackendRef, Filter, FilteredRule, Rule
from controlplane.translate.backends.grants import is_granted
from controlplane.translate.backends.ports import resolve_backend, service_port
from controlplane.translate.backends.services import add_service, disagreement
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Backend, Invalid
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import View
from controlplane.translate.gateway.backend_tls import Verification, verification_for
from controlplane.translate.gateway.conditions import Unresolved

REPEATABLE = ("ExtensionRef", "RequestMirror")
_APP_PROTOCOLS = {"kubernetes.io/h2c": "h2c", "kubernetes.io/wss": "https", "https": "https"}
_OVER_TLS = {
    "http": "https",
    "https": "https",
    "h2c": "https",
    "grpc": "grpcs",
    "grpcs": "grpcs",
    "tcp": "tls",
}


@dataclass(frozen=True, slots=True)
class Backends:
    valid: tuple[Backend, ...] = ()  # Sorted, each once, and none of weight 0.
    failing_share: float = 0.0
    app_protocol: str | None = None
    verification: Verification | None = None
    failures: tuple[Condition, ...] = ()
    split: str | None = None  # The name of the upstream, where the rule has one of its own.
    parts: "tuple[Part, ...]" = ()  # Where each has a service of its own. `verification` is then any one's.
    clash: str = ""  # Why none is valid, where each would be on its own.


class Part(NamedTuple):
    """One backendRef of a rule whose backends are served apart."""

    reference: BackendRef
    backends: Backends  # It alone, whatever its weight.


Manner = tuple[str | None, Verification | None]
MANNERS_DIFFER = "the backends of one rule differ in appProtocol or BackendTLSPolicy"


def backends_of(view: View, route: AnyRoute, rule: Rule) -> Backends:
    found, failures = resolve_all(view, route, rule)
    weights: dict[Backend, int] = {}
    for reference, backend, _ in found:
        if reference.weight:
            weights[backend] = weights.get(backend, 0) + reference.weight
    if not weights:
        return Backends(failures=failures)
    share = 1 - sum(weights.values()) / sum(reference.weight for reference in rule.backend_refs)
    # A lone backend has no weight, so that every route to it can share its upstream.
    valid = weights if len(weights) == 1 else sorted(each._replace(weight=weights[each]) for each in weights)
    if isinstance(rule, FilteredRule) and view.capabilities.chooses_backends:
        secured = next((verification for _, _, (_, verification) in found if verification), None)
        if secured or _filters_are_apart(rule) or _differ(view, found):
            parts = tuple(Part(each, Backends((backend,), 0.0, *manner)) for each, backend, manner in found)
            return Backends(tuple(valid), share, None, secured, failures, parts=parts)
    manners = {manner for reference, _, manner in found if reference.weight}
    if len(manners) > 1:
        message = with_remedy(view, rule, MANNERS_DIFFER)
        clash = Unresolved(message, "UnsupportedProtocol").condition
        return Backends(failures=(*failures, clash), clash=message)
    resolved = {backend for _, backend, _ in found}
    split = _split_name(route, rule, min(resolved)) if len(resolved) > 1 else None
    return Backends(tuple(valid), share, *manners.pop(), failures, split)


def with_remedy(view: View, rule: Rule, cause: str) -> str:
    """Nothing serves a stream's backends apart."""
    return view.capabilities.with_remedy(cause) if isinstance(rule, FilteredRule) else cause


def backends_differ(view: View, route: AnyRoute, rule: Rule) -> bool:
    """Whether those that have a weight cannot be one service."""
    return _differ(view, [each for each in resolve_all(view, route, rule)[0] if each[0].weight])


def mirror_backends(view: View, route: AnyRoute, reference: BackendObject) -> Backends:
    try:
        backend = _resolve(view, route.key, reference)
        return Backends((backend,), 0.0, *_manner_of(view, route.key.kind, backend))
    except Unresolved as error:
        return Backends(failures=(error.condition._replace(message=f"a mirror is left out: {error}"),))


def resolve_all(
    view: View, route: AnyRoute, rule: Rule
) -> tuple[list[tuple[BackendRef, Backend, Manner]], tuple[Condition, ...]]:
    found, failures = [], []
    for reference in rule.backend_refs:
        try:
            backend = _resolve(view, route.key, reference)
            found.append((reference, backend, _manner_of(view, route.key.kind, backend)))
        except Unresolved as error:
            failures.append(error.condition)
    return found, tuple(failures)


def _differ(view: View, found: list[tuple[BackendRef, Backend, Manner]]) -> bool:
    if len(found) < 2:
        return False
    services = (view.get(Service, backend.namespace, backend.service) for _, backend, _ in found)
    return len({manner for _, _, manner in found}) > 1 or bool(disagreement(list(filter(None, services))))


def _filters_are_apart(rule: FilteredRule) -> bool:
    """A backend of weight 0 counts, so that a canary's first step changes no upstream."""
    distinct = {reference.filters for reference in rule.backend_refs}
    return len(distinct) > 1 or any(repeats_a_filter(rule, each) for filters in distinct for each in filters)


def repeats_a_filter(rule: FilteredRule, of_backend: Filter) -> bool:
    return of_backend.type not in REPEATABLE and any(each.type == of_backend.type for each in rule.filters)


def _split_name(route: AnyRoute, rule: Rule, first: Backend) -> str:
    """The same whatever the weights, 0 included: Kong keeps targets' health by their upstream's name."""

    def weighting(of: Rule) -> tuple[tuple[str, int], ...]:
        listed = (
            (f"{it.group}/{it.kind}/{it.namespace or route.key.namespace}/{it.name}/{it.port}", it.weight)
            for it in of.backend_refs
        )
        return tuple(sorted(listed))

    own = weighting(rule)
    names = sorted(dict(own))
    # Rules that weigh the same backends differently are told apart by their order.
    alike = dict.fromkeys(each for each in map(weighting, route.spec.rules) if sorted(dict(each)) == names)
    position = list(alike).index(own)
    return f"{first.service}.{first.namespace}.{digest(*route.key, names, position)}.weighted"


def _resolve(view: View, route: Key, reference: BackendObject) -> Backend:
    if (reference.group, reference.kind) != ("", "Service"):
        raise Unresolved(f"backend {reference.name} is not a Service of the core group", "InvalidKind")
    namespace = reference.namespace or route.namespace
    if not is_granted(view, route.kind, route.namespace, "Service", namespace, reference.name):
        message = f"no ReferenceGrant lets {route} use Service {namespace}/{reference.name}"
        raise Unresolved(message, "RefNotPermitted")
    transport = "UDP" if route.kind == "UDPRoute" else "TCP"
    try:
        return resolve_backend(view, namespace, reference.name, reference.port, protocol=transport)
    except Invalid as error:
        raise Unresolved(str(error), "BackendNotFound") from error


def _manner_of(view: View, kind: str, backend: Backend) -> Manner:
    if kind == "UDPRoute":
        return None, None
    port = service_port(view, backend)
    stated = _APP_PROTOCOLS.get(port.app_protocol.lower()) if port and port.app_protocol else None
    return stated, verification_for(view, backend.namespace, backend.service, port.name if port else "")


def add_backends(
    view: View,
    draft: OutcomeDraft,
    route: AnyRoute,
    name: str,
    backends: Backends,
    protocol: str,
    client: Certificate | None,
    *,
    keeps_host: bool = False,
    **overrides: Any,
) -> str | None:
    """Add the service and its upstream, and name it. With None, the routes to it are to be closed."""
    upstream = backends.split or upstream_name(backends.valid)
    if verification := backends.verification:
        draft.entities += verification.authorities
        overrides |= {
            "force_protocol": _OVER_TLS[protocol],
            "tls_verify": True,
            "tls_verify_depth": verification.depth,
            "tls_server_name": verification.hostname,
            "tls_names": verification.names,
            "ca_certificates": tuple(sorted(each.name for each in verification.authorities)),
        }
        if not keeps_host and (host_header := view.lowering.host_header(verification.hostname)):
            # An Ingress to the same Service keeps its own upstream.
            overrides["host_header"] = host_header
            upstream += ".tls"
        if client:
            draft.entities.append(client)
            overrides["client_certificate"] = client.name
            name += f".{digest(client.name)}"
    service = add_service(
        view,
        draft,
        name=name,
        upstream=upstream,
        backends=backends.valid,
        owner=route,
        protocol=protocol,
        **overrides,
    )
    return service.name if service else None


def upstream_name(backends: tuple[Backend, ...]) -> str:
    """Named for its backends alone, so that routes share it. A lone one is named as for an Ingress."""
    if not backends:
        return "no-backends.invalid"
    first = backends[0]
    if len(backends) > 1:
        return f"{first.service}.{first.namespace}.{digest(*map(tuple, backends))}.weighted"
    return f"{first.service}.{first.namespace}.{first.port}.svc{'.udp' if first.protocol == 'UDP' else ''}"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
