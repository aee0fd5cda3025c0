"""What the traditional routers make of one route, whatever its priority. See Kong's `get_priority`."""

from dataclasses import dataclass

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Host, Match, Path, Route

HTTP, HTTPS = frozenset({"http"}), frozenset({"https"})
BOTH = HTTP | HTTPS
# Kong ignores server names on plain HTTP. A route that has only this one therefore matches nothing else.
NO_SERVER_NAME = "plain-http-only.fleetgate.invalid"
# Besides the path. One more overflows a signed number on `traditional_compatible`.
_MOST_KINDS = 2
_KONGS_REDIRECTS = (301, 302, 307, 308)


@dataclass(frozen=True, slots=True)
class Fitted(Route):
    """A route as changed for the sake of others."""

    holes: tuple[Path, ...] = ()  # Paths that it leaves to them.
    refuses_tls: bool = False
    refused: tuple[tuple[Host, Path], ...] = ()  # It answers 404 to these plain paths of these hosts.
    only_ports: tuple[int, ...] = ()  # It answers 404 on any other port that Kong listens on.
    host_ports: tuple[int, ...] = ()  # Its host is written with each, so it matches no other port.
    # It is for HTTPS only, and answers plain HTTP with this status in place of a redirect that it hides.
    lent_status: int | None = None


def kinds(match: Match) -> list[bool]:
    """The kinds of field that the routers count besides the path, the weightiest first."""
    has_snis = bool(match.snis) and match.schemes != ("http",)
    return [bool(match.host), bool(match.headers), bool(match.methods), has_snis]


def is_kept_off_tls(dialect: Dialect, match: Match) -> bool:
    """By NO_SERVER_NAME, which costs a kind of match. `traditional` may skip such a route on plain HTTP."""
    is_able = dialect.router == "traditional_compatible"
    return is_able and match.schemes == ("http",) and sum(kinds(match)) < _MOST_KINDS


def overflows(dialect: Dialect, match: Match) -> bool:
    """It is then above all that do not. Among its like, its rank depends on what LuaJIT has compiled."""
    return dialect.router == "traditional_compatible" and sum(kinds(match)) > _MOST_KINDS


def has_exact_host(match: Match) -> bool:
    return match.host is not None and not match.host.is_wildcard


def tier(dialect: Dialect, match: Match) -> tuple[object, ...]:
    """The higher wins. Priorities count only within one."""
    if dialect.router == "traditional":
        return sum(kinds(match)), kinds(match), has_exact_host(match), len(match.headers)
    return (True,) if overflows(dialect, match) else (False, has_exact_host(match))


def is_left_to_chance(dialect: Dialect, match: Match, other: Match) -> bool:
    """Whether it may win whatever its rank. `traditional` first tries the routes of some one header."""
    if dialect.router != "traditional":
        return overflows(dialect, match) and overflows(dialect, other)
    names = {header.name for header in other.headers}
    return kinds(match) == kinds(other) and any(header.name not in names for header in match.headers)


def may_be_skipped(dialect: Dialect, match: Match) -> bool:
    """On plain HTTP, `traditional` starts at the routes that have no server names, if there are any."""
    return dialect.router == "traditional" and kinds(match)[-1]


def served_schemes(route: Route) -> frozenset[str]:
    return frozenset(route.match.schemes) or BOTH


def claimed_schemes(route: Route) -> frozenset[str]:
    """Those that it should match: an Ingress for HTTPS only answers plain HTTP too."""
    answers_plain = route.handling.https_redirect_status is not None
    return served_schemes(route) | HTTP if answers_plain else served_schemes(route)


def taken_schemes(dialect: Dialect, route: Route) -> frozenset[str]:
    """Those that it does match."""
    return HTTP if is_kept_off_tls(dialect, route.match) else BOTH


def is_stray_redirect(dialect: Dialect, route: Route) -> bool:
    """A redirect of plain HTTP that matches over TLS too, and so may take the requests that it redirected."""
    is_plain = route.handling.redirect is not None and route.match.schemes == ("http",)
    return is_plain and not is_kept_off_tls(dialect, route.match)


def upgrade_status(route: Route) -> int | None:
    """If all that it does is what Kong does for an HTTPS-only route: redirect to the same URL over TLS."""
    handling, host = route.handling, route.match.host
    redirect = handling.redirect
    if redirect is None or route.plugins or handling.response_headers or handling.cors:
        return None
    is_same_url = redirect.path is None and redirect.host in (None, host and host.name)
    is_upgrade = route.match.schemes == ("http",) and (redirect.scheme, redirect.port) == ("https", 443)
    return redirect.status if is_same_url and is_upgrade and redirect.status in _KONGS_REDIRECTS else None
