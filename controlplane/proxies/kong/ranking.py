"""How Kong's traditional routers order the routes that match one request, once they are fitted."""

from collections.abc import Iterable, Iterator

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Match, Route
from controlplane.proxies.kong.render.fitting import shapes
from controlplane.proxies.kong.render.fitting.shapes import kinds
from controlplane.proxies.matching import Criterion, by_precedence

_HOST_AND_PATH = 6  # How many parts of `Route.precedence` are about them.


def is_traditional(dialect: Dialect) -> bool:
    return dialect.router != "expressions"


def is_passed_over(match: Match, known: list[bool], routes: Iterable[Route]) -> bool:
    """Whether `traditional` never tries this match, which has server names, on a plain HTTP request.

    `known` says whether any route names the request's host, one of its headers, and its method. If some route
    has just those kinds of field, the router starts there, and skips the kinds that outrank them.
    """
    start, own = [*known, False], kinds(match)
    is_above = (sum(own), own) > (sum(start), start)
    # The beacon's routes have all three.
    return is_above and (all(known) or any(kinds(route.match) == start for route in routes))


def may_win(dialect: Dialect, rival: Route, winner: Route) -> bool:
    """Between some rivals these routers go by accidents of the whole config."""
    match, best = rival.match, winner.match
    # `traditional` first tries the routes of one wildcard, which it picks among all routes.
    wildcards = {host.name for host in (match.host, best.host) if host and host.is_wildcard}
    has_own_list = dialect.router == "traditional" and len(wildcards) > 1 and kinds(match) == kinds(best)
    return has_own_list or shapes.is_left_to_chance(dialect, match, best)


def criteria(dialect: Dialect, route: Route, *, is_hidden: bool) -> Iterator[Criterion]:
    """`is_hidden` for an HTTPS-only route that a route for plain HTTP was put above."""
    yield from _tier(dialect, route)
    yield is_hidden, "it is for HTTPS only"
    parts = by_precedence(route)
    yield from parts[:_HOST_AND_PATH]
    yield shapes.is_stray_redirect(dialect, route), "this redirect would match over TLS too, so it gives way"
    yield from parts[_HOST_AND_PATH:]


def _tier(dialect: Dialect, route: Route) -> Iterator[Criterion]:
    match, router = route.match, f"Kong's {dialect.router} router"
    more_kinds, exact_host = f"{router} prefers more kinds of match", f"{router} prefers an exact host"
    is_inexact = not shapes.has_exact_host(match)
    if dialect.router == "traditional":
        yield -sum(kinds(match)), more_kinds
        yield [not kind for kind in kinds(match)], f"{router} prefers host, then header, then method matches"
        yield is_inexact, exact_host
        yield -len(match.headers), f"{router} prefers more headers"
    else:
        overflows = shapes.overflows(dialect, match)
        yield not overflows, more_kinds
        yield is_inexact and not overflows, exact_host
