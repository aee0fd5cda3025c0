"""What our own plugin is told of where a route's requests go: backends, mirrors, retries and a deadline."""

from controlplane.model.backends import Service
from controlplane.model.routes import Choice, Mirror, Route
from controlplane.proxies.kong.render.context import Context
from controlplane.proxies.kong.render.entities import service_fields, tls_fields
from controlplane.proxies.kong.render.filters import (
    Config,
    given,
    own_header_changes,
    path_change,
    prefix_bytes,
)
from controlplane.proxies.kong.render.identity import long_digest


def forwarding(context: Context, route: Route) -> Config:
    """A service that is not there is left out. With no backend, the route's own service answers 503."""
    handling = route.handling
    config: Config = {
        "backends": [each for choice in route.choices if (each := _backend(context, route, choice))],
        "mirrors": _mirrors(context, route.mirrors),
        "timeout_ms": handling.timeout_ms,
        "retry": handling.retry and handling.retry._asdict(),
    }
    return given(config)


def replaced_bytes(route: Route) -> int | None:
    """Of the path, where a backend replaces the prefix. Routes that differ in it cannot be merged."""
    changes = (choice.handling.rewrite_path for choice in route.choices)
    if not any(change and change.type == "prefix" for change in changes):
        return None
    return prefix_bytes(route)


def _backend(context: Context, route: Route, choice: Choice) -> Config | None:
    if (service := context.find(Service, choice.service)) is None:
        return None
    handling = choice.handling
    config = {
        "service": _copy(context, service),
        "weight": choice.weight,
        "request_headers": handling.request_headers and own_header_changes(handling.request_headers),
        "response_headers": handling.response_headers and own_header_changes(handling.response_headers),
        "host": handling.rewrite_host,
        "path": handling.rewrite_path and path_change(route, handling.rewrite_path),
        "mirrors": _mirrors(context, choice.mirrors),
    }
    return given(config)


def _mirrors(context: Context, mirrors: tuple[Mirror, ...]) -> list[Config]:
    found = ((context.find(Service, each.service), each.share) for each in mirrors)
    return [{"service": _copy(context, service), "share": share} for service, share in found if service]


def _copy(context: Context, service: Service) -> Config:
    if service.protocol not in ("https", "grpcs"):
        return service_fields(service)
    tls = tls_fields(context, service)
    if "client_certificate" in tls:
        tls["client_certificate"] = {"id": tls["client_certificate"]}
    tls |= given({"server_name": service.tls_server_name, "names": service.tls_names})
    return service_fields(service) | tls | {"trust": long_digest(repr(tls))}
