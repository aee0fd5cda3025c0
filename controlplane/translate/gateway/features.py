"""What each dialect can do, in the names of the conformance suite."""

from controlplane.model.dialect import Dialect
from controlplane.translate.view import View

_EVERYWHERE = {
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayPort8080",
    "GatewayStaticAddresses",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendTimeout",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteSchemeRedirect",
    "ListenerSet",
    "ReferenceGrant",
}
_FULL_ROUTER = {
    "GatewayHTTPListenerIsolation",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteParentRefPort",
    "HTTPRouteQueryParamMatching",
}
_KONG = {"TCPRoute", "TLSRoute", "TLSRouteModeMixed", "TLSRouteModeTerminate", "UDPRoute"}
_CADDY = {
    "BackendTLSPolicy",
    "GatewayBackendClientCertificate",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteCORS",
}
_NEEDS_KIND = {"GatewayBackendClientCertificate": "BackendTLSPolicy"}


def has_full_router(dialect: Dialect) -> bool:
    """Kong's traditional routers match no port or query, and cannot leave a host out."""
    return dialect.router in (None, "expressions")


def supported_features(view: View) -> tuple[str, ...]:
    features = _EVERYWHERE | (_KONG if view.dialect.proxy == "kong" else _CADDY)
    if has_full_router(view.dialect):
        features |= _FULL_ROUTER
    # A kind's features are named after it.
    unwatched = tuple(view.options.unwatched_kinds)
    return tuple(sorted(name for name in features if not _NEEDS_KIND.get(name, name).startswith(unwatched)))
