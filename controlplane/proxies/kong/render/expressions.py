"""Matches in the language of the expressions router, where `||` binds tighter than `&&`."""

from collections.abc import Iterable, Sequence

from controlplane.model.dialect import Dialect
from controlplane.model.routes import FieldMatch, Host, Route, StreamRoute
from controlplane.proxies.kong.render.paths import captures_rest, path_regex
from controlplane.proxies.kong.render.ports import router_ports
from controlplane.proxies.kong.render.quoting import (
    OLD_PORT_FIELD,
    expression_string,
    normal_path,
    regex_literal,
)

_HOST = "lower(http.host)"


def is_early(dialect: Dialect) -> bool:
    """Before 3.6 this router cannot negate or see the port, and puts headers' values in lower case."""
    return dialect.router == "expressions" and dialect.is_before(3, 6)


def http_expression(dialect: Dialect, routes: Sequence[Route], schemes: frozenset[str]) -> str:
    """`schemes` are those of the Kong route, which has the requests of all of `routes`."""
    terms = list(dict.fromkeys(" && ".join(_conditions(dialect, route, schemes)) for route in routes))
    return terms[0] if len(terms) == 1 else any_of(f"({term})" for term in terms)


def stream_expression(route: StreamRoute) -> str:
    conditions = []
    if route.ports:
        conditions.append(any_of(f"net.dst.port == {port}" for port in route.ports))
    if route.snis:
        conditions.append(any_of(_name("tls.sni", Host(sni)) for sni in route.snis))
    if route.protocol == "udp":
        # Kong caches matches by the fields in use, less the protocol. This keeps TCP's and UDP's apart.
        conditions.append("net.src.port >= 0")
    return " && ".join(conditions) or "net.dst.port > 0"


def _conditions(dialect: Dialect, route: Route, schemes: frozenset[str]) -> Iterable[str]:
    match = route.match
    if match.host:
        yield _name(_HOST, match.host)
    if not is_early(dialect):
        yield from (f"!({_name(_HOST, host)})" for host in match.except_hosts)
    if len(match.schemes) == 1:
        (scheme,) = match.schemes
        # Kong itself keeps TLS off a route for plain HTTP, but not the reverse.
        if len(schemes) > 1 or (scheme == "https" and route.handling.https_redirect_status is None):
            yield f'net.protocol == "{scheme}"'
    if match.ports and not is_early(dialect):
        # Without our plugin this is the Host header's port, or else the listening port after `port_maps`.
        yield any_of(f"net.dst.port == {port}" for port in router_ports(dialect, match))
    if match.snis:
        yield any_of(['net.protocol != "https"', *(_name("tls.sni", Host(sni)) for sni in match.snis)])
    if match.methods:
        yield any_of(compared("http.method", "==", method) for method in match.methods)
    for header in map(_in_any_case, match.headers) if is_early(dialect) else match.headers:
        yield _field(f"any(http.headers.{header.name.replace('-', '_')})", header)
    for parameter in match.query:
        yield _field(f"any(http.queries.{parameter.name})", parameter)
    # Last, because a later regex would overwrite the groups that a rewrite uses.
    yield _path(route)


def _path(route: Route) -> str:
    kind, value = route.match.path
    if kind == "regex" or captures_rest(route):
        return f"http.path ~ {expression_string('^' + path_regex(route))}"
    value = normal_path(value)
    if kind == "exact":
        return compared("http.path", "==", value)
    if kind == "starts_with" or value == "/":
        return compared("http.path", "^=", value)
    return any_of([compared("http.path", "==", value), compared("http.path", "^=", value + "/")])


def _name(field: str, host: Host) -> str:
    if not host.is_wildcard:
        return compared(field, "==", host.name)
    if host.one_label:
        return f"{field} ~ {expression_string('^[^.]+' + regex_literal(host.name[1:]) + '$')}"
    return f"{field} =^ {expression_string(host.name[1:])}"


def _in_any_case(header: FieldMatch) -> FieldMatch:
    # Lua changes the case of ASCII letters only, as `bytes` does.
    values = (f"(?i){each}" if header.regex else each.encode().lower().decode() for each in header.values)
    return header._replace(values=tuple(dict.fromkeys(values)))


def _field(field: str, match: FieldMatch) -> str:
    if match.regex:
        return any_of(f"{field} ~ {expression_string(value)}" for value in match.values)
    return any_of(compared(field, "==", value) for value in match.values)


def compared(field: str, operator: str, text: str) -> str:
    if OLD_PORT_FIELD.search(text):
        pattern = "^" * (operator != "=^") + regex_literal(text) + "$" * (operator != "^=")
        return f"{field} ~ {expression_string(pattern)}"
    return f"{field} {operator} {expression_string(text)}"


def any_of(conditions: Iterable[str]) -> str:
    listed = list(conditions)
    return listed[0] if len(listed) == 1 else f"({' || '.join(listed)})"
