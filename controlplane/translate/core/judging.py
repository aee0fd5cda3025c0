"""Decides what is served for one object: itself, its last accepted version, or a refusal."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from controlplane.model import backends
from controlplane.model.entity import Entity
from controlplane.model.routes import Route, StreamRoute
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.translate.core.facts import LastAccepted, Rejection
from controlplane.translate.core.outcome import (
    Effect,
    Invalid,
    Outcome,
    Placement,
    Problem,
    UpstreamRef,
    version_of,
)
from controlplane.translate.core.patterns import literal_start
from controlplane.translate.core.refusals import refusal_of, whole_refusal
from controlplane.translate.core.view import NotYetKnown, View
from controlplane.util.bugs import describe_bug

Translate = Callable[[View, Any], Outcome | None]
Unsupported = Callable[[Entity], str | None]
Part = Entity | UpstreamRef


def judge_with(view: View, key: Key, translate: Translate, unsupported: Unsupported) -> Outcome | None:
    resource = view.peek(key)
    current = _attempt(view, resource, translate, unsupported) if resource else None
    if current is None or {fault.effect for fault in current.faults} != {Effect.BROKEN}:
        return current
    accepted = view.fact(LastAccepted, key)
    if accepted is None or accepted.resource.metadata.uid != current.resource.metadata.uid:
        return current
    earlier = _attempt(view, accepted.resource, translate, unsupported)
    if earlier is None or any(fault.effect is Effect.BROKEN for fault in earlier.faults):
        return current
    return replace(
        current, placements=earlier.placements, uses=current.uses | earlier.uses, fallback=accepted.resource
    )


def _attempt(
    view: View, resource: Resource, translate: Translate, unsupported: Unsupported
) -> Outcome | None:
    outcome = _translate(view, resource, translate)
    if outcome is None:
        return None
    parts = [part for each in outcome.placements for part in (*each.entities, *each.upstreams)]
    rejection = view.fact(Rejection, resource.key)
    whole = rejection.cause if rejection and rejection.version == outcome.version else None
    whole = whole or whole_refusal(view, outcome)
    problems: list[Problem] = []

    def is_refused(part: Part) -> bool:
        if not isinstance(part, UpstreamRef) and (cause := _unsupported_or_bug(unsupported, part)):
            problems.append(Problem(Effect.BROKEN, cause))
        elif cause := refusal_of(view, outcome, part):
            problems.append(Problem(Effect.BROKEN, cause, rejected=True))
        return cause is not None

    if whole:
        problems.append(Problem(Effect.BROKEN, whole, rejected=True))
    refused = set(parts if whole else filter(is_refused, parts))
    if not problems:
        return outcome
    placements = tuple(_without(placement, refused, is_refused) for placement in outcome.placements)
    return replace(
        outcome, placements=placements, problems=tuple(dict.fromkeys((*outcome.problems, *problems)))
    )


def _translate(view: View, resource: Resource, translate: Translate) -> Outcome | None:
    if isinstance(resource, Unreadable):
        cause = f"it cannot be read: {resource.cause}"
    else:
        try:
            return translate(view, resource)
        except NotYetKnown:
            raise
        except Invalid as error:
            cause = str(error)
        except Exception as error:
            cause = describe_bug(error)
    return Outcome(resource, version_of(resource), problems=(Problem(Effect.BROKEN, cause),))


def _unsupported_or_bug(unsupported: Unsupported, entity: Entity) -> str | None:
    try:
        return unsupported(entity)
    except Exception as error:
        return describe_bug(error)


def _without(placement: Placement, refused: set[Part], is_refused: Callable[[Part], bool]) -> Placement:
    """Drop the refused parts, and close the routes that are refused or have lost their service."""
    upstreams = {ref.name: ref for ref in placement.upstreams if ref not in refused}
    services = {
        entity.name: entity
        for entity in placement.entities
        if isinstance(entity, backends.Service) and entity not in refused and entity.upstream in upstreams
    }
    entities: list[Entity] = []
    for entity in placement.entities:
        orphan = isinstance(entity, Route | StreamRoute) and entity.service not in (None, *services)
        unusable = isinstance(entity, backends.Service) and entity.name not in services
        if not (entity in refused or orphan or unusable):
            entities.append(entity)
        elif isinstance(entity, Route):
            if not is_refused(closed := entity.closed()):
                entities.append(closed)
            elif (start := _guarded_start(entity, placement)) and not is_refused(start):
                entities.append(start)
    used = dict.fromkeys(upstreams[service.upstream] for service in services.values())
    return Placement(placement.fleet, tuple(entities), tuple(used))


def _guarded_start(route: Route, placement: Placement) -> Route | None:
    """For a regex that the proxy cannot run: keep the likely requests of a guarded route off open ones."""
    kind, pattern = route.match.path
    if kind != "regex" or not (start := literal_start(pattern)):
        return None
    is_open = not route.plugins and any(
        isinstance(each, backends.Service) and each.name == route.service and not each.plugins
        for each in placement.entities
    )
    return None if is_open or route.handling.redirect else route.closed().with_path(start)
