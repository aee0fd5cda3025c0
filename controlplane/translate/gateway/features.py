"""What each dialect can do, in the names of the conformance suite."""

from controlplane.model.dialect import Dialect
from controlplane.translate.core.view import View

# Each feature that both proxies have, with the bundled plugins that Kong needs for it.
_SHARED: dict[str, tuple[str, ...]] = {
    "Gateway": (),
    "GatewayAddressEmpty": (),
    "GatewayPort8080": (),
    "GatewayStaticAddresses": (),
    "GRPCRoute": (),
    "GRPCRouteNamedRouteRule": (),
    "HTTPRoute": (),
    "HTTPRoute303RedirectStatusCode": ("post-function",),
    "HTTPRoute307RedirectStatusCode": ("post-function",),
    "HTTPRoute308RedirectStatusCode": ("post-function",),
    "HTTPRouteBackendProtocolH2C": (),
    "HTTPRouteBackendProtocolWebSocket": (),
    "HTTPRouteBackendTimeout": (),
    "HTTPRouteCORS": ("cors", "response-transformer", "post-function"),
    "HTTPRouteHostRewrite": ("request-transformer",),
    "HTTPRouteNamedRouteRule": (),
    "HTTPRoutePathRedirect": ("post-function",),
    "HTTPRoutePathRewrite": ("request-transformer",),
    "HTTPRoutePortRedirect": ("post-function",),
    "HTTPRouteRequestTimeout": (),
    "HTTPRouteResponseHeaderModification": ("response-transformer",),
    "HTTPRouteSchemeRedirect": ("post-function",),
    "ListenerSet": (),
    "ReferenceGrant": (),
}
_NEED_LUA = {"HTTPRoutePathRewrite"} | {name for name in _SHARED if "post-function" in _SHARED[name]}
_FULL_ROUTER = {
    "GatewayHTTPListenerIsolation",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteMethodMatching",  # The others match a method, but rank it above a longer path.
    "HTTPRouteParentRefPort",
    "HTTPRouteQueryParamMatching",
}
_KONG = {"TCPRoute", "TLSRoute", "TLSRouteModeMixed", "TLSRouteModeTerminate", "UDPRoute"}
_CADDY = {"BackendTLSPolicy", "HTTPRouteBackendRequestHeaderModification"}
_OWN_CADDY = {
    "GatewayFrontendClientCertificateValidation",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
}


def has_full_router(dialect: Dialect) -> bool:
    """Kong's traditional routers match no port or query, and cannot leave a host out."""
    return dialect.router in (None, "expressions")


def supported_features(view: View, *, own_fleets: bool) -> tuple[str, ...]:
    dialect = view.dialect
    features = {name for name, plugins in _SHARED.items() if all(map(dialect.has_plugin, plugins))}
    features |= _KONG if dialect.proxy == "kong" else _CADDY
    if dialect.proxy == "caddy" and own_fleets:
        features |= _OWN_CADDY
    if has_full_router(dialect):
        features |= _FULL_ROUTER
    if not dialect.runs_lua:
        features -= _NEED_LUA
    # A kind's features are named after it.
    unwatched = tuple(view.options.unwatched_kinds)
    return tuple(sorted(name for name in features if not name.startswith(unwatched)))
