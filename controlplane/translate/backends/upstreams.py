"""From backends to the addresses that take their traffic."""

import hashlib
import math
from bisect import bisect_left
from fractions import Fraction

from controlplane.model.backends import Target, Upstream
from controlplane.resources.core import EndpointSlice, Service
from controlplane.translate.backends.ports import service_port
from controlplane.translate.core.classes import class_parameters
from controlplane.translate.core.outcome import Backend, UpstreamRef
from controlplane.translate.core.values import Annotations, boolean
from controlplane.translate.core.view import Index, View
from controlplane.translate.costs.targets import FEW_ENDPOINTS, MostTargets, owner_of

SERVICE_UPSTREAM = "ingress.kubernetes.io/service-upstream"
SLICES = Index(EndpointSlice, lambda _view, each: ((each.metadata.namespace, each.service_name),))

_MAX_WEIGHT = 65535  # Kong's limit.
# Kong's round robin keeps a slot for each unit of weight, so weights are no finer than they need to be:
# the lightest target gets at most this many units, which rounds no share by more than 1%.
_LIGHTEST_WEIGHT = 50

Address = tuple[str, int]


def resolve(view: View, ref: UpstreamRef) -> Upstream:
    shares: dict[Address, Fraction] = {}
    draining: set[Address] = set()
    weights: dict[Address, int | None] = {}
    counts, shortfall = [0] * len(ref.backends), ""
    for number, backend in enumerate(ref.backends):
        if backend.weight == 0:
            continue
        ready, terminating = _addresses(view, backend)
        count = counts[number] = len(ready) + len(terminating)
        if count > FEW_ENDPOINTS and (most := view.fact(MostTargets, owner_of(ref))) and count > most.count:
            rings = view.derive(_rings, backend._replace(weight=None))
            ready = _some(rings[0], ref.name, most.count)
            terminating = _some(rings[1], ref.name, most.count - len(ready))
            shortfall = (
                f"its requests go to only some of the endpoints of Service {backend.namespace}/"
                f"{backend.service}, because the namespace's upstreams repeat too many, "
                f"and the limit is {view.options.limits.stated('namespace_targets')}"
            )
        draining |= terminating
        if len(ref.backends) == 1:
            weights = dict.fromkeys(ready)
            continue
        share = Fraction(backend.weight or 1, len(ready) or 1)
        for address in ready:
            shares[address] = shares[address] + share if address in shares else share
    if draining or shares:
        weights = {**dict.fromkeys(draining, 0), **weights, **_whole_weights(shares)}
    targets = tuple(Target(*address, weights[address]) for address in sorted(weights))
    endpoints = tuple(counts) if max(counts, default=0) > FEW_ENDPOINTS else ()
    return Upstream(ref.name, ref.origin, targets, ref.host_header, ref.balancing, endpoints, shortfall)


def has_endpoints(view: View, backend: Backend) -> bool:
    """A route that derives this is translated again only when the first comes or the last goes."""
    return bool(_addresses(view, backend)[0])


def _rings(view: View, backend: Backend) -> list[list[tuple[int, Address]]]:
    return [sorted((_place(each[0]), each) for each in found) for found in _addresses(view, backend)]


def _some(ring: list[tuple[int, Address]], upstream: str, count: int) -> set[Address]:
    """Each upstream takes its own stretch, which a pod's coming or going changes by one."""
    start = bisect_left(ring, (_place(upstream),))
    return {address for _, address in (ring[start:] + ring[:start])[:count]}


def _place(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _whole_weights(shares: dict[Address, Fraction]) -> dict[Address, int]:
    """Keep each backend's share whatever its number of pods."""
    if not shares:
        return {}
    # Fractions are slow, even to hash, and a backend's pods all have the same one.
    distinct = {share.as_integer_ratio(): share for share in shares.values()}
    numerators, denominators = zip(*distinct, strict=True)
    exact = Fraction(math.lcm(*denominators), math.gcd(*numerators))
    scale = min(exact, _LIGHTEST_WEIGHT / min(distinct.values()), _MAX_WEIGHT / max(distinct.values()))
    weights = {ratio: max(1, round(share * scale)) for ratio, share in distinct.items()}
    return {address: weights[share.as_integer_ratio()] for address, share in shares.items()}


def _addresses(view: View, backend: Backend) -> tuple[set[Address], set[Address]]:
    """Those that take requests, and those that are kept only to drain.

    As for kube-proxy, terminating endpoints that still serve take the requests while none is ready.
    """
    ready: set[Address] = set()
    draining: set[Address] = set()
    service = view.get(Service, backend.namespace, backend.service)
    if service is None:
        return ready, draining
    if name := _dns_name(view, service):
        return {(name, backend.port)}, draining
    if (wanted := service_port(view, backend)) is None:
        return ready, draining
    for endpoint_slice in view.select(SLICES, (backend.namespace, backend.service)):
        for port in endpoint_slice.ports:
            if not port.port or (port.name, port.protocol) != (wanted.name, wanted.protocol):
                continue
            # An endpoint's addresses all lead to one pod, so the first is enough.
            for endpoint in endpoint_slice.endpoints:
                if not endpoint.addresses:
                    continue
                state = endpoint.conditions
                if state.ready is not False:
                    ready.add((endpoint.addresses[0], port.port))
                elif state.terminating and state.serving is not False:
                    draining.add((endpoint.addresses[0], port.port))
    if not ready:
        return draining, set()
    return ready, draining if view.options.drain_support else set()


def _dns_name(view: View, service: Service) -> str:
    """The name that the proxy resolves in place of endpoints, if any."""
    if service.spec.type == "ExternalName":
        return service.spec.external_name
    # What is wrong with the annotation is told to the routes that use the Service.
    is_given = SERVICE_UPSTREAM in service.metadata.annotations
    asked = is_given and Annotations(service).read(SERVICE_UPSTREAM, boolean, lambda _complaint: None)
    if asked or view.derive(class_parameters).service_upstream:
        name = f"{service.metadata.name}.{service.metadata.namespace}.svc"
        return f"{name}.{view.options.cluster_domain}" if view.options.cluster_domain else name
    return ""
