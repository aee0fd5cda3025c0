"""What is served for an object that costs too much: its guarded routes, closed, and nothing else.

Their requests must not fall through to an open route. Where closing them exactly would itself cost too much,
a shorter path stands in for several.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from itertools import chain
from operator import attrgetter, itemgetter

from controlplane.model.backends import Service
from controlplane.model.routes import Host, Match, Path, Route
from controlplane.translate.core.outcome import Placement
from controlplane.translate.core.view import Steps
from controlplane.translate.costs.limits import Limits
from controlplane.translate.costs.regexes import FREE_TEXT, has_free_conditions, literal_regex, start_of_regex


def most_closed(limits: Limits) -> int:
    """A closed route takes a plugin to answer it."""
    return min(limits.object_routes, limits.object_entities // 2)


def every_regex(route: Route) -> Route:
    return route


def closed(
    limits: Limits,
    placements: tuple[Placement, ...],
    with_affordable_regex: Callable[[Route], Route],
    *,
    guarded_only: bool = True,
) -> Steps[tuple[Placement, ...]]:
    """A route with costly conditions is left out: a client can get past it anyway, by not meeting them."""
    result = []
    for placement in placements:
        routes: dict[Hashable, Route] = {}
        for route in _routes(placement, guarded_only):
            if len(routes) < limits.object_routes and has_free_conditions(route):
                bare, path = replace(route.closed(), origin=route.origin._replace(tags=())), route.match.path
                if path.type == "regex":
                    bare = with_affordable_regex(bare)
                elif len(path.value) > FREE_TEXT:
                    bare = bare.with_path(Path("starts_with", _start(path)))
                first = routes.setdefault(alike := (bare.match, bare.kic, bare.share), bare)
                routes[alike] = min(first, bare, key=attrgetter("precedence"))
            yield
        result.append(Placement(placement.fleet, tuple(routes.values())))
    return tuple(result)


def closed_apart(limits: Limits, placements: tuple[Placement, ...]) -> Steps[tuple[Placement, ...]]:
    """Like `closed`, with no two on one host that overlap: the shorter path stands in for both."""
    result = []
    for placement in (yield from closed(limits, placements, every_regex)):
        kept: dict[Host | None, list[tuple[str, Route]]] = {}
        started = []
        for each in placement.entities:
            if isinstance(each, Route):
                started.append((_start(each.match.path), each))
                yield
        for start, route in sorted(started, key=itemgetter(0)):
            earlier = kept.setdefault(route.match.host, [])
            if not (earlier and start.startswith(earlier[-1][0])):
                earlier.append((start, route))
            elif route.match.path.type == "regex" and route.precedence < earlier[-1][1].precedence:
                earlier[-1] = earlier[-1][0], route
        routes = []
        for start, route in chain.from_iterable(kept.values()):
            if route.match.path.type == "regex":  # It keeps its rank, which is above every prefix.
                routes.append(
                    replace(route, match=Match(route.match.host, Path("regex", literal_regex(start))))
                )
            else:
                routes.append(
                    replace(route, match=Match(route.match.host)).with_path(Path("starts_with", start))
                )
            yield
        result.append(Placement(placement.fleet, tuple(routes)))
    return tuple(result)


def covering(paths: Collection[Path], most: int) -> dict[Path, Path]:
    """At most so many starts of paths, as long as can be, that take every request of the given ones.

    Each comes with the path that it ranks as. One that stands in for regexes is a regex too, and ranks as the
    longest, or an open route that they outrank would get their requests.
    """
    texts = [_start(each) for each in paths]
    length = (
        bisect_right(range(2, FREE_TEXT + 1), max(most, 1), key=lambda n: len({each[:n] for each in texts}))
        + 1
    )
    starts = [_cut(text, length) for text in texts]
    by_length = sorted(zip(starts, paths, strict=True), key=lambda each: len(each[1].value))
    longest = {start: path for start, path in by_length if path.type == "regex"}
    covers = {}
    for start in dict.fromkeys(starts):
        cover = Path("regex", literal_regex(start)) if start in longest else Path("starts_with", start)
        covers[cover] = longest.get(start, cover)
    return covers


def open_services_of(placement: Placement) -> set[str]:
    return {each.name for each in placement.entities if isinstance(each, Service) and not each.plugins}


def _routes(placement: Placement, guarded_only: bool) -> Iterator[Route]:
    open_services = open_services_of(placement)
    for each in placement.entities:
        if isinstance(each, Route):
            is_open = not each.plugins and (each.handling.redirect or each.service in open_services)
            if not (is_open and guarded_only):
                yield each


def _start(path: Path) -> str:
    if path.type == "regex":
        return start_of_regex(path.value)
    return _cut(path.value, FREE_TEXT) if len(path.value) > FREE_TEXT else path.value


def _cut(text: str, length: int) -> str:
    """It stops short of an escape, which could be cut in two."""
    return text[:length].partition("%")[0] or "/"
