"""Which route Kong picks among routes that have KIC's form."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.paths import decoded_path
from controlplane.model.routes import FieldMatch, KicForm, KongPath, Match, Path, Route
from controlplane.proxies.kong.render.expressions import is_early
from controlplane.proxies.matching import REASONS, Criterion, Request, Trial

_BY_AGE = 5  # How many of the last parts of `Route.precedence` go by age and position, in either mode.
_OVERFLOWING_KINDS = 4


class KicTrial(Trial):
    def __init__(self, dialect: Dialect, entities: Iterable[Entity], request: Request) -> None:
        super().__init__(entities, request)
        self._router = dialect.router
        self.host = request.host
        if is_early(dialect):  # So a value with a capital matches nothing, as under KIC.
            self.headers = [(name, value.lower()) for name, value in self.headers]

    def is_for_host(self, match: Match) -> bool:
        if match.host and match.host.name.endswith(".*") and self._router != "expressions":
            return self.host.startswith(match.host.name[:-1])
        return super().is_for_host(match)

    def misses(self, route: Route) -> Iterator[str]:
        paths = _form(route).paths
        path = self._best_path(route) or next(iter(paths), KongPath("^=", "/"))
        yield from self.request_misses(replace(route.match, path=_in_model(path)))
        if self._router == "expressions":
            yield from self.scheme_misses(route)
            is_secure_call = route.grpc and route.match.schemes == ("https",)
            if self.request.scheme == "http" and (route.match.snis or is_secure_call):
                yield "it matches over TLS only"

    def criteria(self, route: Route) -> Iterator[Criterion]:
        yield from self._kongs_criteria(route)
        yield route.precedence[1], "it ranks the same, and has no guard"
        yield from zip(route.precedence[-_BY_AGE:], REASONS[-_BY_AGE:], strict=True)

    def doubt_between(self, winner: Route, others: list[Route]) -> str | None:
        if self._router == "traditional" and self.request.scheme == "http" and winner.match.snis:
            return f"Kong's traditional router may pass {winner.name} over, as it has server names"
        for rival in others:
            if rival.name != winner.name and self._may_win(rival, winner):
                return f"Kong's {self._router} router may pick {rival.name} instead"
        return None

    def path_for_regexes(self) -> str:
        return decoded_path(self.path)

    def comparable(self, path: str) -> str:
        return decoded_path(path)

    def has_header(self, wanted: FieldMatch) -> bool:
        return self.has_field(wanted, self.headers, any_case=self._router != "expressions")

    def _best_path(self, route: Route) -> KongPath | None:
        matching = (each for each in _form(route).paths if self.has_path(_in_model(each)))
        return max(matching, key=lambda each: (each.operator == "~", len(each.value)), default=None)

    def _kongs_criteria(self, route: Route) -> Iterator[Criterion]:
        if self._router == "expressions":
            yield -_form(route).priority, "KIC gives it a lower priority"
            return
        prefers, kinds, path = f"Kong's {self._router} router prefers", _kinds(route), self._best_path(route)
        is_regex = bool(path and path.operator == "~")
        by_kinds = -sum(kinds), f"{prefers} more kinds of match"
        by_shape = (
            (not _form(route).has_exact_hosts, f"{prefers} routes whose hosts are all exact"),
            (not is_regex, f"{prefers} a regex, as KIC makes of an exact path or a prefix's own path"),
        )
        if self._router == "traditional":
            yield by_kinds
            yield [not kind for kind in kinds], f"{prefers} host, then header, path and method matches"
            yield from by_shape
        else:
            yield sum(kinds) < _OVERFLOWING_KINDS, by_kinds[1]
            yield from (*by_shape, by_kinds)
        by_headers, by_priority = len(route.match.headers), route.regex_priority * is_regex
        if self._router == "traditional":
            yield -by_headers, f"{prefers} more headers"
            yield -by_priority, "its regex priority is lower"
        else:  # These two share bits of one number.
            yield -(by_headers << 1 | by_priority), "it has fewer headers or a lower regex priority"
        yield -len(path.value) if path and not is_regex else 0, "its prefix is shorter"

    def _may_win(self, rival: Route, winner: Route) -> bool:
        if self._router == "traditional":
            # It first tries a short list of routes that share one value, which it picks among all routes.
            path = self._best_path(rival)
            is_apart = _listed_by(rival) != _listed_by(winner) or bool(path and path.operator == "~")
            return is_apart and _kinds(rival) == _kinds(winner)
        if self._router == "traditional_compatible" and sum(_kinds(winner)) >= _OVERFLOWING_KINDS:
            return True
        is_tied = list(self._kongs_criteria(rival)) == list(self._kongs_criteria(winner))
        if self._router == "traditional_compatible":
            return is_tied  # The higher id wins.
        return (
            is_tied and rival.origin.key.kind == "Ingress" and _form(rival).guarded == _form(winner).guarded
        )


def _form(route: Route) -> KicForm:
    assert route.kic
    return route.kic


def _in_model(path: KongPath) -> Path:
    if path.operator == "=^":
        return Path("regex", f".*{re.escape(path.value)}$")
    if path.operator == "~":
        return Path("regex", path.value)
    return Path("exact" if path.operator == "==" else "starts_with", path.value)


def _kinds(route: Route) -> list[bool]:
    """The kinds of field that the traditional routers count, the weightiest first."""
    match = route.match
    snis = match.snis if match.schemes != ("http",) else ()
    return list(map(bool, (match.host, match.headers, _form(route).paths, match.methods, snis)))


def _listed_by(route: Route) -> object:
    return route.match.host, _form(route).has_exact_hosts, {header.name for header in route.match.headers}
