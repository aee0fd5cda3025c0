"""Where the matching of Kong's routers differs from the specs'."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.paths import decoded_path
from controlplane.model.routes import FieldMatch, Match, Route
from controlplane.proxies.kong import ranking
from controlplane.proxies.kong.render.expressions import is_early
from controlplane.proxies.kong.render.filters import runs
from controlplane.proxies.kong.render.fitting import shapes
from controlplane.proxies.kong.render.fitting.clashes import Clashes
from controlplane.proxies.kong.render.fitting.fitter import Fitter
from controlplane.proxies.kong.render.fitting.overlap import meet
from controlplane.proxies.kong.render.fitting.shapes import Fitted
from controlplane.proxies.matching import Criterion, Request, Trial, covers

_PASSED_OVER = "it has server names, and Kong's traditional router passes it over for this plain request"


class KongTrial(Trial):
    def __init__(self, dialect: Dialect, entities: Iterable[Entity], request: Request) -> None:
        entities = list(entities)
        super().__init__(entities, request)
        self._dialect = dialect
        self._is_traditional = ranking.is_traditional(dialect)
        # The traditional routers take a host's case for a difference, and a header value's for none.
        if self._is_traditional:
            self.host = request.host
            self.routes = list(self._fitted(each for each in entities if isinstance(each, Service)))

    def criteria(self, route: Route) -> Iterable[Criterion]:
        if not self._is_traditional:
            return super().criteria(route)
        return ranking.criteria(self._dialect, route, is_hidden=self._is_hidden(route))

    def doubt_between(self, winner: Route, others: list[Route]) -> str | None:
        for rival in others if self._is_traditional else ():
            if ranking.may_win(self._dialect, rival, winner):
                return f"Kong's {self._dialect.router} router may pick {rival.name} instead"
        return None

    def turned_away(self, route: Route) -> str | None:
        """What Kong's router cannot leave out of a route is refused by Lua, once the route has won."""
        if not runs(self._dialect, "pre-function"):
            return None
        fitted = self._refusals(route) if isinstance(route, Fitted) else ()
        exceptions = () if self._is_traditional else self.exceptions(route.match)
        ports = self.port_misses(route.match) if is_early(self._dialect) else ()
        return next(chain(self.label_misses(route.match), exceptions, ports, fitted), None)

    def misses(self, route: Route) -> Iterator[str]:
        if self._is_traditional:
            yield from self.request_misses(route.match)
            if self._is_passed_over(route.match):
                yield _PASSED_OVER
            if self._is_plain(route):
                yield from self.scheme_misses(route)
            if isinstance(route, Fitted) and route.host_ports:
                yield from self.port_misses(route.match)
            for hole in filter(self.has_path, route.holes if isinstance(route, Fitted) else ()):
                yield f"it leaves {hole.value} to another route, which this router would rank below it"
        elif is_early(self._dialect):
            yield from self.label_misses(route.match)
            yield from self.request_misses(route.match)
            yield from self.scheme_misses(route)
        else:
            yield from super().misses(route)

    def path_for_regexes(self) -> str:
        return decoded_path(self.path)

    def comparable(self, path: str) -> str:
        return decoded_path(path)

    def has_header(self, wanted: FieldMatch) -> bool:
        return self.has_field(wanted, self.headers, any_case=self._is_traditional or is_early(self._dialect))

    def _refusals(self, route: Fitted) -> Iterator[str]:
        yield from self.scheme_misses(route) if route.refuses_tls else ()
        yield from self.port_misses(route.match) if route.only_ports else ()
        for host, path in route.refused:
            if covers(host, self.host) and self.has_path(path):
                yield f"it lacks a guard of a route for {host.name}{path.value}"

    def _fitted(self, services: Iterable[Service]) -> Iterator[Route]:
        fitter = Fitter(self._dialect, Clashes())
        for service in services:
            fitter.set_service(service.name, service)
        for route in self.routes:
            fitter.add(route)
        for route in self.routes:
            if not self.is_for_host(route.match):
                yield route
                continue
            for each in fitter.fit(route).routes:
                status = each.lent_status if isinstance(each, Fitted) else None
                handling = replace(each.handling, https_redirect_status=status)
                yield replace(each, handling=handling) if status else each

    def _is_plain(self, route: Route) -> bool:
        return shapes.is_kept_off_tls(self._dialect, route.match)

    def _is_hidden(self, route: Route) -> bool:
        """Whether it is for HTTPS only, and could be put below the best route for this plain request."""
        lent = isinstance(route, Fitted) and route.lent_status
        plain = self._best_plain
        if plain is None or not (lent or shapes.claimed_schemes(route) == shapes.HTTPS):
            return False
        return not any(
            plain.precedence > each.precedence > route.precedence and meet(each.match, route.match)
            for each in self._for_both_schemes
        )

    @functools.cached_property
    def _best_plain(self) -> Route | None:
        plain = (each for each in self.routes if self._is_plain(each) and self.is_for_host(each.match))
        matching = (each for each in plain if not any(self.misses(each)))
        return min(matching, key=lambda each: each.precedence, default=None)

    @functools.cached_property
    def _for_both_schemes(self) -> list[Route]:
        return [
            each
            for each in self.routes
            if self.is_for_host(each.match) and not self._is_plain(each)
            if shapes.claimed_schemes(each) != shapes.HTTPS
            if not (isinstance(each, Fitted) and each.lent_status)
        ]

    def _is_passed_over(self, match: Match) -> bool:
        has_snis = bool(match.snis) and match.schemes != ("http",)
        may_be = has_snis and self.request.scheme == "http" and self._dialect.router == "traditional"
        return may_be and ranking.is_passed_over(match, self._known, self.routes)

    @functools.cached_property
    def _known(self) -> list[bool]:
        matches, sent = [route.match for route in self.routes], {name for name, _ in self.headers}
        return [
            any(match.host and self.is_for_host(match) for match in matches),
            any(header.name in sent for match in matches for header in match.headers),
            # The beacon's routes name GET.
            self.request.method == "GET" or any(self.request.method in match.methods for match in matches),
        ]
