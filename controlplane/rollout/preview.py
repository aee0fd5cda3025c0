"""Translates objects that are not served, to see what serving them would do."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Host, Match, Route, StreamRoute
from controlplane.resources.base import Key, Resource
from controlplane.runtime.plane import Plane
from controlplane.runtime.renderers import unsupported
from controlplane.runtime.tasks import exhaust
from controlplane.translate.outcome import Outcome
from controlplane.translate.translator import Translator

Outcomes = Mapping[Key, Outcome]


class PluginLoss(NamedTuple):
    route: Key
    plugin: str


class Preview(NamedTuple):
    outcomes: dict[Dialect, Outcomes]
    unfetched: set[Key]  # Secrets and ConfigMaps for want of which some objects have no outcome.
    losses: list[PluginLoss]


class _Rule(NamedTuple):
    key: Key
    fleet: str
    match: Match | None  # None for a stream.
    plugins: frozenset[str]


async def preview(plane: Plane, keys: list[Key], resource_of: Callable[[Key], Resource | None]) -> Preview:
    objects: dict[Key, Resource | None] = {}
    await exhaust(objects.update({key: found}) for key in keys if (found := resource_of(key)))
    result = Preview({}, set(), [])
    losses: set[PluginLoss] = set()
    for dialect, served in list(plane.selection.serving.translators.items()):
        translator = Translator(plane.options.translation, dialect, partial(unsupported, dialect))
        plane.faults.prime(translator.view)
        translator.apply(objects)
        await exhaust(translator.view.settle())
        translator.publish()
        result.outcomes[dialect] = translator.outcomes
        result.unfetched.update(translator.view.awaited)
        unknown = objects.keys() - translator.outcomes.keys() if translator.view.awaited else set()
        await exhaust(find_losses(dict(served.outcomes), translator.outcomes, unknown, losses))
    result.losses.extend(sorted(losses))
    return result


def find_losses(
    before: Outcomes, after: Outcomes, unknown: set[Key], losses: set[PluginLoss]
) -> Iterator[None]:
    old, new = _Table(), _Table()
    yield from old.fill(before)
    yield from new.fill(after)
    for rule in old.rules:
        if rule.plugins and rule.key in unknown:
            losses.update(PluginLoss(rule.key, plugin) for plugin in rule.plugins)
        elif rule.plugins:
            for heir in new.heirs(rule):
                losses.update(PluginLoss(rule.key, plugin) for plugin in rule.plugins - heir.plugins)
        yield
    # A rule that appears takes requests from a broader one, which may stay as it is.
    for rule in new.rules:
        if not any(each.match == rule.match for each in old.of_same_object(rule)):
            for former in old.covering(rule):
                losses.update(PluginLoss(rule.key, plugin) for plugin in former.plugins - rule.plugins)
        yield


class _Table:
    def __init__(self) -> None:
        self.rules: list[_Rule] = []
        self._by_object = defaultdict[Key, list[_Rule]](list)
        self._by_host = defaultdict[Host | None, list[_Rule]](list)

    def fill(self, outcomes: Outcomes) -> Iterator[None]:
        for rule in _rules(outcomes):
            self.rules.append(rule)
            self._by_object[rule.key].append(rule)
            if rule.match:
                self._by_host[rule.match.host].append(rule)
            yield

    def of_same_object(self, rule: _Rule) -> list[_Rule]:
        return [each for each in self._by_object.get(rule.key, ()) if each.fleet == rule.fleet]

    def heirs(self, rule: _Rule) -> list[_Rule]:
        """The rules that stand in its place: its own, or else a broader one that its requests fall to."""
        own = self.of_same_object(rule)
        same = [each for each in own if each.match == rule.match]
        return same if same or not rule.match else self.covering(rule) or own

    def covering(self, rule: _Rule) -> list[_Rule]:
        """The narrowest rules that match its requests."""
        if not (match := rule.match):
            return []
        parts = match.host.name.split(".") if match.host else []
        wildcards = (
            Host(".".join(["*", *parts[n:]]), one) for n in range(1, len(parts)) for one in (True, False)
        )
        for host in (match.host, *wildcards, None):
            broader = [
                (len(each.match.path.value), each)
                for each in self._by_host.get(host, ())
                if each.match and each.fleet == rule.fleet and _covers(each.match, match)
            ]
            if broader:
                longest = max(length for length, _ in broader)
                return [each for length, each in broader if length == longest]
        return []


def _covers(broad: Match, narrow: Match) -> bool:
    is_prefix = broad.path.type in ("prefix", "starts_with")
    return broad.path == narrow.path or (is_prefix and narrow.path.value.startswith(broad.path.value))


def _rules(outcomes: Outcomes) -> Iterator[_Rule]:
    """Those that lead to a backend, each with its own plugins, its Service's and the global ones."""
    everywhere = [
        entity
        for key, outcome in outcomes.items()
        if key.kind == "KongClusterPlugin"
        for placement in outcome.placements
        for entity in placement.entities
        if isinstance(entity, Plugin)
    ]
    for key, outcome in outcomes.items():
        for placement in outcome.placements:
            services = {each.name: each.plugins for each in placement.entities if isinstance(each, Service)}
            for route in placement.entities:
                if isinstance(route, Route | StreamRoute) and route.service:
                    plugins = (*route.plugins, *services.get(route.service, ()), *everywhere)
                    match = route.match if isinstance(route, Route) else None
                    yield _Rule(
                        key, placement.fleet, match, frozenset(it.name for it in plugins if it.enabled)
                    )
