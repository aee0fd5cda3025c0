"""Changes one route so that the router does not give it the requests of others.

Where no change is exact, a request never reaches a backend without a guard that it should have met, and
the owners of both routes are told.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Host, Match, Path, Route
from controlplane.proxies.kong.render.filters import runs
from controlplane.proxies.kong.render.fitting import holes, shapes
from controlplane.proxies.kong.render.fitting.clashes import Clash, clash, plain_http_clash
from controlplane.proxies.kong.render.fitting.listeners import Stray, is_apart, strays
from controlplane.proxies.kong.render.fitting.overlap import around, covers, has_host, holds
from controlplane.proxies.kong.render.fitting.shapes import HTTP, HTTPS, Fitted, claimed_schemes
from controlplane.proxies.kong.render.order import Entry
from controlplane.proxies.kong.render.ports import listening_for, names_ports, router_ports, sockets_of

Guards = Callable[[Route], frozenset[str]]
# Of each sort, for one route. They can grow with the square of the routes.
_MOST_CLASHES = 20
# Hosts and paths that one route turns away. Lua tries them in turn, for every request.
_MOST_REFUSED = 200
_ROOT = Path("prefix", "/")


class Fit(NamedTuple):
    routes: tuple[Route, ...]  # What is rendered in the route's place.
    clashes: tuple[Clash, ...] = ()


def fit(dialect: Dialect, route: Route, rivals: list[Route], guards: Guards) -> Fit:
    """`rivals` share requests with the route, schemes aside."""
    if not (rivals or shapes.is_stray_redirect(dialect, route) or _is_bounded(dialect, route)):
        return Fit((route,))
    fitting = _Fitting(dialect, route, guards)
    contested = shapes.taken_schemes(dialect, route)
    rivals = [each for each in _in_order(rivals) if _reaches(each.match, route.match)]
    for rival in rivals if route.match.ports or route.match.except_hosts else ():
        fitting.settle_listeners(rival)
    for rival in rivals:
        theirs = contested & claimed_schemes(rival)
        if rival.precedence >= route.precedence:
            theirs -= claimed_schemes(route)
        elif is_apart(route.match, rival.match):
            theirs -= shapes.served_schemes(route)
        if theirs:
            fitting.settle(rival, theirs)
        if _contains(rival, route) and not any(strays(dialect, rival.match, route.match)):
            contested -= claimed_schemes(rival)
    return fitting.result()


def _is_bounded(dialect: Dialect, route: Route) -> bool:
    """Whether the router may give it requests of other sockets, and our plugin is there to refuse them."""
    if not dialect.is_live or route.origin.key.kind == "Ingress":
        return False
    match = route.match
    is_plain = match.schemes == ("http",) and not shapes.is_kept_off_tls(dialect, match)
    return bool(match.ports or (is_plain and listening_for(dialect, "https")))


def _in_order(rivals: Iterable[Route]) -> Iterator[Route]:
    """Printing a match is slow, so only those that tie are printed."""
    rank = attrgetter("precedence", "name")
    for _, group in groupby(sorted(rivals, key=rank), rank):
        tied = list(group)
        yield from sorted(tied, key=lambda each: repr(each.match)) if len(tied) > 1 else tied


class _Fitting:
    def __init__(self, dialect: Dialect, route: Route, guards: Guards) -> None:
        self._dialect, self._route, self._guards = dialect, route, guards
        self._holes: list[Path] = []
        self._closed: list[Path] = []  # The holes whose requests must not fall to the next route.
        self._budget = holes.BUDGET
        self._is_whole = True  # False once it has given up every path.
        redirect = route.handling.redirect
        loops = redirect is not None and redirect.scheme == "https"
        self._refuses_tls = loops and shapes.is_stray_redirect(dialect, route)
        self._has_lua = runs(dialect, "pre-function")
        self._refused: list[tuple[Host, Path]] = []
        self._only_ports: tuple[int, ...] = ()
        self._host_ports: tuple[int, ...] = ()
        # Where it is served, if it is bounded.
        self._sockets = sockets_of(dialect, route.match) if _is_bounded(dialect, route) else set()
        self._lent_status: int | None = None
        self._met_plain = False
        self._was_secure = route.match.schemes == ("https",)
        self._clashes: list[Clash] = []

    def settle_listeners(self, rival: Route) -> None:
        """Whatever its rank, the rival should have the requests of listeners that the route is not on."""
        route = self._route
        found = list(strays(self._dialect, route.match, rival.match))
        if self._sockets and found and found[0].port:
            stray = found.pop(0)
            is_first = self._may_outrank(rival) or self._may_be_reached_first(rival)
            if is_first and not names_ports(self._dialect, route.match):
                self._answer_for(rival, stray)
        if not found or _does_alike(route, rival):
            return
        for stray in found if self._may_outrank(rival) or self._may_be_reached_first(rival) else ():
            if not stray.port and rival.precedence < route.precedence:
                continue  # It has those requests by its rank too.
            if not self._lacks_guard_of(rival):
                self._warn(rival, stray, "the latter gets them")
            elif not (stray.port and self._keep_to_ports(rival, stray)):
                self._give_way(rival, stray)

    def settle(self, rival: Route, schemes: frozenset[str]) -> None:
        """The rival should have the requests of these schemes that both match."""
        route = self._route
        if not self._is_whole:
            if self._closed and self._may_outrank(rival):
                self._warn(rival, min(schemes), "the latter is closed, and refuses them")
        elif schemes == HTTP and "http" not in claimed_schemes(route):
            self._settle_plain_http(rival)
        elif _does_alike(route, rival):
            is_off_tls = self._sockets and route.match.schemes == ("http",) and "https" in schemes
            if is_off_tls and self._may_outrank(rival) and not names_ports(self._dialect, route.match):
                self._answer_for(rival, "https")
        elif not self._may_outrank(rival):
            if "http" in schemes and self._may_be_reached_first(rival):
                self._settle_skipped(rival)
        elif schemes == HTTPS and route.match.schemes == ("http",):
            self._settle_tls(rival)
        elif schemes == HTTP and shapes.upgrade_status(rival) and _contains(rival, route):
            secure = replace(route.match, schemes=("https",))
            self._route, self._lent_status = replace(route, match=secure), shapes.upgrade_status(rival)
        else:
            self._settle_order(rival, schemes)

    def result(self) -> Fit:
        route = self._route
        if self._sockets:
            self._bound()
        routes = [self._with_holes(route, self._holes)] if self._is_whole else []
        open_holes = [hole for hole in self._holes if hole not in self._closed]
        for path in self._closed:
            closed = route.closed() if path == route.match.path else route.closed().with_path(path)
            if not any(holds(hole, path) for hole in open_holes):
                routes.append(self._with_holes(closed, [hole for hole in open_holes if holds(path, hole)]))
        return Fit(tuple(dict.fromkeys(routes)), tuple(self._clashes))

    def _bound(self) -> None:
        dialect, match = self._dialect, self._route.match
        if names_ports(dialect, match):
            # A route for HTTPS still matches plain HTTP, which Kong answers before any plugin runs.
            plain = listening_for(dialect, "http") if self._was_secure else set()
            self._host_ports = tuple(sorted(plain.union(router_ports(dialect, match))))
        if match.ports or self._sockets != sockets_of(dialect, match):
            self._only_ports = tuple(sorted(self._sockets))
        else:
            self._refuses_tls = match.schemes == ("http",)

    def _answer_for(self, rival: Route, at: str | Stray) -> None:
        """The router gives it requests of the rival's sockets. It serves them only as the rival would."""
        if _does_alike(self._route, rival) and _contains(rival, self._route) and not rival.match.except_hosts:
            self._sockets |= sockets_of(self._dialect, rival.match)
        else:
            self._warn(rival, at, "they get 404")

    def _settle_order(self, rival: Route, schemes: frozenset[str]) -> None:
        route, path = self._route, rival.match.path
        has_all = covers(rival.match, route.match) and claimed_schemes(route) <= claimed_schemes(rival)
        # The rival would get these too, and so must have the route's guards.
        lost = next(strays(self._dialect, rival.match, route.match), None)
        # A bounded one would refuse them.
        is_refused = lost and lost.port and _is_bounded(self._dialect, rival)
        can_take = not (is_refused or (lost and _lacks_guard(self._guards, rival, route)))
        if has_all and can_take and self._cut(path):
            if lost and len(self._clashes) < _MOST_CLASHES:
                self._clashes.append(clash(self._dialect, route, rival, lost, "the latter takes them"))
            return
        served = schemes & shapes.served_schemes(route)
        if served and self._lacks_guard_of(rival):
            self._give_way(rival, min(served))
        else:
            by_chance = shapes.is_left_to_chance(self._dialect, route.match, rival.match)
            self._warn(rival, min(schemes), "either may get them" if by_chance else "the latter gets them")

    def _settle_plain_http(self, rival: Route) -> None:
        """The route is for HTTPS only, and yet matches plain HTTP."""
        route, dialect, status = self._route, self._dialect, shapes.upgrade_status(rival)
        gives_way = status and shapes.is_stray_redirect(dialect, rival)
        if gives_way or self._may_outrank(rival) or self._may_be_reached_first(rival):
            is_first, self._met_plain = not self._met_plain, True
            is_confined = self._only_ports or self._host_ports or (dialect.is_live and rival.match.ports)
            may_join = is_first and not (is_confined and not self._sockets)
            if may_join and _contains(rival, route) and (joined := _joined(dialect, route, rival)):
                self._route = joined
                self._sockets |= sockets_of(dialect, rival.match) if self._sockets else set()
                return
            self._lent_status = self._lent_status or status
            if (status is None or status != self._lent_status) and not self._is_lifted(rival):
                self._warn_of_plain_http(rival, route, self._lent_status)

    def _settle_tls(self, rival: Route) -> None:
        """The route is for plain HTTP only, and yet matches over TLS."""
        route, path = self._route, rival.match.path
        is_secure = claimed_schemes(rival) == HTTPS and covers(rival.match, route.match)
        # It loses plain HTTP where it is cut, which a rival with a wider host must not bring about.
        has_same_host = is_secure and rival.match.host == route.match.host
        is_replaced = (has_same_host and route.handling.redirect) or (
            is_secure and shapes.upgrade_status(route)
        )
        if is_replaced and self._cut(path):
            if not shapes.upgrade_status(route):
                self._warn_of_plain_http(route, rival, None)
        elif not self._lacks_guard_of(rival):
            is_refused = self._sockets or (self._refuses_tls and self._has_lua)
            self._warn(rival, "https", "they get 404" if is_refused else "the latter gets them")
        elif self._has_lua and not (has_same_host and path == route.match.path):
            self._refuses_tls = True
            self._cut_back(rival, "https", "answers 404 over TLS")
        else:
            self._give_way(rival, "https")

    def _settle_skipped(self, rival: Route) -> None:
        """The router may skip the rival on plain HTTP, and come to this route."""
        if "http" not in shapes.served_schemes(self._route) or not self._lacks_guard_of(rival):
            self._warn(rival, "http", "either may get them")
        else:
            self._give_way(rival, "http")

    def _keep_to_ports(self, rival: Route, stray: Stray) -> bool:
        """Lua goes by the socket, but can only refuse. The router passes requests on, by their Host."""
        match = self._route.match
        # A guarded route's requests must not fall to the next route for naming another port.
        can_name = self._dialect.router == "traditional_compatible" and not self._guards(self._route)
        # Before 3.6 a host with a port matches only a Host header that names it, which none does for these.
        if self._dialect.is_before(3, 6) and any(dialled in (80, 443) for dialled, _ in match.ports):
            can_name = False
        # It loses the clients that name a node's port, which a rival with a wider host must not bring about.
        names = can_name and match.host and (match.host == rival.match.host or not self._has_lua)
        if names:
            self._host_ports = tuple(sorted({port for pair in match.ports for port in pair}))
        if self._has_lua:
            self._only_ports = tuple(sorted({listened for _, listened in match.ports}))
        if names or self._has_lua:
            ports = " and ".join(str(dialled) for dialled, _ in match.ports)
            how = f"is served on port {ports} only" if names else f"answers 404 on every port but {ports}"
            self._cut_back(rival, stray, how)
        return bool(names or self._has_lua)

    def _refuse_host(self, rival: Route, at: str | Stray) -> bool:
        """The router can leave a path out only on all of a route's hosts, of which the rival has one."""
        match = at.match if isinstance(at, Stray) else rival.match
        host, path = match.host, around(match.path)
        if not host or has_host(host, self._route.match.host) or not self._has_lua:
            return False
        if not any(each == host and holds(outer, path) for each, outer in self._refused):
            if len(self._refused) == _MOST_REFUSED:
                return False
            self._refused.append((host, path))
        self._cut_back(rival, at, f"answers 404 on {host.name}{path.value}")
        return True

    def _give_way(self, rival: Route, at: str | Stray) -> None:
        """It gives up more than the rival's requests, as the router has no way to name just those."""
        if self._refuse_host(rival, at):
            return
        own, path = self._route.match.path, rival.match.path
        is_guarded = bool(self._guards(self._route))
        if is_guarded or holes.cost(self._dialect, self._route, path) is None:
            path = around(path)
        # The closed part must be a path of its own.
        if (is_guarded and not holds(own, path)) or not self._cut(path):
            self._is_whole = False
        if is_guarded:
            self._closed = [*self._closed, path] if self._is_whole else [own]
        where = f"on {path.value}" if self._is_whole else f"on all of {own.value}"
        how = "answers 500" if is_guarded else "is not served"
        self._cut_back(rival, at, f"{how} {where}")

    def _cut_back(self, rival: Route, at: str | Stray, how: str) -> None:
        outcome = f"the latter lacks a guard, so it {how}"
        if len(self._clashes) < 2 * _MOST_CLASHES:
            self._clashes.append(clash(self._dialect, rival, self._route, at, outcome, is_minor=False))

    def _cut(self, path: Path) -> bool:
        route = self._route
        if holds(path, route.match.path):
            self._is_whole = False
            self._holes.append(path)
            return True
        if any(holds(hole, path) for hole in self._holes):
            return True
        if route.match.path == _ROOT and self._dialect.router != "traditional":
            # Stripping the root changes nothing.
            route = replace(route, handling=replace(route.handling, strip_path=False))
        cost = holes.cost(self._dialect, route, path)
        if cost is None or cost > self._budget:
            return False
        self._route, self._budget = route, self._budget - cost
        self._holes.append(path)
        return True

    def _with_holes(self, route: Route, paths: list[Path]) -> Route:
        changes: dict[str, Any] = {
            "holes": tuple(paths),
            "refuses_tls": self._refuses_tls,
            "refused": tuple(self._refused),
            "only_ports": self._only_ports,
            "host_ports": self._host_ports,
            "lent_status": self._lent_status,
        }
        if not any(changes.values()):
            return route
        own = {each.name: getattr(route, each.name) for each in fields(Route)}
        return Fitted(**own, **changes)

    def _may_outrank(self, rival: Route) -> bool:
        dialect, route = self._dialect, self._route
        if shapes.is_left_to_chance(dialect, route.match, rival.match):
            return True
        own, theirs = shapes.tier(dialect, route.match), shapes.tier(dialect, rival.match)
        return own > theirs if own != theirs else Entry(dialect, route).outranks(Entry(dialect, rival))

    def _may_be_reached_first(self, rival: Route) -> bool:
        is_apart = shapes.kinds(rival.match) != shapes.kinds(self._route.match)
        return is_apart and shapes.may_be_skipped(self._dialect, rival.match)

    def _is_lifted(self, rival: Route) -> bool:
        """Whether `levels` puts it above this route, or else warns."""
        dialect, match = self._dialect, rival.match
        is_alongside = shapes.tier(dialect, match) == shapes.tier(dialect, self._route.match)
        return is_alongside and shapes.is_kept_off_tls(dialect, match)

    def _lacks_guard_of(self, rival: Route) -> bool:
        return _lacks_guard(self._guards, self._route, rival)

    def _warn_of_plain_http(self, plain: Route, secure: Route, status: int | None) -> None:
        if len(self._clashes) < _MOST_CLASHES:
            self._clashes.append(plain_http_clash(self._dialect, plain, secure, status))

    def _warn(self, rival: Route, at: str | Stray, outcome: str) -> None:
        if len(self._clashes) < _MOST_CLASHES:
            self._clashes.append(clash(self._dialect, rival, self._route, at, outcome))


