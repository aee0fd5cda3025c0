"""How Kong orders the routes that match one request.

The expressions router follows `Route.precedence`. The traditional routers first go by the kinds of field that
a route matches on, whatever priority a config gives it.
"""

from collections.abc import Iterable, Iterator

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Match, Route
from controlplane.proxies.matching import Criterion, by_precedence

_HOST_AND_PATH = 6  # How many parts of `Route.precedence` are about them.


def is_traditional(dialect: Dialect) -> bool:
    return dialect.router != "expressions"


def doubt(dialect: Dialect, winner: Route, others: list[Route]) -> str | None:
    """Between some rivals the traditional routers go by accidents of the whole config."""
    if not is_traditional(dialect):
        return None
    is_close = _has_shortcut if dialect.router == "traditional" else _shares_priority
    for rival in others:
        if is_close(dialect, rival, winner):
            return f"Kong's {dialect.router} router may pick {rival.name} instead"
    return None


def is_passed_over(match: Match, known: list[bool], routes: Iterable[Route]) -> bool:
    """Whether `traditional` never tries this match, which has server names, on a plain HTTP request.

    `known` says whether any route names the request's host, one of its headers, and its method. If some route
    has just those kinds of field, the router starts there, and skips the kinds that outrank them.
    """
    start, own = [*known, False], _kinds(match)
    is_above = (sum(own), own) > (sum(start), start)
    # The beacon's routes have all three.
    return is_above and (all(known) or any(_kinds(route.match) == start for route in routes))


def _has_shortcut(dialect: Dialect, rival: Route, winner: Route) -> bool:
    """`traditional` first tries the routes of one wildcard or one header, which it picks among all routes."""
    match, best = rival.match, winner.match
    wildcards = {host.name for host in (match.host, best.host) if host and host.is_wildcard}
    has_own_list = len(wildcards) > 1 or not _header_names(match) <= _header_names(best)
    return has_own_list and _kinds(match) == _kinds(best)


def _shares_priority(dialect: Dialect, rival: Route, winner: Route) -> bool:
    """Within a step, `traditional_compatible` keeps only routes of one host, path and shape in order."""
    steps = [(list(_tier(dialect, route.match)), _step(route)) for route in (rival, winner)]
    return steps[0] == steps[1] and _shape(rival.match) != _shape(winner.match)


def _shape(match: Match) -> object:
    path = None if match.path.type == "regex" else match.path
    return match.host and match.host.name, path, _kinds(match), len(match.headers)


def criteria(dialect: Dialect, route: Route) -> Iterator[Criterion]:
    yield from _tier(dialect, route.match)
    if dialect.router == "traditional_compatible":
        yield -_step(route), "its host and path are less specific"
    parts = by_precedence(route)
    yield from parts[:_HOST_AND_PATH]
    if is_traditional(dialect):
        redirects = route.handling.redirect is not None and route.match.schemes == ("http",)
        yield redirects, "this router ignores the scheme, so a redirect of plain HTTP gives way"
    yield from parts[_HOST_AND_PATH:]


def _tier(dialect: Dialect, match: Match) -> Iterator[Criterion]:
    kinds, router = _kinds(match), f"Kong's {dialect.router} router"
    more_kinds, exact_host = f"{router} prefers more kinds of match", f"{router} prefers an exact host"
    is_inexact = match.host is None or match.host.is_wildcard
    if dialect.router == "traditional":
        yield -sum(kinds), more_kinds
        yield [not kind for kind in kinds], f"{router} prefers host, then header, then method matches"
        yield is_inexact, exact_host
        yield -len(match.headers), f"{router} prefers more headers"
    elif dialect.router == "traditional_compatible":
        # From three kinds on, their count overflows into a sign that drowns the bit for an exact host.
        overflows = sum(kinds) >= 3
        yield not overflows, more_kinds
        yield is_inexact and not overflows, exact_host
        yield -sum(kinds), more_kinds


def _step(route: Route) -> int:
    """The seven upper bits of the ten that `traditional_compatible` leaves a config for a priority."""
    host, (kind, path) = route.match.host, route.match.path
    if host and host.is_wildcard:
        depth = {"exact": 15, "regex": 14}.get(kind, min(path.rstrip("/").count("/"), 13))
        return min(host.name.count(".") - 1, 7) << 4 | depth
    return 0 if route.precedence[0] else {"exact": 127, "regex": 126}.get(kind, min(len(path), 95))


def _kinds(match: Match) -> list[bool]:
    """The kinds of field that the traditional routers count besides the path, the weightiest first."""
    has_snis = bool(match.snis) and match.schemes != ("http",)
    return [bool(match.host), bool(match.headers), bool(match.methods), has_snis]


def _header_names(match: Match) -> set[str]:
    return {header.name for header in match.headers}
