"""Holds an object to the limits: its lists before it is translated, and the rest before it is rendered."""

from collections.abc import Callable
from dataclasses import replace

from controlplane.model.routes import Route
from controlplane.resources.base import Resource
from controlplane.translate.core.outcome import Effect, Outcome, Placement, Problem, version_of
from controlplane.translate.core.view import Steps, View
from controlplane.translate.costs.closing import closed, closed_apart, every_regex
from controlplane.translate.costs.limits import NO_USE, Use
from controlplane.translate.costs.lists import list_excess, shortened
from controlplane.translate.costs.regexes import Priced, priced, small_regexes
from controlplane.translate.costs.shares import Room, use_excess
from controlplane.translate.costs.sizes import size_excess, size_of


def within_limits(
    view: View, resource: Resource, translate: Callable[[Resource], Steps[Outcome | None]]
) -> Steps[tuple[Outcome, Priced] | None]:
    """The caller is to refuse the routes that have a regex at fault."""
    limits = view.options.limits
    cause = list_excess(limits, resource)
    if (outcome := (yield from translate(shortened(limits, resource) if cause else resource))) is None:
        return None
    if cause:
        # The list may be a guard, or hide one.
        placements = yield from closed(limits, outcome.placements, every_regex, guarded_only=False)
        problems = (Problem(Effect.BROKEN, cause, costly=True), *outcome.faults)
        version = version_of(resource, [outcome.version])
        outcome = replace(
            outcome, resource=resource, version=version, placements=placements, problems=problems
        )
    return (yield from _charged(view, outcome))


def _charged(view: View, outcome: Outcome) -> Steps[tuple[Outcome, Priced]]:
    limits, placements, causes = view.options.limits, outcome.placements, []
    sizes = [size_of((*each.entities, *each.upstreams)) for each in placements]
    if cause := next(filter(None, (size_excess(limits, each) for each in sizes)), None):
        causes.append(cause)
        placements, sizes = (yield from closed(limits, placements, every_regex)), []
    # Closed routes can overlap as much as those that they stand for.
    if cause := (yield from _overlap_excess(view, placements)):
        causes.append(cause)
        placements, sizes = (yield from closed_apart(limits, placements)), []
    regexes = yield from priced(view, placements)
    placements, use = regexes.placements, Use(regexes.bytes, sum(each.consumer_plugins for each in sizes))
    if use != NO_USE and (cause := use_excess(limits, use, view.fact(Room, outcome.resource.key))):
        causes.append(cause)
        placements = yield from closed(limits, placements, small_regexes(view))
    if causes or use != NO_USE:
        problems = (*(Problem(Effect.BROKEN, each, costly=True) for each in causes), *outcome.problems)
        # What could never fit holds no room.
        use = NO_USE if use_excess(limits, use) else use
        outcome = replace(outcome, placements=placements, problems=problems, use=use)
    return outcome, regexes


def _overlap_excess(view: View, placements: tuple[Placement, ...]) -> Steps[str | None]:
    limits, pairs = view.options.limits, 0
    finding = "at least {} pairs of its routes overlap, which this proxy's router cannot order by itself"
    for placement in placements:
        if len(placement.entities) ** 2 > limits.object_overlaps:
            routes = [each for each in placement.entities if isinstance(each, Route)]
            for more in view.lowering.comparisons(routes):
                pairs += more
                if cause := limits.excess("object_overlaps", pairs, finding):
                    return cause
                yield
    return None
