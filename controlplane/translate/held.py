"""What a held route may not lose. It has no owner to watch over it, and what it relies on can still change.

The guards that it had are in an annotation of the version that is held, so every builder judges it alike.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import orjson

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Route, StreamRoute
from controlplane.resources.base import Resource
from controlplane.translate.core.outcome import Effect, Invalid, Outcome, Placement, Problem
from controlplane.translate.core.view import View
from controlplane.translate.kong_crds.plugin_objects import global_plugins

GUARDS_ANNOTATION = "fleetgate.io/held-guards"
EVERY_ROUTE = "*"

Guards = Mapping[str, Sequence[str]]  # Plugins' names, by the requests that they guard.


def guards_of(outcomes: Iterable[Outcome], everywhere: Iterable[str]) -> Guards:
    """`everywhere` names the global guards."""
    found: dict[str, set[str]] = {}
    for placement in (each for outcome in outcomes for each in outcome.placements):
        for route, names in _guarded(placement):
            requests = _requests_of(route)
            found[requests] = found.get(requests, names) & names
    own = {requests: sorted(names) for requests, names in found.items()} if any(found.values()) else {}
    return own | ({EVERY_ROUTE: shared} if (shared := sorted(everywhere)) else {})


def stated_guards(resource: Resource) -> Guards:
    """Raises `Invalid`."""
    try:
        stated = orjson.loads(resource.metadata.annotations.get(GUARDS_ANNOTATION, "{}"))
        return {requests: [str(name) for name in names] for requests, names in stated.items()}
    except (ValueError, TypeError, AttributeError):
        raise Invalid(f"the annotation {GUARDS_ANNOTATION} is Fleetgate's own: remove it") from None


def guard_names(plugins: Iterable[Plugin]) -> set[str]:
    return {plugin.name for plugin in plugins if plugin.is_guard and not plugin.consumer}


def keep_guarded(view: View, outcome: Outcome) -> Outcome:
    """Close the routes that would reach a backend without a guard that they had."""
    if GUARDS_ANNOTATION not in outcome.resource.metadata.annotations:
        return outcome
    required, everywhere = stated_guards(outcome.resource), guard_names(global_plugins(view))
    every_name = {name for names in required.values() for name in names}
    lacking: set[str] = set()
    placements = []
    for placement in outcome.placements:
        exposed: set[Entity] = set()
        for route, names in _guarded(placement):
            needed = {*required.get(_requests_of(route), every_name), *required.get(EVERY_ROUTE, ())}
            if lost := needed - names - everywhere:
                lacking |= lost
                exposed.add(route)
        entities = (
            each.closed() if isinstance(each, Route) and each in exposed else each
            for each in placement.entities
            if isinstance(each, Route) or each not in exposed
        )
        placements.append(replace(placement, entities=tuple(entities)))
    if not lacking:
        return outcome
    cause = f"it was held with {', '.join(sorted(lacking))} ({GUARDS_ANNOTATION}), and is closed without that"
    problems = (*outcome.problems, Problem(Effect.CLOSED, cause))
    return replace(outcome, placements=tuple(placements), problems=problems)


def _guarded(placement: Placement) -> Iterator[tuple[Route | StreamRoute, set[str]]]:
    """Each route to a backend, with its own guards and its service's."""
    services = {each.name: each.plugins for each in placement.entities if isinstance(each, Service)}
    for route in placement.entities:
        if isinstance(route, Route | StreamRoute) and route.service:
            yield route, guard_names((*route.plugins, *services.get(route.service, ())))


def _requests_of(route: Route | StreamRoute) -> str:
    parts: tuple[object, ...]
    if isinstance(route, Route):
        match = route.match
        parts = match.host and match.host.name, match.path, match.methods, match.headers, match.query
    else:
        parts = route.ports, route.snis
    return hashlib.sha256(orjson.dumps(parts, default=tuple)).hexdigest()[:12]
