"""Limits the pairs of routes that a router needs compared, in one object and in its whole namespace.

A namespace's objects are let in oldest first, so what an object gets depends on older ones alone.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from controlplane.model.lowering import Comparisons
from controlplane.model.routes import Match, Route
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Contender, Outcome, Placement
from controlplane.translate.core.view import Steps, View

_LONG_PATH = 64  # Shorter plain paths cannot be nested deep.
_FREE_PAIRS = 4  # For each route, so that size alone passes no limit.
_UNORDERED = "which this proxy's router cannot order by itself"

_Routes = list[tuple[str, Route]]  # With their fleets.


@dataclass(frozen=True, slots=True)
class Crowded:
    """A fact about an object: the versions of it that older objects leave no room for."""

    versions: frozenset[str]


def own_excess(view: View, placements: tuple[Placement, ...]) -> Steps[str | None]:
    limits, pairs = view.options.limits, 0.0
    for placement in placements:
        routes = [each for each in placement.entities if isinstance(each, Route)]
        most = len(routes) * sum(each.match.bulk for each in routes) if len(routes) > 1 else 0
        if 2 * most > limits.object_overlaps and (comparisons := view.lowering.comparisons()):
            for route in routes:
                pairs += comparisons.count_in(route)
                finding = f"at least {{}} pairs of its routes overlap, {_UNORDERED}"
                if cause := limits.excess("object_overlaps", int(pairs), finding):
                    return cause
                yield
    return None


def contender_of(view: View, version: str, placements: tuple[Placement, ...]) -> Contender | None:
    """None for an object whose routes can each overlap only a few others, and is never refused for that."""
    if view.capabilities.has_full_router:
        return None
    reach = sum(
        each.match.bulk
        for placement in placements
        for each in placement.entities
        if isinstance(each, Route) and not each.kic and not _is_plain(each.match)
    )
    return Contender(version, placements, reach) if reach else None


def shared_excess(view: View, key: Key, version: str) -> str | None:
    if (crowded := view.fact(Crowded, key)) is None or version not in crowded.versions:
        return None
    return _lack_of_room(view)


def _lack_of_room(view: View) -> str:
    return (
        f"with the other objects of its namespace, too many pairs of routes overlap, {_UNORDERED}, "
        f"and the limit for a namespace is {view.options.limits.stated('namespace_overlaps')}"
    )


def _is_plain(match: Match) -> bool:
    if match.methods or match.headers or match.snis or match.host is None or match.host.is_wildcard:
        return False
    return match.path.type != "regex" and len(match.path.value) <= _LONG_PATH


class _Tally:
    def __init__(self, view: View) -> None:
        self.pairs = 0.0
        self.held: dict[Key, _Routes] = {}
        self._view = view
        self._fleets: dict[str, Comparisons] = {}

    def add(self, key: Key, routes: _Routes, most: float) -> Steps[bool]:
        """Whether they fit. If not, it holds only some of them."""
        held = self.held[key] = []
        for fleet, route in routes:
            if comparisons := self._fleets.get(fleet) or self._view.lowering.comparisons():
                self.pairs += self._fleets.setdefault(fleet, comparisons).count_in(route)
                held.append((fleet, route))
            if self.pairs > most:
                return False
            yield
        return True

    def remove(self, key: Key) -> Steps[None]:
        for fleet, route in reversed(self.held.pop(key, [])):
            self.pairs -= self._fleets[fleet].count_out(route)
            yield


@dataclass(slots=True)
class _Namespace:
    outcomes: dict[Key, Outcome] = field(default_factory=dict)
    routes: int = 0
    reach: int = 0
    tally: _Tally | None = None  # Of all its routes, while they are counted and all fit.
    changed: set[Key] = field(default_factory=set)  # Since the tally.
    crowded: set[Key] = field(default_factory=set)
    work: Steps[None] | None = None


class Crowds:
    def __init__(self, view: View) -> None:
        self._view = view
        self._namespaces = defaultdict[str, _Namespace](_Namespace)

    def note(self, key: Key, outcome: Outcome | None) -> None:
        """Given each new outcome, it has the view's `Crowded` facts brought up to date."""
        if self._view.capabilities.has_full_router:
            return
        namespace = self._namespaces[key.namespace]
        before = namespace.outcomes.pop(key, None)
        for each, sign in ((before, -1), (outcome, 1)):
            if each:
                namespace.routes += sign * len(_routes(each.contenders[0] if each.contenders else each))
                namespace.reach += sign * sum(it.reach for it in each.contenders)
        if outcome:
            namespace.outcomes[key] = outcome
        if namespace.tally or namespace.crowded or namespace.work or self._may_pass(namespace):
            if _asked(before) != _asked(outcome):
                namespace.changed.add(key)
                namespace.work = None
                self._view.when_settled(self._step, key.namespace)
        elif not namespace.outcomes:
            del self._namespaces[key.namespace]

    def warning_for(self, outcome: Outcome) -> str | None:
        """For a proposed object. Whether it fits is known only once its whole namespace is counted again."""
        namespace = self._namespaces.get(outcome.resource.key.namespace)
        if not (outcome.contenders and namespace and namespace.crowded):
            return None
        return f"it may not be served, as some objects now are not: {_lack_of_room(self._view)}"

    def _may_pass(self, namespace: _Namespace) -> bool:
        """Most namespaces cannot, and their routes are never looked at."""
        return 2 * namespace.reach * namespace.routes > self._view.options.limits.namespace_overlaps

    def _step(self, name: str) -> None:
        namespace = self._namespaces[name]
        namespace.work = namespace.work or self._count(namespace)
        if next(namespace.work, True):
            namespace.work = None
        else:
            self._view.when_settled(self._step, name)

    def _count(self, namespace: _Namespace) -> Steps[None]:
        """It may be dropped at any step, and then leaves no tally."""
        tally, namespace.tally = namespace.tally, None
        changed, namespace.changed = namespace.changed, set()
        refused: dict[Key, set[str]] = {}
        if self._may_pass(namespace):
            most = self._view.options.limits.namespace_overlaps + _FREE_PAIRS * namespace.routes
            if not (tally and (yield from _updated(tally, namespace, changed, most))):
                tally = _Tally(self._view)
                refused = yield from _let_in(tally, namespace, most)
            namespace.tally = None if refused else tally
        for key in namespace.crowded | refused.keys():
            self._view.set_fact(Crowded, key, Crowded(frozenset(refused[key])) if key in refused else None)
        namespace.crowded = set(refused)


