"""TLSRoutes, TCPRoutes and UDPRoutes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from controlplane.model.backends import Service
from controlplane.model.routes import Precedence, StreamRoute
from controlplane.resources.base import Resource
from controlplane.resources.routes import TCPRoute, TLSRoute, UDPRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import check_tags, origin_of
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.core.view import Steps, View
from controlplane.translate.gateway.attachment import AttachedListener, Attachment, attachments_of
from controlplane.translate.gateway.backend_refs import add_backends, backends_of, upstream_name
from controlplane.translate.gateway.destinations import Destination, place_route
from controlplane.translate.gateway.names import stem
from controlplane.translate.kong_crds.plugins import attach_plugins

StreamProtocol = Literal["tcp", "udp", "tls", "tls_passthrough"]


def translate_stream_route(view: View, route: TLSRoute | TCPRoute | UDPRoute) -> Steps[Outcome | None]:
    attachments = attachments_of(view, route)
    if not attachments:
        return None
    draft = OutcomeDraft()
    check_tags(draft, route)
    plugins = attach_plugins(view, draft, route)
    rules = [backends_of(view, route, rule) for rule in route.spec.rules]
    if len(rules) > 1:
        draft.warn("only the first rule gets connections, since rules of this kind have nothing to match on")

    rule_tags = [f"k8s-named-route-rule:{rule.name}" for rule in route.spec.rules[:1] if rule.name]

    def add(destination: Destination, attached: list[Attachment]) -> Iterator[StreamRoute]:
        for (protocol, host), ports in _entrances(attached).items() if rules else ():
            name, backends, service = f"{stem(route.key)}.0", rules[0], None
            if protocol == "tls_passthrough" and backends.verification:
                # The client verifies such a backend itself.
                name, backends = f"{name}.passthrough", replace(backends, verification=None)
            if plugins is not None and destination.can_reach(draft, backends):
                carrier = "udp" if protocol == "udp" else "tcp"
                service = add_backends(view, draft, route, name, backends, carrier, destination.client)
            yield (
                StreamRoute(
                    f"{stem(route.key)}.0.0",
                    origin_of(route, *rule_tags),
                    protocol,
                    stream_precedence(host, route, 0),
                    service or add_dead_end(draft, route, protocol),
                    tuple(sorted(ports)),
                    (host,) if host else (),
                    plugins or (),
                )
            )

    return (yield from place_route(view, draft, route, attachments, rules, [], add))


def _entrances(attachments: list[Attachment]) -> dict[tuple[StreamProtocol, str | None], set[int]]:
    ports: dict[tuple[StreamProtocol, str | None], set[int]] = defaultdict(set)
    for attachment in attachments:
        for door, hosts in attachment.serving:
            for host in hosts:
                ports[_protocol_of(door), host if door.protocol == "TLS" else None].add(door.target)
    return ports


def _protocol_of(door: AttachedListener) -> StreamProtocol:
    if door.protocol == "TLS":
        return "tls" if door.terminates_tls else "tls_passthrough"
    return "udp" if door.protocol == "UDP" else "tcp"


def stream_precedence(host: str | None, resource: Resource, rule: int) -> Precedence:
    """The more specific name, then the older object, then the earlier rule."""
    rank = 2 if host is None else int(host.startswith("*"))
    return rank, -len(host or ""), *resource.seniority, resource.key.kind, rule


def add_dead_end(draft: OutcomeDraft, resource: Resource, protocol: StreamProtocol) -> str:
    """A service with no targets. Its connections are closed, and so do not reach a broader route."""
    origin, upstream = origin_of(resource), upstream_name(())
    carrier = "udp" if protocol == "udp" else "tcp"
    service = Service(f"{stem(resource.key)}.closed", origin, upstream, 80, carrier)
    draft.entities.append(service)
    draft.upstreams.append(UpstreamRef(upstream, origin, ()))
    return service.name
