"""What a route does with a request that it matched."""

from controlplane.model.routes import HeaderChanges, Redirect, Route
from controlplane.proxies.caddy.render import conditions, cors, paths
from controlplane.proxies.caddy.render.syntax import Json, literal, respond, route, subroute

_DEFAULT_PORTS = {"http": 80, "https": 443}


def of_route(served: Route, backend: str | None) -> list[Json]:
    """`backend` is the named route that forwards the request. The last handler always answers."""
    handling, path = served.handling, served.match.path
    # To a gRPC client 503 is UNAVAILABLE, which the Gateway API asks for.
    failure = respond(503 if served.grpc else 500)
    handlers = []
    if conditions.answers_plain_http(served):
        handlers.append(subroute(route({"protocol": "http"}, _demand_https(handling.https_redirect_status))))
    if handling.response_headers:
        changes = header_changes(handling.response_headers)
        handlers.append({"handler": "headers", "response": changes | {"deferred": True}})
    if handling.cors:
        handlers.append(cors.handler(handling.cors))
    if handling.redirect:
        if handling.redirect.path:
            handlers.append(paths.change(path, handling.redirect.path))
        return [*handlers, _redirect(served, handling.redirect)]
    if backend is None or served.failing_share >= 1:
        return [*handlers, failure]
    if served.failing_share:
        handlers.append(subroute(route(conditions.chance(served.failing_share), failure)))
    if handling.rewrite_path:
        handlers.append(paths.change(path, handling.rewrite_path))
    elif handling.strip_path:
        handlers.append(paths.strip(path))
    return [*handlers, {"handler": "invoke", "name": backend}]


def header_changes(changes: HeaderChanges) -> Json:
    operations: Json = {}
    for operation, headers in (("set", changes.set), ("add", changes.add)):
        for name, value in headers:
            operations.setdefault(operation, {}).setdefault(name.title(), []).append(literal(value))
    # Caddy deletes last, which would undo a header that is removed and then given anew.
    for name in map(str.title, changes.remove):
        if added := operations.get("add", {}).pop(name, None):
            operations.setdefault("set", {}).setdefault(name, added)
        elif name not in operations.get("set", ()):
            operations.setdefault("delete", []).append(name)
    return operations


def _demand_https(status: int | None) -> Json:
    if status is None or status == 426:
        return respond(426, {"Connection": "Upgrade", "Upgrade": "TLS/1.2, HTTP/1.1"})
    return respond(status, {"Location": "https://{http.request.host}{http.request.uri}"})


def _redirect(served: Route, redirect: Redirect) -> Json:
    """One answer for each scheme and listener that the location depends on."""
    match = served.match
    schemes = (redirect.scheme,) if redirect.scheme else match.schemes or ("http", "https")
    ports: dict[int | None, int | None] = {None: redirect.port}
    if not redirect.port and not redirect.scheme and match.ports:
        ports = {listened: dialled for dialled, listened in reversed(match.ports)}
    answers = []
    for scheme in schemes:
        for listened, port in ports.items():
            condition: Json = {"protocol": scheme} if len(schemes) > 1 else {}
            if len(ports) > 1:
                condition |= conditions.equals(conditions.LOCAL_PORT, [str(listened)])
            location = f"{scheme}://{_authority(redirect, scheme, port)}{{http.request.uri}}"
            answers.append(route(condition, respond(redirect.status, {"Location": location})))
    return subroute(*answers)


def _authority(redirect: Redirect, scheme: str, port: int | None) -> str:
    if not (port or redirect.scheme or redirect.host):
        return "{http.request.hostport}"
    host = redirect.host or "{http.request.host}"
    return host if port in (None, _DEFAULT_PORTS[scheme]) else f"{host}:{port}"
