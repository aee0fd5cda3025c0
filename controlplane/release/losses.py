"""Finds requests that go through a plugin now, and would reach a backend without it after a change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from controlplane.model.backends import Service
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Host, Match, Path, Route, StreamRoute
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.patterns import literal_start
from controlplane.translate.ingress.unheeded import lost_guards

Outcomes = Mapping[Key, Outcome]
_ROOT = Path("prefix", "/")


class PluginLoss(NamedTuple):
    route: Key
    plugin: str


class _Rule(NamedTuple):
    key: Key
    fleet: str
    match: Match | None  # None for a stream.
    plugins: frozenset[str]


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
            if not new.has(rule):
                for heir in new.shadowed_by(rule, old):
                    losses.update(PluginLoss(rule.key, plugin) for plugin in rule.plugins - heir.plugins)
        yield
    # A revision stored by an earlier release lacks other controllers' annotations, and would open the route.
    for key in before.keys() & after.keys():
        losses.update(PluginLoss(key, f"for {name}") for name in lost_guards(before[key], after[key]))
        yield
    # A rule that appears takes requests from a broader one, which may stay as it is.
    for rule in new.rules:
        if not old.has(rule):
            for former in (*old.covering(rule), *old.shadowed_by(rule, new)):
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

    def has(self, rule: _Rule) -> bool:
        return any(each.match == rule.match for each in self.of_same_object(rule))

    def heirs(self, rule: _Rule) -> list[_Rule]:
        """The rules that stand in its place: its own, or else a broader one that its requests fall to."""
        own = self.of_same_object(rule)
        same = [each for each in own if each.match == rule.match]
        return same if same or not rule.match else self.covering(rule) or own

    def covering(self, rule: _Rule) -> list[_Rule]:
        """The narrowest rules that match its requests, and the regexes before them that may."""
        if not (match := rule.match):
            return []
        found: list[_Rule] = []
        for rank, hosts in enumerate(_hosts_over(match.host)):
            # A regex of its own host ranks before a prefix, so it neither gains nor loses by one.
            if rank or match.path.type in ("exact", "regex"):
                found += (
                    each
                    for each, path in self._paths(hosts, rule.fleet)
                    if path.type == "regex" and _covers(_reach(path), match.path)
                )
            if narrowest := self._narrowest(hosts, rule.fleet, match.path):
                return found + narrowest
        return found

    def shadowed_by(self, rule: _Rule, home: "_Table") -> Iterator[_Rule]:
        """The rules that `rule` takes requests from in `home` by its rank: one for each set of plugins.

        The host ranks before the path, so `a.test/` takes requests from `*.test/admin`. So does a regex from
        the prefixes of its own host.
        """
        if not (match := rule.match):
            return
        own, *broader = _hosts_over(match.host)
        is_regex, reach, seen = match.path.type == "regex", _reach(match.path), {rule.plugins}
        rivals = [rival for hosts in broader for rival in self._paths(hosts, rule.fleet)]
        if is_regex:
            rivals += ((each, path) for each, path in self._paths(own, rule.fleet) if path.type != "exact")
        for each, path in rivals:
            if each.plugins in seen or not _covers(reach, path):
                continue
            wins = is_regex or rule in home._narrowest(own, rule.fleet, path)
            if wins and each in self.covering(rule._replace(match=replace(match, path=path))):
                seen.add(each.plugins)
                yield each

    def _narrowest(self, hosts: list[Host | None], fleet: str, path: Path) -> list[_Rule]:
        broader = [(len(own.value), each) for each, own in self._paths(hosts, fleet) if _covers(own, path)]
        longest = max((length for length, _ in broader), default=0)
        return [each for length, each in broader if length == longest]

    def _paths(self, hosts: list[Host | None], fleet: str) -> Iterator[tuple[_Rule, Path]]:
        for host in hosts:
            for each in self._by_host.get(host, ()):
                if each.match and each.fleet == fleet:
                    yield each, each.match.path


def _reach(path: Path) -> Path:
    """All that the path may match."""
    return literal_start(path.value) or _ROOT if path.type == "regex" else path


def _hosts_over(host: Host | None) -> list[list[Host | None]]:
    """The hosts that match its requests, narrowest first, with those that rank alike together."""
    if host is None:
        return [[None]]
    labels = host.name.split(".")
    ranks: list[list[Host | None]] = [] if host.is_wildcard else [[host]]
    for dropped in range(1, len(labels)):
        name = ".".join(["*", *labels[dropped:]])
        ranks.append([Host(name), Host(name, one_label=True)] if dropped == 1 else [Host(name)])
    return [*ranks, [None]]


def _covers(broad: Path, narrow: Path) -> bool:
    if broad in (narrow, _ROOT):
        return True
    value = narrow.value.removeprefix("^")
    if broad.type == "prefix" and narrow.type != "regex":
        return f"{value}/".startswith(f"{broad.value}/")
    return broad.type in ("prefix", "starts_with") and value.startswith(broad.value)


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
