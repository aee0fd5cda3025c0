"""A route's match, as a set of Caddy's matchers. None of it is CEL, which is slow to load."""

from collections.abc import Iterable

from controlplane.model.routes import FieldMatch, Host, Path, Route
from controlplane.proxies.caddy.render import paths
from controlplane.proxies.caddy.render.syntax import Json, literal, quoted

NEVER: Json = {"not": [{}]}
LOCAL_PORT = "{http.request.local.port}"


def of_route(route: Route) -> Json:
    match = route.match
    conditions = [_path(match.path)]
    if match.host:
        conditions.append(_host(match.host))
    if match.methods:
        conditions.append({"method": match.methods})
    if len(match.schemes) == 1 and not answers_plain_http(route):
        conditions.append({"protocol": match.schemes[0]})
    if match.ports:
        conditions.append(equals(LOCAL_PORT, sorted({str(port) for _, port in match.ports})))
    if match.snis:
        names = "|".join(host_pattern(Host(name)) for name in match.snis)
        conditions.append(_any_of({"protocol": "http"}, matches("{http.request.tls.server_name}", names)))
    if match.except_hosts:
        conditions.append({"not": [_host(host) for host in match.except_hosts]})
    conditions += (header_matches(header.name, field_pattern(header)) for header in match.headers)
    conditions += map(_query, match.query)
    if route.share < 1:
        conditions.append(chance(route.share))
    return all_of(*conditions)


def answers_plain_http(route: Route) -> bool:
    """Whether the route is for HTTPS only, and tells a plain request so."""
    return route.match.schemes == ("https",) and route.handling.https_redirect_status is not None


def all_of(*conditions: Json) -> Json:
    """A set holds one matcher of each type, so a second one goes in as a double negation."""
    combined: Json = {}
    negated: list[Json] = []
    for condition in conditions:
        for name, matcher in condition.items():
            if name == "not":
                negated += matcher
            elif name in combined:
                negated.append({"not": [{name: matcher}]})
            else:
                combined[name] = matcher
    return combined | {"not": negated} if negated else combined


def equals(placeholder: str, values: Iterable[str]) -> Json:
    return {"vars": {placeholder: [literal(value) for value in values]}}


def matches(placeholder: str, regex: str) -> Json:
    return {"vars_regexp": {placeholder: {"pattern": regex}}}


def header_matches(name: str, regex: str) -> Json:
    return {"header_regexp": {name: {"pattern": regex}}}


def host_pattern(host: Host) -> str:
    if not host.is_wildcard:
        return f"(?i:^{quoted(host.name)}$)"
    return f"(?i:^{'[^.]' if host.one_label else '.'}+{quoted(host.name[1:])}$)"


def field_pattern(field: FieldMatch) -> str:
    if field.regex:
        return "|".join(f"(?:{value})" for value in field.values)
    return f"^(?:{'|'.join(map(quoted, field.values))})$"


def chance(share: float) -> Json:
    """Holds for that share of requests: those whose random id starts with a low enough number."""
    if share <= 0:
        return NEVER
    limit = f"{min(max(round(share * 0x10000), 1), 0xFFFF):04x}"
    lower = (
        f"{limit[:place]}[{'0123456789abcdef'[: int(digit, 16)]}]"
        for place, digit in enumerate(limit)
        if digit != "0"
    )
    return matches("{http.request.uuid}", f"^(?:{'|'.join(lower)})")


def _any_of(*conditions: Json) -> Json:
    return {"not": [{"not": conditions}]}


def _host(host: Host) -> Json:
    if host.is_wildcard:
        return matches("{http.request.host}", host_pattern(host))
    return {"host": [host.name]}


def _path(path: Path) -> Json:
    if path.value == "/" and path.type in ("prefix", "starts_with"):
        return {}
    if path.type == "exact" and paths.is_plain(path.value):
        return equals(paths.PATH, [path.value])
    end = {"exact": "$", "prefix": "(?:/|$)"}.get(path.type, "")
    return matches(paths.PATH, f"^{paths.pattern(path)}{end}")


def _query(field: FieldMatch) -> Json:
    # To the query matcher an asterisk is any value.
    if field.regex or "*" in field.values:
        value = matches(f"{{http.request.uri.query.{field.name}}}", field_pattern(field))
        return {"query": {field.name: ["*"]}} | value
    return {"query": {field.name: [literal(value) for value in field.values]}}
