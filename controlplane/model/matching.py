"""Which route a proxy picks for a request, and why."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, unquote

import re2

from controlplane.model import ranking
from controlplane.model.dialect import Dialect
from controlplane.model.paths import decoded_path, normal_path
from controlplane.model.routes import FieldMatch, Host, Match, Path, Route

_NOT_A_QUERY_TO_GO = re.compile(";|%(?![0-9A-Fa-f]{2})")
_PATH_WORDS = {"exact": "is not", "prefix": "is not under", "starts_with": "does not start with"}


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


def explain(routes: Iterable[Route], dialect: Dialect, request: Request) -> RouteChoice:
    routes = list(routes)
    trial = _Trial(dialect, request, routes)
    matching: list[Route] = []
    missing: list[tuple[Route, list[str]]] = []
    for route in routes:
        if trial.is_for_host(route.match):
            if misses := list(trial.misses(route)):
                missing.append((route, misses))
            else:
                matching.append(route)
    missing.sort(key=lambda miss: (len(miss[1]), miss[0].precedence))
    near_misses = tuple(Loser(route, "; ".join(misses)) for route, misses in missing)
    if not matching:
        return RouteChoice(None, (), near_misses, doubt=trial.doubt)
    winner, *others = sorted(matching, key=lambda route: ranking.rank(dialect, route))
    beaten = tuple(Loser(route, ranking.why_beaten(dialect, route, winner)) for route in others)
    doubt = trial.doubt or ranking.doubt(dialect, winner, others)
    if winner.share < 1:
        doubt = f"the winner takes {winner.share:.0%} of these requests, and the next routes take the rest"
    demands_https = request.scheme == "http" and winner.match.schemes == ("https",)
    if not demands_https and (cause := trial.turned_away(winner.match)):
        refusing = Loser(winner, f"{cause}, so it takes the request and answers 404")
        return RouteChoice(None, beaten, (refusing, *near_misses), doubt=doubt)
    return RouteChoice(winner, beaten, near_misses, demands_https, doubt)


class _Trial:
    """One request, as one dialect sees it."""

    def __init__(self, dialect: Dialect, request: Request, routes: list[Route]) -> None:
        self.doubt: str | None = None
        self._request = request
        self._routes = routes
        self._router = dialect.router
        self._is_kong = dialect.proxy == "kong"
        self._is_traditional = ranking.is_traditional(dialect)
        # Kong learnt in 3.6 to match ports and to negate.
        self._tells_listeners_apart = not self._is_traditional and not dialect.is_before(3, 6)
        self._has_lua = dialect.runs_lua and dialect.has_plugin("pre-function")
        # The traditional routers take a host's case for a difference, and a header value's for none.
        self._host = request.host if self._is_traditional else request.host.lower()
        self._path = normal_path(request.path)
        self._headers = [(name.lower(), value) for name, value in request.headers]
        if all(name != "host" for name, _ in self._headers):
            self._headers.append(("host", request.host))
        is_readable = self._is_kong or not _NOT_A_QUERY_TO_GO.search(request.query)
        self._query = parse_qsl(request.query, keep_blank_values=True) if is_readable else []

    def is_for_host(self, match: Match) -> bool:
        return match.host is None or _covers(Host(match.host.name), self._host)

    def misses(self, route: Route) -> Iterator[str]:
        match, request = route.match, self._request
        if not self._is_traditional:
            yield from self._label_misses(match)
        if not self._has_path(match.path):
            yield f"the path {_PATH_WORDS.get(match.path.type, 'does not match')} {match.path.value}"
        if match.methods and request.method not in match.methods:
            yield f"the method is not {' or '.join(match.methods)}"
        for header in match.headers:
            if not self._has_field(header, self._headers, any_case=self._is_traditional):
                yield _wanted("header", header)
        for parameter in match.query:
            if not self._has_field(parameter, self._query_for(parameter)):
                yield _wanted("query parameter", parameter)
        is_tls = request.scheme == "https"
        snis = match.snis if match.schemes != ("http",) else ()
        if snis and is_tls and not any(_covers(Host(name), self._host) for name in snis):
            yield f"the server name is not {' or '.join(match.snis)}"
        may_be_skipped = snis and not is_tls and self._router == "traditional"
        if may_be_skipped and ranking.is_passed_over(match, self._known, self._routes):
            yield "it has server names, and Kong's traditional router passes it over for this plain request"
        yield from self._listener_misses(route)

    @functools.cached_property
    def _known(self) -> list[bool]:
        matches, sent = [route.match for route in self._routes], {name for name, _ in self._headers}
        return [
            any(match.host and self.is_for_host(match) for match in matches),
            any(header.name in sent for match in matches for header in match.headers),
            # The beacon's routes name GET.
            self._request.method == "GET" or any(self._request.method in match.methods for match in matches),
        ]

    def _listener_misses(self, route: Route) -> Iterator[str]:
        match, request = route.match, self._request
        answers_anyway = self._is_traditional or route.handling.https_redirect_status is not None
        if match.schemes == ("https",) and request.scheme == "http" and not answers_anyway:
            yield "it is for HTTPS only"
        if match.schemes == ("http",) and request.scheme == "https" and not self._is_traditional:
            yield "it is for plain HTTP only"
        if not self._tells_listeners_apart:
            return
        if match.ports and all(request.port not in pair for pair in match.ports):
            yield f"the port is not {' or '.join(str(dialled) for dialled, _ in match.ports)}"
        yield from self._exceptions(match)

    def turned_away(self, match: Match) -> str | None:
        """A host that Kong's router cannot leave out of a route is refused by Lua, once the route has won."""
        return (
            next(chain(self._label_misses(match), self._exceptions(match)), None) if self._has_lua else None
        )

    def _label_misses(self, match: Match) -> Iterator[str]:
        if match.host and not _covers(match.host, self._host):
            yield f"an Ingress's {match.host.name} covers one label only"

    def _exceptions(self, match: Match) -> Iterator[str]:
        for host in match.except_hosts:
            if _covers(host, self._host):
                yield f"the listener for {host.name} takes this host"

    def _has_path(self, wanted: Path) -> bool:
        if wanted.type == "regex":
            return self._search(
                f"^(?:{wanted.value})", decoded_path(self._path) if self._is_kong else self._path
            )
        path, value = self._comparable(self._path), self._comparable(normal_path(wanted.value))
        if wanted.type == "starts_with" or (wanted.type == "prefix" and value == "/"):
            return path.startswith(value)
        return path == value or (wanted.type == "prefix" and path.startswith(f"{value}/"))

    def _comparable(self, path: str) -> str:
        if self._is_kong:
            return decoded_path(path)
        for escape in ("%21", "%27", "%28", "%29", "%2A", "%5B", "%5D"):  # Caddy takes these either way.
            path = path.replace(escape, unquote(escape))
        return path

    def _query_for(self, wanted: FieldMatch) -> list[tuple[str, str]]:
        values = [value for name, value in self._query if name == wanted.name]
        if values and not self._is_kong and (wanted.regex or "*" in wanted.values):
            return [(wanted.name, ",".join(values))]
        return self._query

    def _has_field(self, wanted: FieldMatch, given: list[tuple[str, str]], *, any_case: bool = False) -> bool:
        values = [value for name, value in given if name == wanted.name]
        if wanted.regex:
            flags = "(?i)" if any_case else ""
            return any(self._search(flags + regex, value) for regex in wanted.values for value in values)
        if any_case:
            return not {value.lower() for value in values}.isdisjoint(map(str.lower, wanted.values))
        return not set(values).isdisjoint(wanted.values)

    def _search(self, regex: str, text: str) -> bool:
        compiled = _compile(regex)
        if compiled is None:
            self.doubt = f"only Kong can run the regex {regex}, which is taken not to match"
        return bool(compiled and compiled.search(text))


@functools.lru_cache(maxsize=1024)
def _compile(regex: str) -> Any:
    """With RE2, which cannot be made to backtrack and so to stall the controller."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(regex, options)
    except re2.error:
        return None


def _covers(host: Host, name: str) -> bool:
    if not host.is_wildcard:
        return name == host.name
    labels = name.removesuffix(host.name[1:])
    return labels not in ("", name) and not (host.one_label and "." in labels)


def _wanted(kind: str, field: FieldMatch) -> str:
    return (
        f"the {kind} {field.name} {'does not match' if field.regex else 'is not'} {' or '.join(field.values)}"
    )
