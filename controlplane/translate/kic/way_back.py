"""What Fleetgate serves and KIC 3.5 does not, for those who go back to it.

An error is something that KIC passes on and Kong refuses, which stops all of KIC's updates. A warning costs
only its own object.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from controlplane.model import backends
from controlplane.model.lowering import Lowering
from controlplane.model.plugins import Consumer
from controlplane.model.routes import Route
from controlplane.model.tls import Certificate
from controlplane.resources.base import Key, Resource
from controlplane.resources.core import ConfigMap, Secret, Service
from controlplane.resources.gateway import BackendTLSPolicy, Gateway, GatewayClass, ListenerSet
from controlplane.resources.kong import KongConsumer, PluginResource
from controlplane.resources.networking import Ingress
from controlplane.resources.routes import GRPCRoute, HTTPRoute, HTTPRule, TCPRoute, TLSRoute, UDPRoute
from controlplane.translate.backends.certificates import CA_LABEL
from controlplane.translate.backends.services import authority
from controlplane.translate.core.causes import Severity
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.patterns import check_regex
from controlplane.translate.core.values import PREFIX, Annotations, items, quoted
from controlplane.translate.ingress.unheeded import foreign_annotations
from controlplane.translate.kong_crds.credentials import TYPE_LABEL
from controlplane.translate.kong_crds.plugin_references import plugin_names

Objects = Mapping[Key, Resource]
Obstacle = tuple[Severity, str]

_UNMANAGED = PREFIX + "gatewayclass-unmanaged"
_NEEDS_ALPHA = "it unless --feature-gates=GatewayAlpha=true is set and the cluster serves its alpha version"
_OVER_TLS = ("https", "kubernetes.io/wss")
_KONG_RANGES = {
    **dict.fromkeys(("connect-timeout", "read-timeout", "write-timeout"), range(1, 2**31 - 1)),
    "retries": range(32768),
}
_MAX_WEIGHT = 65535
# The plugin that KIC makes of each filter.
_FILTER_PLUGINS = {
    "RequestHeaderModifier": "request-transformer",
    "URLRewrite": "request-transformer",
    "ResponseHeaderModifier": "response-transformer",
    "RequestRedirect": "redirect",
}


def obstacles_to_kic(outcome: Outcome, objects: Objects, lowering: Lowering) -> Iterator[Obstacle]:
    resource = outcome.resource
    for key in (resource.key, *_secrets_of(outcome)):
        yield from _of_tags(objects[key])
    yield from _of_plugins(resource, objects)
    for key in sorted(outcome.uses):
        if isinstance(service := objects.get(key), Service):
            yield from _of_service(service, objects)
            yield from _of_protocol(service, outcome)
    if isinstance(resource, Ingress | HTTPRoute | GRPCRoute) and not lowering.capabilities.has_full_router:
        yield from _of_annotations(Annotations(resource))
    if outcome.faults and any(meaning.limits_access for _, meaning in foreign_annotations(resource)):
        yield "warning", "KIC would serve it with no guard, since it ignores other controllers' annotations"
    match resource:
        case Ingress():
            yield from _of_paths(resource, lowering)
        case HTTPRoute():
            for index, rule in enumerate(resource.spec.rules):
                found = (
                    *_of_rule(rule, lowering),
                    *_of_twin_plugins(rule, outcome),
                    *_of_backends(rule, resource.key.namespace, objects),
                )
                yield from ((severity, f"rules[{index}]: {cause}") for severity, cause in found)
        case GRPCRoute() if any(rule.filters for rule in resource.spec.rules):
            yield _ignored("the filters of a GRPCRoute, and so the plugins that they name")
        case TCPRoute() | UDPRoute() | TLSRoute():
            yield _ignored(_NEEDS_ALPHA)
        case BackendTLSPolicy():
            yield _ignored(f"{_NEEDS_ALPHA}, and then sends plain text")
            for each in resource.spec.validation.ca_certificate_refs:
                yield from _of_authority(objects.get(Key(each.kind, resource.key.namespace, each.name)))
        case GatewayClass() if "fleetgate.io/fleet" in resource.metadata.annotations:
            yield (
                "warning",
                "KIC has no fleets: it would put the routes of these Gateways on the shared proxies",
            )
        case GatewayClass() if not resource.metadata.annotations.get(_UNMANAGED):
            yield "warning", f"without the annotation {_UNMANAGED}, KIC programs none of its Gateways"
        case Gateway() if (
            resource.spec.tls.frontend.default.validation or resource.spec.tls.frontend.per_port
        ):
            yield _ignored("tls.frontend, and asks no client for a certificate")
        case ListenerSet():
            yield _ignored("ListenerSets, and the routes attached to them")
        case KongConsumer():
            yield from _of_credentials(resource, objects)


def _stops(what: str) -> Obstacle:
    return "error", f"Kong would refuse KIC's whole config for {what}"


def _ignored(what: str) -> Obstacle:
    return "warning", f"KIC ignores {what}"


def _secrets_of(outcome: Outcome) -> Iterator[Key]:
    for placement in outcome.placements:
        for each in placement.entities:
            if isinstance(each, Certificate):
                yield each.origin.key
            elif isinstance(each, Consumer):
                yield from (credential.origin.key for credential in each.credentials)


def _of_plugins(resource: Resource, objects: Objects) -> Iterator[Obstacle]:
    """KIC loads disabled plugins too."""
    types = Counter[str]()
    for reference in dict.fromkeys(plugin_names(resource)):
        namespace, _, name = reference.rpartition(":")
        own = Key("KongPlugin", namespace or resource.key.namespace, name)
        if isinstance(
            found := objects.get(own) or objects.get(Key("KongClusterPlugin", "", name)), PluginResource
        ):
            types[found.plugin] += 1
    for name in (each for each, count in types.items() if count > 1):
        yield _stops(f"two {name} plugins on {resource.key}, even if one is disabled")


def _of_annotations(given: Annotations) -> Iterator[Obstacle]:
    if given.text("path-handling") not in ("", "v0", "v1"):
        yield _stops(f"{given.describe('path-handling')}, which must be v0 or v1")
    protocols = set(items(given.text("protocols")))
    if given.text("snis") and protocols and protocols <= {"http", "grpc"}:
        yield _stops(f"{given.describe('snis')} on a route that takes no TLS")


def _of_protocol(service: Service, outcome: Outcome) -> Iterator[Obstacle]:
    given = Annotations(service, str(service.key))
    protocol = given.text("protocol")
    if protocol in ("tcp", "tls", "udp") and isinstance(outcome.resource, Ingress):
        yield _stops(f"{given.describe('protocol')}, which an Ingress cannot speak")
    entities = (each for placement in outcome.placements for each in placement.entities)
    has_policy = any(isinstance(each, backends.Service) and each.tls_server_name for each in entities)
    for name in ("tls-verify", "tls-verify-depth"):
        if given.text(name) and protocol not in ("https", "tls") and not has_policy:
            yield _stops(f"{given.describe(name)}, which needs {PREFIX}protocol: https or tls")


def _of_tags(resource: Resource) -> Iterator[Obstacle]:
    for tag in items(Annotations(resource).text("tags")):
        if "/" in tag:
            yield _stops(f"the slash in tag {quoted(tag)} of {resource.key}")


def _of_service(service: Service, objects: Objects) -> Iterator[Obstacle]:
    given = Annotations(service, str(service.key))
    yield from _of_tags(service)
    yield from _of_plugins(service, objects)
    faults: list[str] = []
    given.read("host-header", authority, faults.append)
    yield from (_stops(f"this: {fault}") for fault in faults)
    if given.text("protocol") in ("ws", "wss"):
        yield _stops(f"{given.describe('protocol')}: write http or https, which carry WebSockets too")
    for name, allowed in _KONG_RANGES.items():
        if re.fullmatch(r"[-+]?[0-9]{1,18}", text := given.text(name)) and int(text) not in allowed:
            yield _stops(f"{given.describe(name)}, which must be from {allowed[0]} to {allowed[-1]}")
    for annotation, kind in (
        ("ca-certificates-secrets", "Secret"),
        ("ca-certificates-configmaps", "ConfigMap"),
    ):
        for name in items(given.text(annotation)):
            yield from _of_authority(objects.get(Key(kind, service.key.namespace, name)))
    if not given.text("protocol") and any(port.app_protocol in _OVER_TLS for port in service.spec.ports):
        yield _ignored(f"the appProtocol of {service.key}, and would send plain text: set {PREFIX}protocol")


def _of_authority(source: Resource | None) -> Iterator[Obstacle]:
    if not isinstance(source, Secret | ConfigMap):
        return
    if source.metadata.labels.get(CA_LABEL) != "true" or "id" not in source.data:
        yield "warning", f"KIC loads the CA in {source.key} only with the label {CA_LABEL} and a key 'id'"


def _of_paths(ingress: Ingress, lowering: Lowering) -> Iterator[Obstacle]:
    for rule in ingress.spec.rules if not lowering.capabilities.has_full_router else ():
        for each in rule.http.paths if rule.http else ():
            if each.path_type != "ImplementationSpecific":
                yield from _of_literal(each.path, lowering)


def _of_literal(path: str, lowering: Lowering) -> Iterator[Obstacle]:
    try:
        check_regex(path, lowering.capabilities.regex_engine)
    except Invalid:
        yield _stops(f"path {quoted(path)}, which KIC makes a regular expression without escaping it")


def _of_rule(rule: HTTPRule, lowering: Lowering) -> Iterator[Obstacle]:
    for each in rule.filters:
        redirect = each.request_redirect
        if redirect and not redirect.hostname and (lowering.dialect.version or ()) >= (3, 9):
            yield _stops("a RequestRedirect with no hostname: give it one")
        elif redirect and not redirect.hostname:
            yield _ignored("the scheme and port of a RequestRedirect with no hostname")
        if redirect and redirect.path and redirect.path.type == "ReplacePrefixMatch":
            yield _ignored("ReplacePrefixMatch in a RequestRedirect")
        if each.type not in (*_FILTER_PLUGINS, "ExtensionRef"):
            yield "warning", f"KIC drops a route that has a {each.type} filter"
    if (timeout := rule.timeouts.backend_request) and not re.search("[1-9]", timeout):
        yield _stops("a timeouts.backendRequest of zero: give it a long one")
    if rule.timeouts.request:
        yield _ignored("timeouts.request")
    for match in rule.matches if not lowering.capabilities.has_full_router else ():
        if match.query_params:
            yield "warning", "KIC drops a route that matches a query, except on the expressions router"
        if match.path.type != "RegularExpression":
            yield from _of_literal(match.path.value, lowering)
        elif not match.path.value.startswith("/"):
            yield _stops(f"the regular expression {quoted(match.path.value)}: begin it with a slash")


def _of_backends(rule: HTTPRule, namespace: str, objects: Objects) -> Iterator[Obstacle]:
    if any(backend.filters for backend in rule.backend_refs):
        yield _ignored("the filters of a backendRef")
    if any(backend.weight > _MAX_WEIGHT for backend in rule.backend_refs):
        yield _stops(f"a weight above {_MAX_WEIGHT}, once that backend has a single endpoint")
    services = (objects.get(Key("Service", it.namespace or namespace, it.name)) for it in rule.backend_refs)
    if len({Annotations(each).text("tags") for each in services if each}) > 1:
        yield "warning", f"KIC drops a rule whose Services differ in {PREFIX}tags"


def _of_twin_plugins(rule: HTTPRule, outcome: Outcome) -> Iterator[Obstacle]:
    made = {_FILTER_PLUGINS.get(each.type): each.type for each in rule.filters}
    named = {each.extension_ref.name for each in rule.filters if each.extension_ref}
    named.update(name.rpartition(":")[2] for name in items(Annotations(outcome.resource).text("plugins")))
    routes = (
        each for placement in outcome.placements for each in placement.entities if isinstance(each, Route)
    )
    for plugin in {plugin for route in routes for plugin in route.plugins}:
        if plugin.name in made and plugin.origin.key.name in named and not plugin.consumer:
            twins = f"{plugin.origin.key} and a {made[plugin.name]} filter are both {plugin.name} plugins"
            yield "warning", f"{twins}, and under KIC only one of them runs"


def _of_credentials(consumer: KongConsumer, objects: Objects) -> Iterator[Obstacle]:
    for name in consumer.credentials:
        secret = objects.get(Key("Secret", consumer.key.namespace, name))
        is_jwt = isinstance(secret, Secret) and secret.metadata.labels.get(TYPE_LABEL) == "jwt"
        if isinstance(secret, Secret) and is_jwt and "algorithm" not in secret.data:
            yield _ignored(f"{secret.key}, a jwt credential with no key 'algorithm'")
