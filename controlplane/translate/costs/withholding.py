"""What is served for an object that a proxy has no room for, or dies on. It never opens a guard."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.plugins import Consumer
from controlplane.model.routes import Route
from controlplane.model.tls import Listener
from controlplane.resources.base import Key
from controlplane.translate.core.facts import Withheld
from controlplane.translate.core.outcome import Effect, Outcome, Placement, Problem
from controlplane.translate.core.view import Steps, View
from controlplane.translate.costs.closing import closed, every_regex
from controlplane.translate.costs.regexes import small_regexes
from controlplane.translate.costs.sizes import size_of


def whole_namespace(name: str) -> Key:
    """Withheld under this key, a namespace has no open route, so none of its own to fall through to."""
    return Key("Namespace", "", name)


def weight_of(outcome: Outcome) -> int:
    return max((size_of((*each.entities, *each.upstreams)).bytes for each in outcome.placements), default=0)


def withholding_of(view: View, outcome: Outcome) -> Withheld | None:
    key = outcome.resource.key
    if (whole := view.derive(_of_namespace, key.namespace)) and weight_of(outcome):
        return whole
    own = view.fact(Withheld, key)
    if own is None or own.version == outcome.version:
        return own
    # Routes know a withheld plugin by its version alone, and would not close for a global one that is gone.
    return own if key.kind != "KongClusterPlugin" and 0 < own.weight <= weight_of(outcome) else None


def _of_namespace(view: View, name: str) -> Withheld | None:
    """Derived, so that an edit of the Namespace itself has none of its objects judged again."""
    return view.fact(Withheld, whole_namespace(name))


def withhold(view: View, outcome: Outcome, earlier: Outcome | None, fact: Withheld) -> Steps[Outcome]:
    """`earlier` is the last accepted version, if that is to be served."""
    problems = (Problem(Effect.BROKEN, fact.cause, rejected=True), *outcome.problems)
    if earlier is None:
        # A listener may ask clients for certificates.
        bare = tuple(
            Placement(each.fleet, tuple(it for it in each.entities if isinstance(it, Listener)))
            for each in outcome.placements
        )
        has_room = fact.version or outcome.resource.seniority <= fact.closes_until
        guarded = outcome.placements if has_room else ()
        placements = _joined(bare, (yield from _closed(view, guarded, fact)))
        return replace(outcome, placements=placements, problems=problems, fallback=None)
    before = dict(_guards_of(earlier))
    tightened = {slot for slot, guards in _guards_of(outcome) if guards - before.get(slot, frozenset())}
    tightened |= _revoking(outcome, earlier)
    kept = tuple(replace(each, entities=tuple(_kept(each, tightened))) for each in earlier.placements)
    new = tightened - before.keys()
    added = tuple(
        replace(each, entities=tuple(it for it in each.entities if _slot(it) in new))
        for each in outcome.placements
    )
    placements = _joined(kept, (yield from _closed(view, added, fact)))
    uses = outcome.uses | earlier.uses
    return replace(outcome, placements=placements, problems=problems, uses=uses, fallback=earlier.resource)


def _closed(view: View, placements: tuple[Placement, ...], fact: Withheld) -> Steps[tuple[Placement, ...]]:
    keeps = small_regexes(view) if fact.is_fatal else every_regex
    return closed(view.options.limits, placements, keeps)


def _guards_of(outcome: Outcome) -> Iterator[tuple[Hashable, frozenset[Key]]]:
    for placement in outcome.placements:
        services = {each.name: each.plugins for each in placement.entities if isinstance(each, Service)}
        for each in placement.entities:
            if hasattr(each, "plugins") and not isinstance(each, Service):
                plugins = (*each.plugins, *services.get(getattr(each, "service", None) or "", ()))
                guards = {plugin.origin.key for plugin in plugins if plugin.is_guard}
                if isinstance(each, Route) and not (each.service or each.handling.redirect):
                    guards.add(each.origin.key)  # Being closed is a guard too.
                yield _slot(each), frozenset(guards)


def _revoking(outcome: Outcome, earlier: Outcome) -> set[Hashable]:
    """The consumers that have lost a credential or a name."""
    now = {each.name: each for it in outcome.placements for each in it.entities if isinstance(each, Consumer)}
    return {
        _slot(each)
        for placement in earlier.placements
        for each in placement.entities
        if isinstance(each, Consumer)
        if each.name not in now or set(each.credentials) - set(now[each.name].credentials)
    }


def _kept(placement: Placement, tightened: set[Hashable]) -> Iterator[Entity]:
    for each in placement.entities:
        if _slot(each) not in tightened:
            yield each
        elif isinstance(each, Route):
            yield each.closed()


def _slot(entity: Entity) -> Hashable:
    return entity.match if isinstance(entity, Route) else (type(entity).__name__, entity.name)


def _joined(placements: tuple[Placement, ...], more: tuple[Placement, ...]) -> tuple[Placement, ...]:
    by_fleet = {each.fleet: each for each in placements}
    for each in more:
        own = by_fleet.get(each.fleet, Placement(each.fleet))
        by_fleet[each.fleet] = replace(own, entities=(*own.entities, *each.entities))
    return tuple(by_fleet.values())
