"""What our own plugin is told of where a route's requests go: backends, mirrors, retries and a deadline."""

from typing import Any

from controlplane.model.backends import Service
from controlplane.model.routes import Choice, HeaderChanges, Mirror, PathChange, Route
from controlplane.proxies.kong.render.context import Context
from controlplane.proxies.kong.render.entities import service_fields, tls_fields
from controlplane.proxies.kong.render.filters import Config, url_path
from controlplane.proxies.kong.render.identity import long_digest
from controlplane.proxies.kong.render.quoting import normal_path


def forwarding(context: Context, route: Route) -> Config:
    """A service that is not there is left out. With no backend, the route's own service answers 503."""
    handling = route.handling
    config: Config = {
        "backends": [each for choice in route.choices if (each := _backend(context, route, choice))],
        "mirrors": _mirrors(context, route.mirrors),
        "timeout_ms": handling.timeout_ms,
        "retry": handling.retry and handling.retry._asdict(),
    }
    return _given(config)


def replaced_bytes(route: Route) -> int | None:
    """Of the path, where a backend replaces the prefix. Routes that differ in it cannot be merged."""
    changes = (choice.handling.rewrite_path for choice in route.choices)
    if not any(change and change.type == "prefix" for change in changes):
        return None
    return len(normal_path(route.match.path.value).rstrip("/").encode())


def _backend(context: Context, route: Route, choice: Choice) -> Config | None:
    if (service := context.find(Service, choice.service)) is None:
        return None
    handling = choice.handling
    config = {
        "service": _copy(context, service),
        "weight": choice.weight,
        "request_headers": _header_changes(handling.request_headers),
        "response_headers": _header_changes(handling.response_headers),
        "host": handling.rewrite_host,
        "path": handling.rewrite_path and _path(route, handling.rewrite_path),
        "mirrors": _mirrors(context, choice.mirrors),
    }
    return _given(config)


def _mirrors(context: Context, mirrors: tuple[Mirror, ...]) -> list[Config]:
    found = ((context.find(Service, each.service), each.share) for each in mirrors)
    return [{"service": _copy(context, service), "share": share} for service, share in found if service]


def _copy(context: Context, service: Service) -> Config:
    if service.protocol not in ("https", "grpcs"):
        return service_fields(service)
    tls = tls_fields(context, service)
    if "client_certificate" in tls:
        tls["client_certificate"] = {"id": tls["client_certificate"]}
    tls |= _given({"server_name": service.tls_server_name, "names": service.tls_names})
    return service_fields(service) | tls | {"trust": long_digest(repr(tls))}


def _header_changes(changes: HeaderChanges | None) -> Config | None:
    def named(pairs: tuple[tuple[str, str], ...]) -> list[Config]:
        return [{"name": name, "value": value} for name, value in pairs]

    return changes and _given(
        {"set": named(changes.set), "add": named(changes.add), "remove": changes.remove}
    )


def _path(route: Route, change: PathChange) -> Config:
    text = url_path("".join(map(str, change.parts)))
    if change.type == "full":
        return {"text": text}
    return {"text": text.rstrip("/"), "replaces": replaced_bytes(route)}


def _given(config: dict[str, Any]) -> Config:
    return {name: value for name, value in config.items() if value}
