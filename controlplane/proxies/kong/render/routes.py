"""Route entities, with their plugins."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.ids import entity_id
from controlplane.model.plugins import OWN_PLUGIN
from controlplane.model.routes import Match, Route, StreamRoute
from controlplane.proxies.kong.render import expressions, traditional
from controlplane.proxies.kong.render.context import Context, Item
from controlplane.proxies.kong.render.filters import Config, filters_of
from controlplane.proxies.kong.render.fitting.holes import fitted_regex
from controlplane.proxies.kong.render.forwarding import forwarding
from controlplane.proxies.kong.render.identity import short_digest, tags_of
from controlplane.proxies.kong.render.merging import merge
from controlplane.proxies.kong.render.order import Entry
from controlplane.proxies.kong.render.plugins import (
    backend_plugin_items,
    generated_item,
    plugin_items,
    route_plugin_items,
)
from dataplane_client import beacon

_BOTH = frozenset({"http", "https"})


def route_items(context: Context, entries: Sequence[Entry], taken: set[str]) -> Iterator[Item]:
    """Render the routes of one name. A route's last field is its priority, so it can be renumbered."""
    for entry in entries:
        entry.kong_id = ""
    for members in merge(context, entries):
        floor = members[-1]
        name = free_name(floor.route, taken)
        taken.add(name)
        floor.kong_id = entity_id("routes", name)
        if isinstance(floor.route, StreamRoute):
            yield from _stream_items(context, name, floor, floor.route)
        else:
            context.merged.append(members)
            yield from _http_items(context, name, members)


def free_name(route: Route | StreamRoute, taken: set[str]) -> str:
    """A suffix follows a tilde, which no Kubernetes name has, and depends on the route alone."""
    name = route.name
    what = route.match if isinstance(route, Route) else (route.protocol, route.ports, route.snis)
    while name in taken:
        name = f"{route.name}~{short_digest(repr((name, tuple(route.origin.key), _plain(what))))}"
    return name


def _plain(what: object) -> object:
    """What a suffix digests, free of class and field names so that it outlives changes to the model."""
    if isinstance(what, tuple):
        return tuple(map(_plain, what))
    if isinstance(what, Match):
        return _plain(
            (what.host, what.path, what.methods, what.headers, what.query, what.schemes, what.ports)
        )
    return what


def _http_items(context: Context, name: str, members: list[Entry]) -> Iterator[Item]:
    dialect, floor = context.dialect, members[-1]
    routes = [cast(Route, member.route) for member in members]
    fields = common_fields(context, name, routes)
    if dialect.router == "expressions":
        fields["expression"] = expressions.http_expression(dialect, routes, _schemes(routes))
        fields["priority"] = floor.priority(dialect)
    else:
        has_rivals = dialect.router == "traditional" and any(_has_rival(context, each) for each in members)
        fields |= traditional.http_fields(dialect, routes, has_rivals=has_rivals)
        fields["regex_priority"] = floor.priority(dialect)
    yield Item("routes", fields)
    yield from plugins_of(context, name, routes[-1], filters_of(dialect, routes[-1]))


def _has_rival(context: Context, entry: Entry) -> bool:
    """Whether a route for the same host and plain path is written as another regex."""
    _, kind, _, (_, headers, _) = entry.group
    if kind == "regex" or headers:  # These have a class of their own anyway, and their groups can be large.
        return False
    own = fitted_regex(context.dialect, cast(Route, entry.route))
    rivals = context.group(entry.group)
    return any(fitted_regex(context.dialect, cast(Route, each.route)) != own for each in rivals)


def _schemes(routes: Sequence[Route]) -> frozenset[str]:
    return frozenset(scheme for each in routes for scheme in each.match.schemes or _BOTH)


def common_fields(context: Context, name: str, routes: Sequence[Route]) -> dict[str, Any]:
    """All of a Kong route but its match and its priority."""
    dialect, route, schemes = context.dialect, routes[-1], _schemes(routes)
    handling = route.handling
    service = context.find(Service, route.service) if route.service else None
    fields: dict[str, Any] = {"id": entity_id("routes", name), "name": name}
    if service:
        fields["service"] = entity_id("services", service.name)
    # Always written, as Kong's default has changed between releases.
    fields["protocols"] = [each.replace("http", "grpc") if route.grpc else each for each in sorted(schemes)]
    if route.grpc or not handling.strip_path:
        fields["strip_path"] = False
    if handling.preserve_host:
        fields["preserve_host"] = True
    if handling.https_redirect_status not in (None, 426):
        fields["https_redirect_status_code"] = handling.https_redirect_status
    if handling.request_buffering is False:
        fields["request_buffering"] = False
    if handling.response_buffering is False:
        fields["response_buffering"] = False
    if handling.path_handling == "v1" and dialect.router != "expressions":
        fields["path_handling"] = "v1"
    # Members come from one object, and their tags differ only in naming their rules.
    fields["tags"] = list(dict.fromkeys([tag for each in routes for tag in tags_of(each.origin)]))
    return fields


