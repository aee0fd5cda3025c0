"""A rule's backendRefs, and the service and upstream that they become."""

import hashlib
from dataclasses import dataclass
from typing import Any

from controlplane.model.tls import Certificate
from controlplane.resources.base import Key
from controlplane.resources.routes import AnyRoute, BackendRef, Rule
from controlplane.translate.backends.grants import is_granted
from controlplane.translate.backends.ports import resolve_backend, service_port
from controlplane.translate.backends.services import add_service
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Backend, Invalid
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import View
from controlplane.translate.gateway.backend_tls import Verification, verification_for
from controlplane.translate.gateway.conditions import Unresolved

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


def backends_of(view: View, route: AnyRoute, rule: Rule) -> Backends:
    weights: dict[Backend, int] = {}
    manners: set[tuple[str | None, Verification | None]] = set()
    failures, resolved = [], set()
    for reference in rule.backend_refs:
        try:
            backend = _resolve(view, route.key, reference)
            manner = _manner_of(view, route.key.kind, backend)
        except Unresolved as error:
            failures.append(error.condition)
            continue
        resolved.add(backend)
        if reference.weight:
            weights[backend] = weights.get(backend, 0) + reference.weight
            manners.add(manner)
    if len(manners) > 1:
        message = "the backends of one rule differ in appProtocol or BackendTLSPolicy"
        return Backends(failures=(*failures, Unresolved(message, "UnsupportedProtocol").condition))
    if not weights:
        return Backends(failures=tuple(failures))
    share = 1 - sum(weights.values()) / sum(reference.weight for reference in rule.backend_refs)
    # A lone backend has no weight, so that every route to it can share its upstream.
    valid = weights if len(weights) == 1 else sorted(each._replace(weight=weights[each]) for each in weights)
    split = _split_name(route, rule, min(resolved)) if len(resolved) > 1 else None
    return Backends(tuple(valid), share, *manners.pop(), tuple(failures), split)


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


def _resolve(view: View, route: Key, reference: BackendRef) -> Backend:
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


def _manner_of(view: View, kind: str, backend: Backend) -> tuple[str | None, Verification | None]:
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
            "ca_certificates": tuple(sorted(each.name for each in verification.authorities)),
        }
        if host_header := view.lowering.host_header(verification.hostname):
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
