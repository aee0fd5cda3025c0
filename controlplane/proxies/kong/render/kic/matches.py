"""The matches of the routes that make up one Kong route. They differ in host and path only."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from controlplane.model.dialect import Dialect
from controlplane.model.paths import decoded_path, normal_path
from controlplane.model.routes import FieldMatch, KongPath, Route
from controlplane.proxies.kong.render.expressions import any_of, compared
from controlplane.proxies.kong.render.quoting import expression_string, regex_literal
from controlplane.proxies.kong.render.regexes import path_regex_fault

# With a higher one `traditional_compatible` overflows, and may rank the route above the beacon.
_MOST_REGEX_PRIORITY = 2**12 - 1


def expression(routes: Sequence[Route]) -> str:
    match = routes[0].match
    choices: list[Iterable[str]] = [
        (
            compared("http.host", "=^", host[1:])
            if host.startswith("*")
            else compared("http.host", "==", host)
            for host in _hosts(routes)
        ),
        (
            _condition("http.path", operator, "^" * (operator == "~") + text)
            for operator, text in dict.fromkeys(_paths(routes))
        ),
        *(_values(f"http.headers.{each.name.replace('-', '_')}", each) for each in match.headers),
        *(_values(f"http.queries.{each.name}", each) for each in match.query),
        (compared("http.method", "==", method) for method in match.methods),
        (compared("tls.sni", "==", sni) for sni in match.snis),
    ]
    return " && ".join(any_of(listed) for listed in map(list, choices) if listed)


def traditional_fields(dialect: Dialect, routes: Sequence[Route]) -> dict[str, Any]:
    match = routes[0].match
    fields = {
        "hosts": _hosts(routes),
        "paths": [_spelled(path) for path in _paths(routes)],
        "methods": match.methods,
        "headers": {
            each.name: ["~*" * each.regex + value for value in each.values] for each in match.headers
        },
        # Kong refuses them on a route for plain HTTP, and would not look at them.
        "snis": match.snis if match.schemes != ("http",) else (),
        "regex_priority": _regex_priority(dialect, routes[0]),
    }
    return {name: value for name, value in fields.items() if value}


def as_regexes(paths: Iterable[str]) -> list[str]:
    return [path if path.startswith("~") else f"~{regex_literal(path)}" for path in paths]


def regex_faults(dialect: Dialect, route: Route) -> Iterator[tuple[str, str]]:
    """Each regex path that the router cannot run, and why."""
    for path in _paths([route]):
        if path.operator == "~":
            rendered = f"^{path.value}" if dialect.router == "expressions" else _spelled(path)[1:]
            if fault := path_regex_fault(dialect.router, path.value, rendered):
                yield path.value, fault


def _hosts(routes: Sequence[Route]) -> list[str]:
    return sorted({route.match.host.name for route in routes if route.match.host})


def _paths(routes: Sequence[Route]) -> list[KongPath]:
    """In the order written, which decides the one that is stripped and the ids of the pieces that Kong makes.

    Repeats stay, since `traditional` tries the host or the path with fewer entries first.
    """
    host = routes[0].match.host
    return [path for route in routes if route.kic and route.match.host == host for path in route.kic.paths]


def _spelled(path: KongPath) -> str:
    """As KIC has it, unless Kong would refuse that."""
    if path.operator == "~":
        return f"~{path.value}" if path.value.startswith("/") else f"~/{{0}}(?:{path.value})"
    if not re.search(r"%|/\.|//", path.value):
        return path.value
    return re.sub("%(?![0-9A-F]{2})", "%25", decoded_path(normal_path(path.value)))


def _regex_priority(dialect: Dialect, route: Route) -> int:
    if dialect.router == "traditional_compatible" and route.match.host is None:
        return min(max(route.regex_priority, 0), _MOST_REGEX_PRIORITY)
    return min(route.regex_priority, 2**31 - 3)


def _values(field: str, match: FieldMatch) -> list[str]:
    return [_condition(field, "~" if match.regex else "==", value) for value in match.values]


def _condition(field: str, operator: str, text: str) -> str:
    return f"{field} ~ {expression_string(text)}" if operator == "~" else compared(field, operator, text)
