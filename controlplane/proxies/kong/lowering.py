"""What each Kong can do, and what stands in for the rest."""

from dataclasses import replace

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.lowering import MISDIRECTION, Capabilities, Inexpressible, Timeouts, shortest_timeout
from controlplane.model.routes import Handling, HeaderChanges
from controlplane.proxies import features
from controlplane.proxies.kong.render import unsupported
from controlplane.proxies.kong.render.expressions import is_early
from controlplane.proxies.kong.render.fitting.clashes import Clashes
from controlplane.proxies.kong.render.fitting.comparisons import ComparisonCounter
from controlplane.proxies.kong.render.support import REMEDY

_MATCH_LIMIT = 100_000  # The default of lua_regex_match_limit.
_STREAMS = {"TCPRoute", "TLSRoute", "TLSRouteModeMixed", "TLSRouteModeTerminate", "UDPRoute"}
_BY_LISTENER = {"GatewayHTTPListenerIsolation", "HTTPRouteDestinationPortMatching", "HTTPRouteParentRefPort"}
_OF_OWN_PLUGIN = {
    MISDIRECTION,
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "GatewayBackendClientCertificate",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRetry",
    "HTTPRouteRetryBackendTimeout",
    "HTTPRouteRetryConnectionError",
}
# The bundled plugins that features are made of.
_PLUGINS = {
    "HTTPRoute303RedirectStatusCode": ("post-function",),
    "HTTPRoute307RedirectStatusCode": ("post-function",),
    "HTTPRoute308RedirectStatusCode": ("post-function",),
    "HTTPRouteCORS": ("cors", "response-transformer", "post-function"),
    "HTTPRouteHostRewrite": ("request-transformer",),
    "HTTPRoutePathRedirect": ("post-function",),
    "HTTPRoutePathRewrite": ("request-transformer",),
    "HTTPRoutePortRedirect": ("post-function",),
    "HTTPRouteResponseHeaderModification": ("response-transformer",),
    "HTTPRouteSchemeRedirect": ("post-function",),
}
_NEED_LUA = {"HTTPRoutePathRewrite"} | {name for name in _PLUGINS if "post-function" in _PLUGINS[name]}


class KongLowering:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        has_full_router = dialect.router in (None, "expressions")
        self.capabilities = Capabilities(
            title="Kong",
            features=_features(dialect, has_full_router),
            own_fleet_features=features.CLIENT_VALIDATION if dialect.is_live else frozenset(),
            validates_clients=dialect.is_live,
            listener_protocols=("HTTP", "HTTPS", "TLS", "TCP", "UDP"),
            runs_plugins=True,
            follows_kic=True,
            has_full_router=has_full_router,
            chooses_backends=dialect.is_live,
            retries=dialect.is_live,
            has_sticky_sessions=(dialect.version or ()) >= (3, 11),
            remedy="" if dialect.is_live else REMEDY,
            regex_engine="pcre" if dialect.router == "traditional" else "rust",
            # PCRE holds a literal in no more room than its text.
            matches_text_by_regex=dialect.router == "traditional_compatible",
            shared_regex_steps=_MATCH_LIMIT if dialect.router == "traditional" else None,
        )

    def timeouts(self, request_ms: int | None, backend_ms: int | None) -> Timeouts:
        """Only our plugin bounds a whole request. The nearest without it is one attempt that is bounded."""
        if self.dialect.is_live:
            return Timeouts(shortest_timeout(request_ms or None), shortest_timeout(request_ms, backend_ms))
        return Timeouts(
            attempt_ms=shortest_timeout(request_ms, backend_ms), retries=0 if request_ms else None
        )

    def verifying(self, handling: Handling, hostname: str) -> Handling:
        """Kong verifies a backend against the Host header that it sends, so that must be the name."""
        changes = handling.request_headers or HeaderChanges()
        hosts = [value for name, value in changes.set + changes.add if name.lower() == "host"]
        if any(host != hostname for host in (handling.rewrite_host or hostname, *hosts)):
            cause = f"under its BackendTLSPolicy, Kong can send no Host header but {hostname}"
            raise Inexpressible(self.capabilities.with_remedy(cause))
        return replace(handling, preserve_host=False)

    def host_header(self, hostname: str) -> str | None:
        return hostname

    def comparisons(self) -> ComparisonCounter | None:
        return None if self.capabilities.has_full_router else ComparisonCounter(self.dialect, Clashes())

    def unsupported(self, entity: Entity) -> str | None:
        return unsupported(self.dialect, entity)


def _features(dialect: Dialect, has_full_router: bool) -> frozenset[str]:
    def has(plugin: str) -> bool:
        return dialect.has_plugin(plugin) or (plugin == "post-function" and dialect.is_live)

    lacking = {name for name, plugins in _PLUGINS.items() if not all(map(has, plugins))}
    if not dialect.is_live:
        lacking |= _OF_OWN_PLUGIN if dialect.runs_lua else _OF_OWN_PLUGIN | _NEED_LUA
    if not has_full_router:
        lacking |= features.OF_FULL_ROUTERS
    if is_early(dialect):
        lacking |= _BY_LISTENER
    if not dialect.knows_queries:
        lacking.add("HTTPRouteQueryParamMatching")
    if dialect.router == "traditional_compatible":  # `traditional` ranks a header above a method.
        lacking.remove("HTTPRouteMethodMatching")
    return (features.COMMON | features.OF_FULL_ROUTERS | _STREAMS | _OF_OWN_PLUGIN) - lacking
