"""Where the matching of Kong's routers differs from the specs'."""

import functools
from collections.abc import Iterable, Iterator
from itertools import chain

from controlplane.model.dialect import Dialect
from controlplane.model.paths import decoded_path
from controlplane.model.routes import FieldMatch, Match, Route
from controlplane.proxies.kong import ranking
from controlplane.proxies.matching import Criterion, Request, Trial

_PASSED_OVER = "it has server names, and Kong's traditional router passes it over for this plain request"


class KongTrial(Trial):
    def __init__(self, dialect: Dialect, routes: Iterable[Route], request: Request) -> None:
        super().__init__(routes, request)
        self._dialect = dialect
        self._is_traditional = ranking.is_traditional(dialect)
        # The traditional routers take a host's case for a difference, and a header value's for none.
        if self._is_traditional:
            self.host = request.host

    def criteria(self, route: Route) -> Iterable[Criterion]:
        return ranking.criteria(self._dialect, route)

    def doubt_between(self, winner: Route, others: list[Route]) -> str | None:
        return ranking.doubt(self._dialect, winner, others)

    def turned_away(self, match: Match) -> str | None:
        """A host that Kong's router cannot leave out of a route is refused by Lua, once the route has won."""
        if self._dialect.runs_lua and self._dialect.has_plugin("pre-function"):
            return next(chain(self.label_misses(match), self.exceptions(match)), None)
        return None

    def misses(self, route: Route) -> Iterator[str]:
        if self._is_traditional:
            yield from self.request_misses(route.match)
            if self._is_passed_over(route.match):
                yield _PASSED_OVER
        elif self._dialect.is_before(3, 6):  # Then Kong learnt to match ports and to negate.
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
        return self.has_field(wanted, self.headers, any_case=self._is_traditional)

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
