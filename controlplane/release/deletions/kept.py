"""Objects as they were served, and which others each of them needs.

Only routing objects are ever kept. Secrets, ConfigMaps, consumers, grants and endpoints are always today's.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import orjson

from controlplane.building.series import count_routes
from controlplane.kube import store
from controlplane.resources.base import Key, Resource
from controlplane.resources.gateway import Gateway, ListenerSet
from controlplane.resources.kinds import BY_NAME, manifest_of, parse
from controlplane.resources.networking import IngressClass
from controlplane.translate.core.classes import CLASS_ANNOTATION
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.gateway.fleets import GATEWAY_NAME_LABEL
from controlplane.translate.gateway.listeners import gateway_of
from controlplane.translate.held import GUARDS_ANNOTATION, Guards

ROUTE_KINDS = store.ROUTE_KINDS | {"TCPIngress", "UDPIngress"}
# These decide whether a route is served, as does a proxy Service.
PARENT_KINDS = frozenset(["Gateway", "ListenerSet", "GatewayClass", "IngressClass", "Namespace"])
# These decide how.
PART_KINDS = frozenset(
    [
        *("Service", "IngressClassParameters", "BackendTLSPolicy"),
        *("KongPlugin", "KongClusterPlugin", "KongUpstreamPolicy", "KongVault"),
    ]
)
KEPT_KINDS = ROUTE_KINDS | PARENT_KINDS | PART_KINDS
UNTRANSLATED_KINDS = frozenset(["Namespace", "IngressClass", "IngressClassParameters"])


class Kept(NamedTuple):
    resource: Resource
    # Of a route object:
    routes: Mapping[str, int] = MappingProxyType({})  # By fleet.
    guards: Guards = MappingProxyType({})
    uses: tuple[Key, ...] = ()
    # While it is held, the digest of what the cluster has in its place. Any other version ends its hold.
    in_place_of: str | None = None


def digest_of(resource: Resource | None) -> str:
    if resource is None:
        return ""
    return hashlib.sha256(orjson.dumps(manifest_of(resource), option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def routes_of(outcomes: Iterable[Outcome]) -> Counter[str]:
    """By fleet. Of several dialects, the one that serves the most counts."""
    most = Counter[str]()
    for placement in (each for outcome in outcomes for each in outcome.placements):
        if routes := count_routes(placement.entities):
            most[placement.fleet] = max(most[placement.fleet], routes)
    return most


def as_served(outcomes: Iterable[Outcome]) -> Resource | None:
    """The object, or its last accepted version while that stands in for it."""
    return next((each.fallback or each.resource for each in outcomes), None)


def is_gone(earlier: Resource, today: Resource | None) -> bool:
    """A plugin or vault that is given to another class goes as surely as one that is deleted."""
    if today is None or earlier.key.kind not in PART_KINDS:
        return today is None
    before, after = (each.metadata.annotations.get(CLASS_ANNOTATION) for each in (earlier, today))
    return before != after


def is_parent(resource: Resource, options: Options) -> bool:
    key = resource.key
    if key.kind != "Service":
        return key.kind in PARENT_KINDS
    return GATEWAY_NAME_LABEL in resource.metadata.labels or key in _publishing(options)


def parents_of(
    routes: Iterable[Resource], options: Options, find: Callable[[Key], Resource | None]
) -> set[Key]:
    """Their parents, those of their parents, and so on."""
    found: set[Key] = set()
    unseen = list(routes)
    while unseen:
        for key in set(_parents(unseen.pop(), options)) - found:
            found.add(key)
            unseen += filter(None, [find(key)])
    return found


def _parents(resource: Resource, options: Options) -> Iterator[Key]:
    kind, namespace, _ = resource.key
    if isinstance(resource, Gateway):
        yield Key("GatewayClass", "", resource.spec.gateway_class_name)
        yield from _publishing(options)
    elif isinstance(resource, ListenerSet):
        yield from filter(None, (gateway_of(resource), Key("Namespace", "", namespace)))
    elif isinstance(resource, IngressClass):
        if named := resource.spec.parameters:
            yield Key(named.kind, named.namespace or "", named.name)
    elif kind in ROUTE_KINDS and kind.endswith("Ingress"):
        yield Key("IngressClass", "", options.ingress_class)
    elif kind in ROUTE_KINDS:
        route: Any = resource
        yield Key("Namespace", "", namespace)
        yield from (Key(it.kind, it.namespace or namespace, it.name) for it in route.spec.parent_refs)


def _publishing(options: Options) -> Iterator[Key]:
    return filter(None, (options.default_fleet.publish_service, options.publish_service_udp))


def serves(helper: Resource, needed: set[Key]) -> bool:
    """For objects that nothing names: whether this one has a say in how the needed ones are served."""
    kind, namespace, _ = helper.key
    if kind == "Service":
        return Key("Gateway", namespace, helper.metadata.labels.get(GATEWAY_NAME_LABEL, "")) in needed
    if kind == "BackendTLSPolicy":
        policy: Any = helper
        return any(Key("Service", namespace, each.name) in needed for each in policy.spec.target_refs)
    return kind == "KongVault" or (kind == "KongClusterPlugin" and "global" in helper.metadata.labels)


def with_guards(resource: Resource, *required: Guards) -> Resource:
    joined: dict[str, list[str]] = {}
    for requests, names in (each for guards in required for each in guards.items()):
        joined[requests] = sorted({*joined.get(requests, ()), *names})
    text = orjson.dumps(joined, option=orjson.OPT_SORT_KEYS).decode()
    return annotated(resource, {GUARDS_ANNOTATION: text}) if joined else resource


def annotated(resource: Resource, annotations: Mapping[str, str], name: str = "") -> Resource:
    manifest = manifest_of(resource)
    manifest["metadata"] |= {
        "name": name or resource.metadata.name,
        "annotations": {**resource.metadata.annotations, **annotations},
    }
    return parse(BY_NAME[resource.key.kind], manifest)
