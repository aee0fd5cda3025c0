"""The paths and the priority of one match of an HTTPRoute or GRPCRoute."""

from controlplane.model.routes import KongPath
from controlplane.resources.routes import GRPCMatch, HTTPMatch, MethodMatch, PathMatch
from controlplane.translate.core.view import View
from controlplane.translate.kic.forms import ANY_PATH, anchored, has_expressions, segments, size, unescaped

_HTTP_KIND, _GRPC_KIND = 2 << 44, 1 << 44


def http_paths(view: View, path: PathMatch, *, captures_rest: bool) -> tuple[KongPath, ...]:
    text = path.value
    if path.type == "RegularExpression":
        return (anchored(text),)
    if path.type == "PathPrefix" and (captures_rest or has_expressions(view)):
        text = text.removesuffix("/") or "/"
    whole = KongPath("==", text) if has_expressions(view) else unescaped(view, text, "$")
    if path.type == "Exact":
        return (whole,)
    if captures_rest:
        return whole, unescaped(view, text, "(.*)" if text == "/" else "(/.*)")
    return segments(text) if has_expressions(view) else (whole, KongPath("^=", f"{text.removesuffix('/')}/"))


def grpc_paths(view: View, match: MethodMatch) -> tuple[KongPath, ...]:
    service, method = match.service, match.method
    if not service and not method:
        return ()
    if match.type != "Exact":
        return (KongPath("~", f"/{service or '.+'}/{method or '.+'}"),)
    if not has_expressions(view):
        return (KongPath("~", f"/{service or '.+'}/{method or ''}"),)
    if not service:
        return (KongPath("=^", f"/{method}"),)
    return (KongPath("==" if method else "^=", f"/{service}/{method or ''}"),)


def catch_all(paths: tuple[KongPath, ...], *, has_conditions: bool) -> tuple[KongPath, ...]:
    """Kong needs a route to match on something."""
    return paths if paths or has_conditions else (ANY_PATH,)


def expression_priority(host: str | None, match: HTTPMatch | GRPCMatch) -> int:
    """Its lowest bits are left for the route's rank by age."""
    by_host = (bool(host and not host.startswith("*")) << 43) + (size(host) << 35)
    if isinstance(match, GRPCMatch):
        by_method = (size(match.method.service) << 24) + (size(match.method.method) << 13)
        return _GRPC_KIND + by_host + by_method + (len(match.headers) << 8)
    by_type = {"Exact": 1 << 34, "RegularExpression": 1 << 33}.get(match.path.type, 0)
    by_length = max(size(match.path.value) - 1, 0) << 23
    by_fields = (bool(match.method) << 22) + (len(match.headers) << 17) + (len(match.query_params) << 12)
    return _HTTP_KIND + by_host + by_type + by_length + by_fields