def _lacks_guard(guards: Guards, route: Route, other: Route) -> bool:
    return route.service is not None and not guards(other) <= guards(route)


def _reaches(match: Match, other: Match) -> bool:
    """False where an Ingress's rule of one label keeps it off the other's host."""
    if match.host and match.host.is_wildcard and match.host.one_label and other.host:
        return other.host.name.count(".") <= match.host.name.count(".")
    return True


def _contains(outer: Route, inner: Route) -> bool:
    return covers(outer.match, inner.match) and holds(outer.match.path, inner.match.path)


def _does_alike(one: Route, other: Route) -> bool:
    """Whether it makes no difference which of them gets a request."""
    handling = one.handling
    redirect = handling.redirect
    uses_path = handling.strip_path or handling.rewrite_path or (redirect and redirect.path)
    return (
        (one.service, handling, one.plugins, one.grpc, one.failing_share)
        == (other.service, other.handling, other.plugins, other.grpc, other.failing_share)
        and (not uses_path or one.match.path == other.match.path)
        and (one.match.schemes != ("https",) or other.match.schemes == ("https",))
    )


def _joined(dialect: Dialect, secure: Route, plain: Route) -> Route | None:
    """One route for both schemes, if that does for plain HTTP what the other would."""
    both = replace(secure, match=replace(secure.match, schemes=()))
    if _does_alike(both, plain):
        return both
    own, theirs = secure.handling.redirect, plain.handling.redirect
    if not own or not theirs or (own.scheme, theirs.scheme) != ("https", "http"):
        return None
    # A redirect that names no scheme is translated into one for each listener. Lua can ask the request.
    neutral = own._replace(scheme=None, port=own.port if own.port == theirs.port else None)
    both = replace(both, handling=replace(both.handling, redirect=neutral))
    like_plain = replace(both.handling, redirect=neutral._replace(scheme="http", port=theirs.port))
    is_alike = _does_alike(replace(both, handling=like_plain), plain)
    return both if is_alike and runs(dialect, "post-function") else None
