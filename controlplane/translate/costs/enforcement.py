"""Holds an object to the limits: its lists before it is translated, and the rest before it is rendered."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from controlplane.resources.base import Resource
from controlplane.translate.core.outcome import Effect, Outcome, Placement, Problem, version_of
from controlplane.translate.core.view import Steps, View
from controlplane.translate.costs.closing import closed, closed_apart, every_regex
from controlplane.translate.costs.limits import NO_USE, Use
from controlplane.translate.costs.lists import list_excess, shortened
from controlplane.translate.costs.overlaps import contender_of, own_excess, shared_excess
from controlplane.translate.costs.regexes import Priced, priced, small_regexes
from controlplane.translate.costs.shares import Room, use_excess
from controlplane.translate.costs.sizes import excess_with_regexes, size_excess, size_of
from controlplane.util.bugs import describe_bug


def within_limits(
    view: View, resource: Resource, translate: Callable[[Resource], Steps[Outcome | None]]
) -> Steps[tuple[Outcome, Priced] | None]:
    """The caller is to refuse the routes that have a regex at fault."""
    limits = view.options.limits
    translated = resource
    if cause := list_excess(limits, resource):
        translated = shortened(limits, resource)
        yield  # Each pass over so large an object is a step of its own.
    if (outcome := (yield from translate(translated))) is None:
        return None
    if cause:
        yield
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
    if cause := _first(size_excess(limits, each) for each in sizes):
        causes.append(cause)
        placements, sizes = (yield from closed(limits, placements, every_regex)), []
    # Closed routes can overlap as much as those that they stand for.
    if cause := (yield from own_excess(view, placements)):
        causes.append(cause)
        placements, sizes = (yield from closed_apart(limits, placements)), []
    elif contender := contender_of(view, outcome.version, placements):
        outcome = replace(outcome, contenders=(contender,))
        if cause := shared_excess(view, outcome.resource.key, outcome.version):
            causes.append(cause)
            placements, sizes = (yield from _despite_bugs(closed_apart(limits, placements), causes)), []
    regexes = yield from priced(view, placements)
    placements, use = regexes.placements, Use(regexes.bytes, sum(each.consumer_plugins for each in sizes))
    if use != NO_USE and (cause := use_excess(limits, use, view.fact(Room, outcome.resource.key))):
        causes.append(cause)
        placements = yield from _despite_bugs(closed(limits, placements, small_regexes(view)), causes)
    elif regexes.bytes and (
        cause := _first(excess_with_regexes(limits, each, regexes.bytes) for each in sizes)
    ):
        causes.append(cause)
        placements, use = (yield from closed(limits, placements, small_regexes(view))), NO_USE
    if causes or use != NO_USE:
        problems = (*(Problem(Effect.BROKEN, each, costly=True) for each in causes), *outcome.problems)
        # What could never fit holds no room.
        use = NO_USE if use_excess(limits, use) else use
        outcome = replace(outcome, placements=placements, problems=problems, use=use)
    return outcome, regexes


def _despite_bugs(closing: Steps[tuple[Placement, ...]], causes: list[str]) -> Steps[tuple[Placement, ...]]:
    """An object that failed for want of room would ask for none, get it, and ask again without end."""
    try:
        return (yield from closing)
    except Exception as error:
        causes.append(describe_bug(error))
        return ()


def _first(causes: Iterable[str | None]) -> str | None:
    return next(filter(None, causes), None)
