"""Decides what is served for one object: itself, its last accepted version, or a refusal."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from controlplane.model import backends
from controlplane.model.entity import Entity
from controlplane.model.routes import Route, StreamRoute
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.resources.routes import AnyRoute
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
from controlplane.translate.core.view import NotYetKnown, Steps, View, in_steps
from controlplane.translate.core.weights import raises_a_weight
from controlplane.translate.costs.closing import open_services_of
from controlplane.translate.costs.enforcement import within_limits
from controlplane.translate.costs.limits import NO_USE
from controlplane.translate.costs.outgrown import (
    PLUGIN_KINDS,
    earlier_configs,
    told_if_outgrown,
    with_configs,
)
from controlplane.translate.costs.regexes import NO_REGEXES, Priced, has_free_conditions, small_regexes
from controlplane.translate.costs.withholding import withhold, withholding_of
from controlplane.util.bugs import describe_bug

# One that can take long gives its outcome in steps.
Translate = Callable[[View, Any], Outcome | Steps[Outcome | None] | None]
Unsupported = Callable[[Entity], str | None]
Part = Entity | UpstreamRef

# These are served as parts of other objects, and are held to the limits where they are built.
_PARTS = ("KongPlugin", "KongClusterPlugin", "KongUpstreamPolicy")
_FEW_PARTS = 8


def judge_with(view: View, key: Key, translate: Translate, unsupported: Unsupported) -> Steps[Outcome | None]:
    outcome = yield from _judge(view, key, translate, unsupported)
    if outcome is None:
        return None
    if (withheld := withholding_of(view, outcome)) is None:
        return told_if_outgrown(view, outcome) if key.kind in PLUGIN_KINDS else outcome
    # Routes are closed only if a global plugin has no other version, so if it has one, that must be served.
    is_part = key.kind in _PARTS
    accepted, earlier = view.fact(LastAccepted, key) if withheld.falls_back or is_part else None, None
    if accepted and accepted.resource.metadata.uid == outcome.resource.metadata.uid:
        earlier = yield from _attempt(view, accepted.resource, translate, unsupported)
    if earlier and any(fault.effect is Effect.BROKEN for fault in earlier.faults):
        earlier = None
    if earlier and is_part and earlier.version == withheld.version:
        earlier = None
    return (yield from withhold(view, outcome, earlier, withheld))


def _judge(view: View, key: Key, translate: Translate, unsupported: Unsupported) -> Steps[Outcome | None]:
    resource = view.peek(key)
    current = (yield from _attempt(view, resource, translate, unsupported)) if resource else None
    if current is None:
        return None
    is_broken = {fault.effect for fault in current.faults} == {Effect.BROKEN}
    if (
        current.faults
        and not is_broken
        and (stalled := (yield from _before_raise(view, current, translate, unsupported)))
    ):
        return stalled
    if not is_broken and current.use == NO_USE:
        return current
    current = yield from _with_accepted_version(view, current, translate, unsupported, is_broken=is_broken)
    if is_broken and not current.fallback and any(each.costly for each in current.faults):
        return (yield from _with_accepted_plugins(view, current, translate, unsupported))
    return current


def _before_raise(
    view: View, current: Outcome, translate: Translate, unsupported: Unsupported
) -> Steps[Outcome | None]:
    """A canary that cannot be served breaks the edit that gives it a weight, and so closes nothing."""
    if not isinstance(current.resource, AnyRoute):
        return None
    accepted = view.fact(LastAccepted, current.resource.key)
    if not (accepted and raises_a_weight(accepted.resource, current.resource)):
        return None
    problems = tuple(
        each._replace(effect=Effect.BROKEN) if each.effect is Effect.CLOSED else each
        for each in current.problems
    )
    broken = replace(current, problems=problems)
    stalled = yield from _with_accepted_version(view, broken, translate, unsupported, is_broken=True)
    return stalled if stalled.fallback else None


def _with_accepted_plugins(
    view: View, current: Outcome, translate: Translate, unsupported: Unsupported
) -> Steps[Outcome]:
    if not (configs := earlier_configs(view, current)):
        return current

    def translate_as_before(view: View, resource: Resource) -> Steps[Outcome | None]:
        return (yield from with_configs((yield from in_steps(translate(view, resource))), configs))

    if (earlier := (yield from _attempt(view, current.resource, translate_as_before, unsupported))) is None:
        return current
    current = replace(current, accepted_use=earlier.use)
    if earlier.faults:
        return current
    kept = (
        Problem(Effect.WARNING, f"the last accepted config of {key} is served") for key in sorted(configs)
    )
    return replace(
        current,
        placements=earlier.placements,
        problems=(*current.problems, *kept),
        outgrown=tuple(sorted(configs)),
    )


def _with_accepted_version(
    view: View, current: Outcome, translate: Translate, unsupported: Unsupported, *, is_broken: bool
) -> Steps[Outcome]:
    resource = current.resource
    accepted = view.fact(LastAccepted, resource.key)
    if accepted is None or accepted.resource.metadata.uid != current.resource.metadata.uid:
        return current
    if accepted.resource == resource:
        return current
    if (earlier := (yield from _attempt(view, accepted.resource, translate, unsupported))) is None:
        return current
    # Broken or not, so that what it asks for does not depend on what it is given.
    current = replace(current, accepted_use=earlier.use, contenders=current.contenders + earlier.contenders)
    if not is_broken or any(fault.effect is Effect.BROKEN for fault in earlier.faults):
        return current
    # A plugin that is attached and cannot be served takes effect at once, as a missing one does.
    if any(each.costly for each in current.faults) and any(
        each.kind == "KongPlugin" for each in current.uses - earlier.uses
    ):
        return current
    return replace(
        current, placements=earlier.placements, uses=current.uses | earlier.uses, fallback=accepted.resource
    )


def _attempt(
    view: View, resource: Resource, translate: Translate, unsupported: Unsupported
) -> Steps[Outcome | None]:
    if (translated := (yield from _translate(view, resource, translate))) is None:
        return None
    outcome, regexes = translated
    parts = [part for each in outcome.placements for part in (*each.entities, *each.upstreams)]
    rejection = view.fact(Rejection, resource.key)
    whole = rejection.cause if rejection and rejection.version == outcome.version else None
    whole = whole or whole_refusal(view, outcome)
    problems: list[Problem] = []

    def is_refused(part: Part) -> bool:
        if isinstance(part, Route) and (cause := regexes.fault_of(part)):
            problems.append(Problem(Effect.BROKEN, cause, costly=True))
        elif not isinstance(part, UpstreamRef) and (cause := _unsupported_or_bug(unsupported, part)):
            problems.append(Problem(Effect.BROKEN, cause))
        elif cause := refusal_of(view, outcome, part):
            problems.append(Problem(Effect.BROKEN, cause, rejected=True))
        return cause is not None

    if whole:
        problems.append(Problem(Effect.BROKEN, whole, rejected=True))
    refused = set()
    for part in parts:
        if whole or is_refused(part):
            refused.add(part)
        if len(parts) > _FEW_PARTS:
            yield
    if not problems:
        return outcome
    affordable = small_regexes(view)

    def stand_in(route: Route) -> Route | None:
        """For a regex that the proxy is not to run, or cannot."""
        if not regexes.fault_of(route):
            start = literal_start(route.match.path.value)
            return start and route.closed().with_path(start)
        return affordable(route.closed()) if has_free_conditions(route) else None

    placements = []
    for placement in outcome.placements:
        placements.append((yield from _without(placement, refused, is_refused, stand_in)))
    return replace(
        outcome, placements=tuple(placements), problems=tuple(dict.fromkeys((*outcome.problems, *problems)))
    )


def _translate(view: View, resource: Resource, translate: Translate) -> Steps[tuple[Outcome, Priced] | None]:
    if isinstance(resource, Unreadable):
        cause = f"it cannot be read: {resource.cause}"
    else:
        try:
            if resource.key.kind in _PARTS:
                outcome = yield from in_steps(translate(view, resource))
                return (outcome, NO_REGEXES) if outcome else None
            return (yield from within_limits(view, resource, lambda each: in_steps(translate(view, each))))
        except NotYetKnown:
            raise
        except Invalid as error:
            cause = str(error)
        except Exception as error:
            cause = describe_bug(error)
    return Outcome(version_of(resource), resource, problems=(Problem(Effect.BROKEN, cause),)), NO_REGEXES


def _unsupported_or_bug(unsupported: Unsupported, entity: Entity) -> str | None:
    try:
        return unsupported(entity)
    except Exception as error:
        return describe_bug(error)


def _without(
    placement: Placement,
    refused: set[Part],
    is_refused: Callable[[Part], bool],
    stand_in: Callable[[Route], Route | None],
) -> Steps[Placement]:
    """Drop the refused parts, and close the routes that are refused or have lost their service."""
    upstreams = {ref.name: ref for ref in placement.upstreams if ref not in refused}
    services = {
        entity.name: entity
        for entity in placement.entities
        if isinstance(entity, backends.Service) and entity not in refused and entity.upstream in upstreams
    }
    open_services = open_services_of(placement)
    entities: list[Entity] = []
    for entity in placement.entities:
        orphan = isinstance(entity, Route | StreamRoute) and entity.service and entity.service not in services
        # A route that has lost only a mirror is served without it.
        if isinstance(entity, Route) and any(each.service not in services for each in entity.choices):
            orphan = True
        unusable = isinstance(entity, backends.Service) and entity.name not in services
        if not (entity in refused or orphan or unusable):
            entities.append(entity)
        elif isinstance(entity, Route):
            if not is_refused(closed := entity.closed()):
                entities.append(closed)
            elif (
                _is_guarded_regex(entity, open_services)
                and (wide := stand_in(entity))
                and not is_refused(wide)
            ):
                entities.append(wide)
        yield
    used = dict.fromkeys(upstreams[service.upstream] for service in services.values())
    return Placement(placement.fleet, tuple(entities), tuple(used))


def _is_guarded_regex(route: Route, open_services: set[str]) -> bool:
    """Its requests must be kept off open routes, even if it cannot be run."""
    is_open = not route.plugins and route.service in open_services
    return route.match.path.type == "regex" and not is_open and not route.handling.redirect