def plugins_of(context: Context, name: str, route: Route, generated: dict[str, Config]) -> Iterator[Item]:
    """Those of the Kong route of that name: its owner's, and the ones `generated` for its filters."""
    service = context.find(Service, route.service) if route.service else None
    if service is None and route.handling.redirect is None:
        refusal = _refusal(context, route)
        yield from (generated_item(each, {"route": name}, route.origin, refusal[each]) for each in refusal)
        generated = {each: config for each, config in generated.items() if each not in refusal}
        own = [plugin for plugin in route.plugins if plugin.name not in refusal or plugin.consumer]
        yield from route_plugin_items(context, name, route.origin, own, None, generated)
        return
    if service and context.dialect.is_live and (own_config := forwarding(context, route)):
        generated = generated | {OWN_PLUGIN: generated.get(OWN_PLUGIN, {}) | own_config}
    if route.choices:  # The route's own service is only a front, whose plugins never run.
        service = None
        chosen = (context.find(Service, each) for each in dict.fromkeys(it.service for it in route.choices))
        for each in filter(None, chosen):
            yield from backend_plugin_items(context, name, route.plugins, each, generated)
    if route.plugins or generated:
        yield from route_plugin_items(context, name, route.origin, route.plugins, service, generated)


def _refusal(context: Context, route: Route) -> dict[str, Config]:
    """The plugins that make a route with no backend answer 500. Failing those, Kong answers 503."""
    refusal: dict[str, Config] = {}
    status = 503 if route.grpc else 500  # For gRPC, that is UNAVAILABLE.
    answers_itself = any(
        plugin.name == "request-termination" and plugin.enabled and not plugin.consumer
        for plugin in route.plugins
    )
    if context.dialect.has_plugin("request-termination") and not answers_itself:
        refusal["request-termination"] = {"status_code": status}
    closed = not route.plugins and route.handling.cors is None
    # Nearly every plugin runs before request-termination and may answer first, from a cache for instance.
    # With Lua turned off pre-function fails, which is a 500 too.
    if closed and context.dialect.is_live and context.global_plugins():
        refusal[OWN_PLUGIN] = {"refuse": {"status": status}}
    elif closed and context.dialect.has_plugin("pre-function") and context.global_plugins():
        refusal["pre-function"] = {"access": [f"return kong.response.exit({status})"]}
    return refusal


def unmatched_grpc_items(dialect: Dialect) -> Iterator[Item]:
    """A route below all others that answers UNIMPLEMENTED, as gRPC demands, where Kong says NOT_FOUND."""
    # `traditional` would rank it above routes that have only a path.
    if dialect.router == "traditional" or not dialect.has_plugin("request-termination"):
        return
    name = "fleetgate-grpc~unmatched"
    route_id = entity_id("routes", name)
    match: dict[str, Any] = {"headers": {"content-type": ["~*^application/grpc($|[+;])"]}}
    if dialect.router == "expressions":
        match = {"expression": 'http.headers.content_type ~ "^application/grpc($|[+;])"'}
    yield Item("routes", {"id": route_id, "name": name, "protocols": ["grpc", "grpcs"], **match})
    # Every gRPC client takes a plain 404 for UNIMPLEMENTED. Kong's own gRPC answers lack a content type.
    config = {"status_code": 404, "content_type": "text/plain", "body": "no route matches"}
    answer = {"name": "request-termination", "route": route_id, "config": config}
    yield Item("plugins", {"id": entity_id("plugins", f"request-termination:route/{name}"), **answer})


def wildcard_order_items(wildcards: Collection[str]) -> Iterator[Item]:
    """`traditional` first tries the routes of the first wildcard that it knows for a host. This route, which
    matches nothing, teaches it the longest first. A wildcard with a port sorts it above all others."""
    inner = [
        host
        for host in wildcards
        if any(f"*{host[dot:]}" in wildcards for dot in range(2, len(host)) if host[dot] == ".")
    ]
    if inner:
        name = "fleetgate-wildcards~order"
        hosts = [*sorted(inner, key=lambda host: (-len(host), host)), f"{beacon.ANY_HOST}:1"]
        fields = {"protocols": ["http", "https"], "hosts": hosts, "paths": ["~/(?!)"]}
        yield Item("routes", {"id": entity_id("routes", name), "name": name, **fields})


def _stream_items(context: Context, name: str, entry: Entry, route: StreamRoute) -> Iterator[Item]:
    fields: dict[str, Any] = {"id": entry.kong_id, "name": name, "protocols": [route.protocol]}
    if context.find(Service, route.service):
        fields["service"] = entity_id("services", route.service)
    fields["tags"] = tags_of(route.origin)
    if context.dialect.router == "expressions":
        fields["expression"] = expressions.stream_expression(route)
        fields["priority"] = entry.priority(context.dialect)
    else:
        fields |= traditional.stream_fields(route)
        fields["created_at"] = entry.priority(context.dialect)
    yield Item("routes", fields)
    yield from plugin_items(context, route.plugins, {"route": name})
