"""Which route a proxy picks for a request, and why. Drivers say where theirs differs from the specs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from controlplane.model.entity import Entity
from controlplane.model.paths import normal_path
from controlplane.model.regexes.samples import finds
from controlplane.model.routes import FieldMatch, Host, Match, Path, Route

_PATH_WORDS = {"exact": "is not", "prefix": "is not under", "starts_with": "does not start with"}
# One for each part of `Route.precedence`, from the loser's side.
REASONS = (
    "a default backend is the last resort",
    "its host is less specific",
    "its wildcard is shorter",
    "exact paths come first, then regexes, then prefixes",
    "its regex priority is lower",
    "its path is shorter",
    "it matches no method",
    "it matches fewer headers",
    "it matches fewer query parameters",
    "it matches no server name",
    "Ingresses come first, then HTTPRoutes, then GRPCRoutes",
    "its object is newer",
    "its namespace sorts later",
    "its name sorts later",
    "its rule comes later",
    "its match comes later in the rule",
)

# A value, of which the lower wins, and what to tell a route that loses by it.
Criterion = tuple[Any, str]


@dataclass(frozen=True, slots=True)
class Request:
    scheme: Literal["http", "https"]
    host: str  # Without a port. Over TLS it is the server name too.
    port: int  # The one that the client dials.
    path: str = "/"  # As sent, like the query.
    query: str = ""
    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = ()


class Loser(NamedTuple):
    route: Route
    reason: str


class RouteChoice(NamedTuple):
    winner: Route | None  # With none, the proxy answers 404.
    beaten: tuple[Loser, ...]  # They match too. The runner-up is first.
    near_misses: tuple[Loser, ...]  # They are for this host, but do not match. The nearest is first.
    # The winner is for HTTPS only, so this request gets a redirect or 426 rather than the backend.
    demands_https: bool = False
    doubt: str | None = None  # Why the proxy may pick another route after all.


def by_precedence(route: Route) -> list[Criterion]:
    return list(zip(route.precedence, REASONS, strict=True))


class Trial:
    """One request, tried against the routes of one config."""

    def __init__(self, entities: Iterable[Entity], request: Request) -> None:
        self.doubt: str | None = None
        self.routes = [each for each in entities if isinstance(each, Route)]
        self.request = request
        self.host = request.host.lower()
        self.path = normal_path(request.path)
        self.query = parse_qsl(request.query, keep_blank_values=True)
        self.headers = [(name.lower(), value) for name, value in request.headers]
        if all(name != "host" for name, _ in self.headers):
            self.headers.append(("host", request.host))

    def choice(self) -> RouteChoice:
        matching: list[Route] = []
        missing: list[tuple[Route, list[str]]] = []
        for route in self.routes:
            if self.is_for_host(route.match):
                if misses := list(self.misses(route)):
                    missing.append((route, misses))
                else:
                    matching.append(route)
        missing.sort(key=lambda miss: (len(miss[1]), miss[0].precedence))
        near_misses = tuple(Loser(route, "; ".join(misses)) for route, misses in missing)
        if not matching:
            return RouteChoice(None, (), near_misses, doubt=self.doubt)
        winner, *others = sorted(matching, key=self._rank)
        beaten = tuple(Loser(route, self._why_beaten(route, winner)) for route in others)
        doubt = self.doubt or self.doubt_between(winner, others)
        if winner.share < 1:
            doubt = (
                f"the winner takes {winner.share:.0%} of these requests, and the next routes take the rest"
            )
        demands_https = self.request.scheme == "http" and winner.match.schemes == ("https",)
        if not demands_https and (cause := self.turned_away(winner)):
            refusing = Loser(winner, f"{cause}, so it takes the request and answers 404")
            return RouteChoice(None, beaten, (refusing, *near_misses), doubt=doubt)
        return RouteChoice(winner, beaten, near_misses, demands_https, doubt)

    def criteria(self, route: Route) -> Iterable[Criterion]:
        return by_precedence(route)

    def doubt_between(self, winner: Route, others: list[Route]) -> str | None:
        """Why the proxy may pick one of the others after all."""
        return None

    def turned_away(self, route: Route) -> str | None:
        """Why a route that has won answers 404."""
        return None

    def is_for_host(self, match: Match) -> bool:
        return match.host is None or covers(Host(match.host.name), self.host)

    def misses(self, route: Route) -> Iterator[str]:
        yield from self.label_misses(route.match)
        yield from self.request_misses(route.match)
        yield from self.scheme_misses(route)
        yield from self.port_misses(route.match)
        yield from self.exceptions(route.match)

    def label_misses(self, match: Match) -> Iterator[str]:
        if match.host and not covers(match.host, self.host):
            yield f"an Ingress's {match.host.name} covers one label only"

    def request_misses(self, match: Match) -> Iterator[str]:
        if not self.has_path(match.path):
            yield f"the path {_PATH_WORDS.get(match.path.type, 'does not match')} {match.path.value}"
        if match.methods and self.request.method not in match.methods:
            yield f"the method is not {' or '.join(match.methods)}"
        for header in match.headers:
            if not self.has_header(header):
                yield _wanted("header", header)
        for parameter in match.query:
            if not self.has_parameter(parameter):
                yield _wanted("query parameter", parameter)
        snis = match.snis if match.schemes != ("http",) and self.request.scheme == "https" else ()
        if snis and not any(covers(Host(name), self.host) for name in snis):
            yield f"the server name is not {' or '.join(snis)}"

    def scheme_misses(self, route: Route) -> Iterator[str]:
        schemes, scheme = route.match.schemes, self.request.scheme
        if schemes == ("https",) and scheme == "http" and route.handling.https_redirect_status is None:
            yield "it is for HTTPS only"
        if schemes == ("http",) and scheme == "https":
            yield "it is for plain HTTP only"

    def port_misses(self, match: Match) -> Iterator[str]:
        if match.ports and all(self.request.port not in pair for pair in match.ports):
            yield f"the port is not {' or '.join(str(dialled) for dialled, _ in match.ports)}"

    def exceptions(self, match: Match) -> Iterator[str]:
        for host in match.except_hosts:
            if covers(host, self.host):
                yield f"the listener for {host.name} takes this host"

    def path_for_regexes(self) -> str:
        return self.path

    def comparable(self, path: str) -> str:
        return path

    def has_header(self, wanted: FieldMatch) -> bool:
        return self.has_field(wanted, self.headers)

    def has_parameter(self, wanted: FieldMatch) -> bool:
        return self.has_field(wanted, self.query)

    def has_field(self, wanted: FieldMatch, given: list[tuple[str, str]], *, any_case: bool = False) -> bool:
        values = [value for name, value in given if name == wanted.name]
        if wanted.regex:
            flags = "(?i)" if any_case else ""
            return any(self._search(flags + regex, value) for regex in wanted.values for value in values)
        if any_case:
            return not {value.lower() for value in values}.isdisjoint(map(str.lower, wanted.values))
        return not set(values).isdisjoint(wanted.values)

    def has_path(self, wanted: Path) -> bool:
        if wanted.type == "regex":
            return self._search(f"^(?:{wanted.value})", self.path_for_regexes())
        path, value = self.comparable(self.path), self.comparable(normal_path(wanted.value))
        if wanted.type == "starts_with" or (wanted.type == "prefix" and value == "/"):
            return path.startswith(value)
        return path == value or (wanted.type == "prefix" and path.startswith(f"{value}/"))

    def _search(self, regex: str, text: str) -> bool:
        found = finds(regex, text)
        if found is None:
            self.doubt = f"only the proxy can run the regex {regex}, which is taken not to match"
        return bool(found)

    def _rank(self, route: Route) -> list[Any]:
        return [value for value, _ in self.criteria(route)]

    def _why_beaten(self, loser: Route, winner: Route) -> str:
        for (own, reason), best in zip(self.criteria(loser), self._rank(winner), strict=True):
            if own != best:
                return reason
        return "it ranks the same"


def covers(host: Host, name: str) -> bool:
    if not host.is_wildcard:
        return name == host.name
    labels = name.removesuffix(host.name[1:])
    return labels not in ("", name) and not (host.one_label and "." in labels)


def _wanted(kind: str, field: FieldMatch) -> str:
    return (
        f"the {kind} {field.name} {'does not match' if field.regex else 'is not'} {' or '.join(field.values)}"
    )
