"""Matches as the fields of the traditional routers.

Every path is a regex, because `regex_priority` is the only order that a config can set.
"""

from collections.abc import Sequence
from typing import Any

from controlplane.model.dialect import Dialect
from controlplane.model.routes import FieldMatch, Route, StreamRoute
from controlplane.proxies.kong.render.fitting.holes import fitted_regex
from controlplane.proxies.kong.render.fitting.shapes import NO_SERVER_NAME, Fitted, is_kept_off_tls
from controlplane.proxies.kong.render.paths import any_regex
from controlplane.proxies.kong.render.quoting import OLD_PORT_FIELD, regex_literal


def http_fields(dialect: Dialect, routes: Sequence[Route], *, has_rivals: bool = False) -> dict[str, Any]:
    """The routes differ in host, path and scheme only. `has_rivals` if one shares its host and path."""
    match = routes[0].match
    paths = (f"~{fitted_regex(dialect, route)}{_class(dialect, route, has_rivals)}" for route in routes)
    fields: dict[str, Any] = {"paths": list(dict.fromkeys(paths))}
    if match.host:
        hosts = sorted({route.match.host.name for route in routes if route.match.host})
        ports = routes[0].host_ports if isinstance(routes[0], Fitted) else ()
        fields["hosts"] = [f"{host}:{port}" for host in hosts for port in ports] or hosts
    if match.methods:
        fields["methods"] = match.methods
    if match.headers:
        fields["headers"] = {header.name: header_values(header) for header in match.headers}
    if match.snis and any(route.match.schemes != ("http",) for route in routes):
        fields["snis"] = match.snis
    elif all(is_kept_off_tls(dialect, route.match) for route in routes):
        # Kong takes server names only on a route that lists a protocol with TLS.
        fields["protocols"] = ["grpc", "grpcs"] if routes[0].grpc else ["http", "https"]
        fields["snis"] = [NO_SERVER_NAME]
    if isinstance(routes[0], Fitted) and routes[0].lent_status:
        fields["https_redirect_status_code"] = routes[0].lent_status
    return fields


def stream_fields(route: StreamRoute) -> dict[str, Any]:
    fields = {"destinations": [{"port": port} for port in route.ports], "snis": route.snis}
    return {name: value for name, value in fields.items() if value}


def header_values(header: FieldMatch) -> list[str]:
    """A regex counts only as a header's sole value, and is tried on the request's in lower case."""
    if header.regex:
        return [f"~*(?i){any_regex(header.values)}"]
    if all(map(_is_plain, header.values)):
        return list(header.values)
    return [rf"~*(?i)^(?:{'|'.join(map(regex_literal, header.values))})\z"]


def _is_plain(value: str) -> bool:
    return bool(value) and value.isascii() and not value.startswith("~*") and not OLD_PORT_FIELD.search(value)


def _class(dialect: Dialect, route: Route, has_rivals: bool) -> str:
    """A regex comment that keeps `traditional` from mixing up routes that rank differently.

    It finds the first regex of any host that matches, and then prefers routes with that same text.
    """
    match = route.match
    host = match.host
    is_plain = host and not host.is_wildcard and not match.headers and match.path.type != "regex"
    if dialect.router != "traditional" or (is_plain and not has_rivals):
        return ""
    return f"(?#{host.name if host else ''}:{len(match.headers)})"