def _updated(tally: _Tally, namespace: _Namespace, changed: set[Key], most: int) -> Steps[bool]:
    """Whether all still fit, even if every version of the changed objects were served."""
    for key in changed:
        yield from tally.remove(key)
    for outcome in filter(None, map(namespace.outcomes.get, changed)):
        routes = [route for each in _versions(outcome) for route in _routes(each)]
        if not (yield from tally.add(outcome.resource.key, routes, most)):
            return False
    return tally.pairs <= most


def _let_in(tally: _Tally, namespace: _Namespace, most: float) -> Steps[dict[Key, set[str]]]:
    """Returns the versions that are left out."""
    refused: dict[Key, set[str]] = {}
    spent = 0.0  # On trying those. Else each of many could take as long as all that fit.
    for outcome in sorted(namespace.outcomes.values(), key=_place_in_queue):
        key, before, fitting = outcome.resource.key, tally.pairs, []
        versions = _versions(outcome)
        for number, each in enumerate(versions):
            routes = _routes(each)
            room = max(most - spent, before + _FREE_PAIRS * len(routes)) if each.reach else float("inf")
            if (yield from tally.add(key, routes, room)):
                fitting.append((tally.pairs, number))
            else:
                refused.setdefault(key, set()).add(each.version)
                spent += tally.pairs - before if number == len(versions) - 1 else 0
            if len(versions) > 1 or not fitting:
                yield from tally.remove(key)
        if len(versions) > 1 and fitting:  # Either may be the one that is served.
            yield from tally.add(key, _routes(versions[max(fitting)[1]]), float("inf"))
    return refused


def _place_in_queue(outcome: Outcome) -> tuple[object, ...]:
    return bool(outcome.contenders), outcome.resource.seniority, outcome.resource.key


def _versions(outcome: Outcome) -> tuple[Contender, ...]:
    return outcome.contenders or (Contender(outcome.version, outcome.placements, 0),)


def _asked(outcome: Outcome | None) -> object:
    return (
        [(each.version, routes) for each in _versions(outcome) if (routes := _routes(each))]
        if outcome
        else []
    )


def _routes(contender: Contender | Outcome) -> _Routes:
    return [
        (each.fleet, it) for each in contender.placements for it in each.entities if isinstance(it, Route)
    ]
