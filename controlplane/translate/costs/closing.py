"""What is served for an object that costs too much: its guarded routes, closed, and nothing else.

Their requests must not fall through to an open route. Where closing them exactly would itself cost too much,
a shorter path stands in for several.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain

from controlplane.model.backends import Service
from controlplane.model.routes import Host, Match, Path, Route
from controlplane.translate.core.outcome import Placement
from controlplane.translate.core.patterns import literal_start
from controlplane.translate.core.view import Steps
from controlplane.translate.costs.limits import Limits
from controlplane.translate.costs.regexes import FREE_TEXT, has_free_conditions


def most_closed(limits: Limits) -> int:
    """A closed route takes a plugin to answer it."""
    return min(limits.object_routes, limits.object_entities // 2)


def every_regex(_: Route) -> bool:
    return True


def closed(
    limits: Limits,
    placements: tuple[Placement, ...],
    keeps_regex: Callable[[Route], bool],
    *,
    guarded_only: bool = True,
) -> Steps[tuple[Placement, ...]]:
    """A route with costly conditions is left out: a client can get past it anyway, by not meeting them."""
    result = []
    for placement in placements:
        routes: dict[Route, None] = {}
        for route in _routes(placement, guarded_only):
            path = route.match.path
            is_closable = len(routes) < limits.object_routes and has_free_conditions(route)
            cheap = path if is_closable and path.type == "regex" and keeps_regex(route) else _literal(path)
            if cheap and is_closable:
                bare = replace(route.closed(), origin=route.origin._replace(tags=()))
                routes[bare if cheap == path else bare.with_path(cheap)] = None
            yield
        result.append(Placement(placement.fleet, tuple(routes)))
    return tuple(result)


def closed_apart(limits: Limits, placements: tuple[Placement, ...]) -> Steps[tuple[Placement, ...]]:
    """Like `closed`, with no two on one host that overlap: the shorter path stands in for both."""
    result = []
    for placement in (yield from closed(limits, placements, lambda _: False)):
        kept: dict[Host | None, list[Route]] = {}
        routes = [each for each in placement.entities if isinstance(each, Route)]
        for route in sorted(routes, key=lambda each: each.match.path.value):
            start, earlier = route.match.path.value, kept.setdefault(route.match.host, [])
            if not (earlier and start.startswith(earlier[-1].match.path.value)):
                everything = replace(route, match=Match(route.match.host))
                earlier.append(everything.with_path(Path("starts_with", start)))
            yield
        result.append(Placement(placement.fleet, tuple(chain.from_iterable(kept.values()))))
    return tuple(result)


def covering(paths: Collection[Path], most: int) -> list[Path]:
    """At most so many starts of paths, as long as can be, that take every request of the given ones."""
    texts = [each.value for each in map(_literal, paths) if each]
    length = (
        bisect_right(range(2, FREE_TEXT + 1), max(most, 1), key=lambda n: len({each[:n] for each in texts}))
        + 1
    )
    return [Path("starts_with", start) for start in dict.fromkeys(_start(text, length) for text in texts)]


def open_services_of(placement: Placement) -> set[str]:
    return {each.name for each in placement.entities if isinstance(each, Service) and not each.plugins}


def _routes(placement: Placement, guarded_only: bool) -> Iterator[Route]:
    open_services = open_services_of(placement)
    for each in placement.entities:
        if isinstance(each, Route):
            is_open = not each.plugins and (each.handling.redirect or each.service in open_services)
            if not (is_open and guarded_only):
                yield each


def _literal(path: Path) -> Path | None:
    found = literal_start(path.value) if path.type == "regex" else path
    return (
        Path("starts_with", _start(found.value, FREE_TEXT))
        if found and len(found.value) > FREE_TEXT
        else found
    )


def _start(text: str, length: int) -> str:
    """It stops short of an escape, which could be cut in two."""
    return text[:length].partition("%")[0] or "/"
