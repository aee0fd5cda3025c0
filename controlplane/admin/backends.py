"""Whether an object's backends can take requests, and whether the proxies have them as they now are."""

from collections.abc import Iterable, Iterator

from controlplane.building.builder import Builder
from controlplane.building.config import Series
from controlplane.engine.engine import Engine
from controlplane.fleet.member import Member
from controlplane.model.routes import Route
from controlplane.resources.base import Key
from controlplane.resources.core import EndpointSlice, Service

_MANAGED_BY, _BY_KUBERNETES = "endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io"


def dead_ends(builder: Builder, key: Key) -> Iterator[str]:
    """Where requests fail although translation has nothing to warn of."""
    for dialect, outcome in builder.outcomes(key).items():
        upstreams = builder.translators[dialect].upstreams
        for placement in outcome.placements:
            for pool in placement.pools():
                refs = [each for each in pool if each.backends and each in upstreams]
                if refs and not any(target.weight != 0 for ref in refs for target in upstreams[ref].targets):
                    backends = (each for ref in refs for each in ref.backends)
                    names = (f"Service {it.namespace}/{it.service} at port {it.port}" for it in backends)
                    yield f"{' or '.join(names)} has no ready endpoint, so its requests fail"
            routes = (each for each in placement.entities if isinstance(each, Route))
            # A plugin may be there to answer in place of a backend.
            if not outcome.problems and any(
                not (it.service or it.handling.redirect or it.plugins) for it in routes
            ):
                yield "a rule has no backend, so its requests are answered with 500"


def outdated_slices(builder: Builder, inputs: Iterable[Key]) -> Iterator[Key]:
    """Services with an edit of their ports that Kubernetes has yet to carry into their EndpointSlices."""
    for each in map(builder.objects.get, inputs):
        if isinstance(each, EndpointSlice) and each.endpoints:
            service = builder.objects.get(Key("Service", each.metadata.namespace, each.service_name))
            if isinstance(service, Service) and each.metadata.labels.get(_MANAGED_BY) == _BY_KUBERNETES:
                # A target port that is a name is for each pod to have or lack.
                wanted = {
                    (it.name, it.target_port) for it in service.spec.ports if isinstance(it.target_port, int)
                }
                if wanted - {(port.name, port.port) for port in each.ports}:
                    yield service.key


def target_versions(engine: Engine, services: Iterable[Key]) -> dict[Series, int]:
    """For each series, from which version on it has these Services' present targets."""
    versions: dict[Series, int] = {}
    for service in services:
        for builder in engine.selector.builders:
            for series_id, number in builder.retargeted.get(service, {}).items():
                series = builder.all_series[series_id]
                versions[series] = max(number, versions.get(series, 0))
    return versions


def lacking_targets(engine: Engine, key: Key, versions: dict[Series, int]) -> list[Member]:
    status = engine.status.object_status(key)
    fleets = [name for name, each in status.fleets.items() if each.placed] if status else []
    members = (member for name in fleets for member in engine.fleets.members(name) if member.counts)
    behind = (it for it in members if it.held and it.held.number < versions.get(it.held.series, 0))
    return sorted(behind, key=lambda member: (member.name, member.id))
