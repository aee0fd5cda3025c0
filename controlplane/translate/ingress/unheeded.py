"""What an owner wrote to guard or reroute requests, and Fleetgate does not act on. None passes in silence."""

import re
from collections.abc import Iterator
from dataclasses import replace

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.routes import Route
from controlplane.resources import core
from controlplane.resources.base import Resource
from controlplane.resources.foreign import Foreign, meaning_of
from controlplane.translate.core.outcome import Effect, Outcome, Placement, Problem
from controlplane.translate.core.patterns import literal_start
from controlplane.translate.core.values import PREFIX
from controlplane.translate.core.view import View
from controlplane.translate.gateway.backend_tls import policies_of

_HTTP_KINDS = ("Ingress", "HTTPRoute", "GRPCRoute")
_GATEWAY_KINDS = ("GatewayClass", "Gateway", "ListenerSet")
# With one of these on a route, the annotation is a leftover from before its guard was carried over.
_REPLACEMENTS = {
    "addresses": re.compile("ip-restriction"),
    "login": re.compile(".*(auth|jwt|oidc|openid).*"),
}
# Guards of a route, and their usual misspelling, which do nothing on any other object.
_ROUTE_GUARDS = re.compile(rf"{re.escape(PREFIX)}(protocols|methods|snis|headers\..+|plugin)")


def report_unheeded(view: View, outcome: Outcome) -> Outcome:
    """Add the warnings, close the routes that would be left open, and leave out those of a canary."""
    resource, placements = outcome.resource, outcome.placements
    problems = [Problem(Effect.WARNING, each) for each in _of_services(view, outcome)]
    if resource.key.kind in _GATEWAY_KINDS and resource.metadata.annotations.get(PREFIX + "plugins"):
        advice = "put it on the routes, or use a global KongClusterPlugin"
        problems.append(Problem(Effect.WARNING, f"annotation {PREFIX}plugins has no effect here: {advice}"))
    if not problems and not resource.metadata.annotations:
        return outcome
    foreign = dict(foreign_annotations(resource))
    has_regexes = any(meaning.purpose == "regex" for meaning in foreign.values())
    for name, meaning in foreign.items():
        if resource.key.kind in _HTTP_KINDS and (
            result := _withheld(outcome, placements, meaning, has_regexes)
        ):
            placements, consequence = result
            message = (
                f"annotation {name} is not honoured, so {consequence}: replace it with {meaning.instead}"
            )
            problems.append(Problem(Effect.CLOSED, message))
        else:
            problems.append(
                Problem(Effect.WARNING, f"annotation {name} has no effect: use {meaning.instead}")
            )
    if not problems:
        return outcome
    return replace(outcome, placements=placements, problems=(*outcome.problems, *dict.fromkeys(problems)))


def foreign_annotations(resource: Resource) -> Iterator[tuple[str, Foreign]]:
    for name, value in sorted(resource.metadata.annotations.items()):
        if not name.startswith(PREFIX) and (meaning := meaning_of(name, value)):
            yield name, meaning


def lost_guards(before: Outcome, after: Outcome) -> list[str]:
    """The annotations that limit access in one version, where the other would serve with nothing for them."""
    return [
        name
        for name, meaning in foreign_annotations(before.resource)
        if meaning.limits_access and before.resource.key.kind in _HTTP_KINDS
        if not all(_is_met(meaning, placement) for placement in after.placements)
    ]


def _withheld(
    outcome: Outcome, placements: tuple[Placement, ...], meaning: Foreign, has_regexes: bool
) -> tuple[tuple[Placement, ...], str] | None:
    """What is left of `placements`, and what the owner is told. None where a warning is enough."""
    if meaning.limits_access and not all(_is_met(meaning, each) for each in outcome.placements):
        closed = (replace(each, entities=_closed(each, has_regexes)) for each in placements)
        return tuple(closed), "its routes answer 500"
    routes = (
        each for placement in outcome.placements for each in placement.entities if isinstance(each, Route)
    )
    # One that Kong's own header annotations narrow takes only the requests that ask for it.
    is_canary = meaning.purpose == "canary" and outcome.resource.key.kind == "Ingress"
    if is_canary and not all(route.match.headers for route in routes):
        return tuple(Placement(each.fleet) for each in placements), "the canary is left out"
    return None


def _is_met(meaning: Foreign, placement: Placement) -> bool:
    """Whether every route is closed, or has a plugin that does the annotation's job."""
    replacement = _REPLACEMENTS.get(meaning.purpose)
    of_services = {each.name: each.plugins for each in placement.entities if isinstance(each, Service)}
    return all(
        any(
            replacement and plugin.enabled and not plugin.consumer and replacement.fullmatch(plugin.name)
            for plugin in (*route.plugins, *of_services.get(route.service or "", ()))
        )
        for route in placement.entities
        if isinstance(route, Route) and (route.service or route.handling.redirect)
    )


def _closed(placement: Placement, has_regexes: bool) -> tuple[Entity, ...]:
    entities: list[Entity] = []
    for entity in placement.entities:
        if not isinstance(entity, Route):
            entities.append(entity)
            continue
        entities.append(entity.closed())
        kind, text = entity.match.path
        # The other controller would read such a path as a regex, whose requests must not reach an open route.
        is_meant_as_regex = has_regexes and kind != "regex" and re.search(r"[(\[*+?$|]", text)
        if is_meant_as_regex and (start := literal_start(text)):
            entities.append(entity.closed().with_path(start))
    return tuple(dict.fromkeys(entities))


def _of_service(service: core.Service) -> Iterator[str]:
    for name, meaning in foreign_annotations(service):
        yield f"annotation {name} of {service.key} has no effect: use {meaning.instead}"
    for name in sorted(filter(_ROUTE_GUARDS.fullmatch, service.metadata.annotations)):
        advice = f"write {PREFIX}plugins" if name.endswith("/plugin") else "put it on the route"
        yield f"annotation {name} of {service.key} has no effect: {advice}"


def _of_services(view: View, outcome: Outcome) -> Iterator[str]:
    """A Service may serve another controller's routes too, so nothing on it closes ours."""
    for key in sorted(outcome.uses):
        if key.kind != "Service" or not isinstance(service := view.peek(key), core.Service):
            continue
        if service.metadata.annotations:
            yield from _of_service(service)
        if outcome.resource.key.kind == "Ingress" and PREFIX + "protocol" not in service.metadata.annotations:
            for policy in policies_of(view, key.namespace, key.name)[:1]:
                yield (
                    f"{policy} has no effect on an Ingress, whose requests reach {key} in plain text: "
                    f"use {PREFIX}protocol and {PREFIX}tls-verify on the Service"
                )
