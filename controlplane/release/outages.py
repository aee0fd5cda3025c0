"""Finds routes whose requests reach no backend, and those that only a newer revision can serve."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from controlplane.building.builder import Builder
from controlplane.model.routes import Match, Route
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Effect, Outcome, UpstreamRef
from controlplane.translate.translator import Translator

# Each route that is out, and the routes of the newer revision that serve its requests: itself, as a rule.
Stranded = dict[Key, frozenset[Key]]


def outages(translator: Translator, key: Key) -> frozenset[str]:
    """Why some of the route's requests reach no backend."""
    outcome = translator.outcomes.get(key)
    if outcome is None or not outcome.placements or not key.kind.endswith(("Route", "Ingress")):
        return frozenset()
    causes = {each.message for each in outcome.problems if each.no_backend or each.effect is Effect.CLOSED}
    for pool in _pools(outcome):
        if not _has_endpoints(translator, pool):
            backends = (each for ref in pool for each in ref.backends)
            causes.update(f"Service {it.namespace}/{it.service} has no ready endpoint" for it in backends)
    return frozenset(causes)


def find_stranded(older: Builder, newer: Builder, keys: Iterable[Key], found: Stranded) -> Iterator[None]:
    """`keys` are those in which the two may differ."""
    keys = list(keys)
    for dialect, old in list(older.translators.items()):
        if not (new := newer.translators.get(dialect)):
            continue
        deleted = defaultdict[tuple[str, Match], list[Key]](list)
        for key in keys:
            if causes := outages(old, key):
                if key not in new.outcomes:
                    for match in matches(old.outcomes[key]):
                        deleted[match].append(key)
                elif outages(new, key) < causes and _is_reachable(new, key):
                    found[key] = frozenset([key])
            yield
        # A chart that renames a Service often renames its route too.
        for key in keys if deleted else ():
            if key not in old.outcomes and _is_reachable(new, key) and not outages(new, key):
                for match in matches(new.outcomes[key]):
                    for former in deleted.get(match, ()):
                        found[former] = found.get(former, frozenset()) | {key}
            yield


def matches(outcome: Outcome) -> set[tuple[str, Match]]:
    """Each with its fleet."""
    return {
        (placement.fleet, each.match)
        for placement in outcome.placements
        for each in placement.entities
        if isinstance(each, Route)
    }


def _is_reachable(translator: Translator, key: Key) -> bool:
    outcome = translator.outcomes.get(key)
    return outcome is not None and any(_has_endpoints(translator, pool) for pool in _pools(outcome))


def _pools(outcome: Outcome) -> Iterator[tuple[UpstreamRef, ...]]:
    for placement in outcome.placements:
        yield from placement.pools()


def _has_endpoints(translator: Translator, pool: tuple[UpstreamRef, ...]) -> bool:
    upstreams = filter(None, map(translator.upstreams.get, pool))
    return any(target.weight != 0 for upstream in upstreams for target in upstream.targets)
