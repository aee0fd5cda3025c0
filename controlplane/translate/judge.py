"""Decides what is served for one object: itself, its last accepted version, or a refusal."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from controlplane.model import backends
from controlplane.model.entity import Entity
from controlplane.model.routes import Route, StreamRoute
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.translate import gateway, ingress_kinds
from controlplane.translate.facts import LastAccepted, Rejection
from controlplane.translate.outcome import Effect, Invalid, Outcome, Placement, Problem, version_of
from controlplane.translate.published import translate_publish_service
from controlplane.translate.view import NotYetKnown, View

Unsupported = Callable[[Entity], str | None]

TRANSLATORS: dict[str, Callable[[View, Any], Outcome | None]] = {
    **ingress_kinds.TRANSLATORS,
    **gateway.TRANSLATORS,
}


def judge(view: View, key: Key, unsupported: Unsupported) -> Outcome | None:
    resource = view.peek(key)
    current = resource and _attempt(view, resource, unsupported)
    if current is None or {fault.effect for fault in current.faults} != {Effect.BROKEN}:
        return current
    accepted = view.fact(LastAccepted, key)
    if accepted is None or accepted.resource.metadata.uid != current.resource.metadata.uid:
        return current
    earlier = _attempt(view, accepted.resource, unsupported)
    if earlier is None or any(fault.effect is Effect.BROKEN for fault in earlier.faults):
        return current
    return replace(
        current, placements=earlier.placements, uses=current.uses | earlier.uses, fallback=accepted.resource
    )


def _attempt(view: View, resource: Resource, unsupported: Unsupported) -> Outcome | None:
    outcome = _translate(view, resource)
    if outcome is None:
        return None
    rejection = view.fact(Rejection, resource.key)
    if rejection and rejection.version == outcome.version:
        problem = Problem(Effect.BROKEN, rejection.cause, rejected=True)
        return _without(outcome, lambda _: True, [problem], unsupported)
    causes = {
        entity: cause
        for placement in outcome.placements
        for entity in placement.entities
        if (cause := unsupported(entity))
    }
    if not causes:
        return outcome
    problems = [Problem(Effect.BROKEN, cause) for cause in dict.fromkeys(causes.values())]
    return _without(outcome, causes.__contains__, problems, unsupported)


def _translate(view: View, resource: Resource) -> Outcome | None:
    if isinstance(resource, Unreadable):
        cause = f"it cannot be read: {resource.cause}"
    else:
        try:
            return TRANSLATORS.get(resource.key.kind, translate_publish_service)(view, resource)
        except NotYetKnown:
            raise
        except Invalid as error:
            cause = str(error)
        except Exception as error:
            # A bug of ours must not reach other objects. Its text could quote a Secret, so name its place.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{PurePath(frame.filename).name}:{frame.lineno}"
            cause = f"Fleetgate failed on it ({type(error).__name__} at {place}); please report this"
    return Outcome(resource, version_of(resource), problems=(Problem(Effect.BROKEN, cause),))


def _without(
    outcome: Outcome, refused: Callable[[Entity], bool], problems: list[Problem], unsupported: Unsupported
) -> Outcome:
    """Drop the refused entities, and close the routes that are refused or have lost their service."""
    placements = []
    for placement in outcome.placements:
        kept = [entity for entity in placement.entities if not refused(entity)]
        services = {entity.name for entity in kept if isinstance(entity, backends.Service)}
        entities: list[Entity] = []
        for entity in placement.entities:
            orphan = isinstance(entity, Route | StreamRoute) and entity.service not in (None, *services)
            if not (refused(entity) or orphan):
                entities.append(entity)
            elif isinstance(entity, Route) and not unsupported(closed := entity.closed()):
                entities.append(closed)
        upstreams = placement.upstreams if services else ()
        placements.append(Placement(placement.fleet, tuple(entities), upstreams))
    return replace(outcome, placements=tuple(placements), problems=(*outcome.problems, *problems))
