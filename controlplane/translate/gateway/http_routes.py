"""HTTPRoutes and GRPCRoutes: a route for each match of each rule, on each host that it has."""

from collections.abc import Iterator
from dataclasses import replace

from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.model.routes import Handling, Route, precedence
from controlplane.resources.routes import GRPCRoute, HTTPRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import Steps, View
from controlplane.translate.costs.closing import most_closed
from controlplane.translate.costs.sizes import route_excess
from controlplane.translate.gateway.attachment import Attachment, attachments_of
from controlplane.translate.gateway.destinations import Destination, place_route
from controlplane.translate.gateway.filters import DEFAULT_PORTS
from controlplane.translate.gateway.http_rules import ReadRule, closing_rules, read_rules
from controlplane.translate.gateway.http_services import Services
from controlplane.translate.gateway.names import RouteNames
from controlplane.translate.gateway.scopes import Scope, scopes_of
from controlplane.translate.ingress.annotations import RouteAnnotations, route_annotations
from controlplane.translate.kic.forms import follows_kic
from controlplane.translate.kic.gateway import KicRoutes
from controlplane.translate.kic.listeners import reach_of


def translate_http_route(view: View, route: HTTPRoute | GRPCRoute) -> Steps[Outcome | None]:
    attachments = attachments_of(view, route)
    if not attachments:
        return None
    draft = OutcomeDraft()
    annotations = _annotations(view, draft, route)
    rules = read_rules(view, draft, route, annotations)

    def add(destination: Destination, attached: list[Attachment]) -> Iterator[Route]:
        # KIC has no fleets of a Gateway's own, so those have no answers to keep.
        if destination.fleet == DEFAULT_FLEET and follows_kic(view):
            kics = KicRoutes(view, draft, route, annotations, reach_of(view, route, attachments), destination)
            return kics.of(_within_limit(view, draft, len(kics.hosts), rules))
        scopes = scopes_of(attached, view.capabilities.has_full_router)
        if destination.fleet != DEFAULT_FLEET:
            scopes = _within_listeners(draft, scopes, annotations)
        elif scopes and scopes[0].host:
            scopes += [scopes[0]._replace(host=alias, except_hosts=()) for alias in annotations.host_aliases]
        plain = any(socket.scheme == "http" for scope in scopes for socket in scope.sockets)
        services = Services(view, draft, route, destination, plain)
        served = _within_limit(view, draft, len(scopes), rules)
        return _routes(view, route, annotations, served, scopes, services)

    failures = [failure for rule in rules for failure in rule.failures]
    backends = [rule.backends for rule in rules]
    backends += (each for rule in rules for each in rule.mirrored.values() if each.valid)
    return (yield from place_route(view, draft, route, attachments, backends, failures, add))


def _within_limit(view: View, draft: OutcomeDraft, hosts: int, rules: list[ReadRule]) -> list[ReadRule]:
    limits = view.options.limits
    if cause := route_excess(limits, hosts * sum(len(rule.matches) for rule in rules)):
        draft.too_costly(cause)
        return closing_rules(view, rules, most_closed(limits) // hosts)
    return rules


def _annotations(view: View, draft: OutcomeDraft, route: HTTPRoute | GRPCRoute) -> RouteAnnotations:
    """As in KIC, those that replace a route's own matches hold only on Kong's traditional routers."""
    annotations = route_annotations(draft, route, view.capabilities.regex_engine, like_kic=follows_kic(view))
    if annotations.host_aliases and view.capabilities.has_full_router:
        draft.warn("the host-aliases annotation has no effect here: list the hosts under hostnames")
        annotations = replace(annotations, host_aliases=())
    if (annotations.methods or annotations.headers) and view.capabilities.follows_kic_on_expressions:
        draft.warn("the methods and headers annotations have no effect here: use the rules' matches")
        annotations = replace(annotations, methods=(), headers=())
    if "konghq.com/rewrite" in route.metadata.annotations:
        draft.warn("the rewrite annotation has no effect here: use a URLRewrite filter")
    return annotations


def _within_listeners(draft: OutcomeDraft, scopes: list[Scope], annotations: RouteAnnotations) -> list[Scope]:
    """As in KIC, annotations can take a route beyond its listeners, but not on a Gateway's own fleet."""
    if annotations.host_aliases:
        draft.warn("the host-aliases annotation has no effect on a Gateway's own fleet")
    if not annotations.schemes:
        return scopes
    kept = [scope for scope in scopes if scope.schemes in ((), annotations.schemes)]
    if scopes and not kept:
        draft.broken(f"its annotations allow only {annotations.schemes[0]}, and it is on no such listener")
    return kept


def _routes(
    view: View,
    route: HTTPRoute | GRPCRoute,
    annotations: RouteAnnotations,
    rules: list[ReadRule],
    scopes: list[Scope],
    services: Services,
) -> Iterator[Route]:
    key, seniority, priority = route.key, route.seniority, annotations.regex_priority
    grpc = isinstance(route, GRPCRoute) or annotations.grpc
    names = RouteNames(key, by_host=view.capabilities.has_full_router)
    for position, rule in enumerate(rules):
        for scope, handling in _variants(rule, scopes, annotations):
            service = None if rule.plugins is None else services.of(rule, scope)
            is_served = rule.plugins is not None and (service or handling.redirect)
            choices, mirrors = services.choices(rule, service), services.mirrors(rule, service)
            for index, (own, ranks_as) in enumerate(rule.matches):
                match = annotations.narrow(scope.confine(own))
                ranked = match if ranks_as is own.path else replace(match, path=ranks_as)
                rank = precedence(ranked, key.kind, seniority, (position, index), regex_priority=priority)
                served = Route(
                    name=names.of(rule, index, scope.host),
                    origin=rule.origin,
                    match=match,
                    precedence=rank,
                    service=service,
                    handling=handling,
                    plugins=rule.plugins or (),
                    grpc=grpc,
                    failing_share=rule.backends.failing_share,
                    regex_priority=priority,
                    share=rule.share,
                    choices=choices,
                    mirrors=mirrors,
                )
                yield served if is_served else served.closed()


def _variants(
    rule: ReadRule, scopes: list[Scope], annotations: RouteAnnotations
) -> Iterator[tuple[Scope, Handling]]:
    handling = rule.treatment.handling
    if rule.timeouts.request_ms:
        handling = replace(handling, timeout_ms=rule.timeouts.request_ms)
    redirect = handling.redirect
    for scope in scopes:
        if redirect is None or redirect.scheme:
            yield scope, handling
            continue
        # A redirect that names no scheme takes it, and by default the port, from the listener.
        sockets = [each for each in scope.sockets if each.scheme in annotations.schemes] or scope.sockets
        for socket in sockets:
            scheme = annotations.schemes[0] if annotations.schemes else socket.scheme
            port = redirect.port or (socket.port if scheme == socket.scheme else DEFAULT_PORTS[scheme])
            located = redirect._replace(scheme=scheme, port=port)
            yield scope._replace(sockets=(socket,)), replace(handling, redirect=located)
