"""A route's match and handling, in words."""

from collections.abc import Iterator

from controlplane.model.backends import Service, Upstream
from controlplane.model.routes import (
    FieldMatch,
    Handling,
    HeaderChanges,
    Match,
    Mirror,
    PathChange,
    Redirect,
    Route,
)

_PATHS = {"exact": "path {}", "prefix": "prefix {}", "starts_with": "path {}*", "regex": "path ~ {}"}


def match_in_words(match: Match) -> str:
    parts = [
        match.host.name if match.host else "any host",
        _PATHS[match.path.type].format(match.path.value),
        "|".join(match.methods),
        *(f"header {_field(header)}" for header in match.headers),
        *(f"query {_field(parameter)}" for parameter in match.query),
        f"SNI {'|'.join(match.snis)}" if match.snis else "",
        "HTTPS only" if match.schemes == ("https",) else "",
    ]
    return ", ".join(filter(None, parts))


def _field(field: FieldMatch) -> str:
    return f"{field.name}{'~' if field.regex else '='}{'|'.join(field.values)}"


def actions_of(route: Route, services: list[Service], upstreams: list[Upstream]) -> Iterator[str]:
    handling = route.handling
    if handling.cors:
        yield "applies CORS"
    if handling.redirect:
        yield _redirect(handling.redirect)
    elif not services:
        yield "answers 500, as the rule has no valid backend or what guards it is broken"
    elif not any(target.weight != 0 for upstream in upstreams for target in upstream.targets):
        yield "answers 503, as its backends have no ready endpoint"
    else:
        yield from _proxying(route, services)
    yield from _headers("response", handling.response_headers)


def _proxying(route: Route, services: list[Service]) -> Iterator[str]:
    handling = route.handling
    if route.failing_share:
        yield f"answers 500 to {route.failing_share:.0%} of requests, for a backend that is not valid"
    yield from _request_changes(handling)
    yield from map(_mirror, route.mirrors)
    if retry := handling.retry:
        statuses = "".join(f", {code}" for code in retry.codes)
        yield f"retries up to {retry.attempts} times, on a connection error, a timeout{statuses}"
    timeout = f", within {handling.timeout_ms / 1000:g}s" if handling.timeout_ms else ""
    if not route.choices:
        yield from _sending(services[0], timeout)
    by_name = {each.name: each for each in services}
    for choice in (each for each in route.choices if each.service in by_name):
        service = by_name[choice.service]
        actions = (
            *_request_changes(choice.handling),
            *map(_mirror, choice.mirrors),
            *_sending(service, timeout),
            *_headers("response", choice.handling.response_headers),
        )
        yield from (f"for {service.origin.key}, {action}" for action in actions)


def _request_changes(handling: Handling) -> Iterator[str]:
    yield from _headers("request", handling.request_headers)
    if handling.rewrite_host:
        yield f"sets the host to {handling.rewrite_host}"
    if handling.rewrite_path:
        yield f"sets {_path(handling.rewrite_path)}"
    if handling.strip_path:
        yield "strips the matched path"


def _sending(service: Service, timeout: str) -> Iterator[str]:
    if service.path not in (None, "/"):
        yield f"puts {service.path} before the path"
    yield f"proxies over {service.protocol}{timeout}"


def _mirror(mirror: Mirror) -> str:
    return f"copies {mirror.share * 100:g}% of requests to {mirror.service}"


def _redirect(redirect: Redirect) -> str:
    parts = {"scheme": redirect.scheme, "host": redirect.host, "port": redirect.port}
    changes = [f"the {name} to {value}" for name, value in parts.items() if value]
    changes += [_path(redirect.path)] if redirect.path else []
    return f"redirects with {redirect.status}" + (f", changing {' and '.join(changes)}" if changes else "")


def _path(change: PathChange) -> str:
    text = "".join(f"${part}" if isinstance(part, int) else part for part in change.parts)
    return f"the {'matched prefix' if change.type == 'prefix' else 'path'} to {text or '/'}"


def _headers(side: str, changes: HeaderChanges | None) -> Iterator[str]:
    if changes:
        verbs = {"sets": dict(changes.set), "adds": dict(changes.add), "removes": changes.remove}
        for verb, names in verbs.items():
            if names:
                yield f"{verb} the {side} header {', '.join(names)}"
