"""The Gateway API's features that more than one proxy has, in the names of the conformance suite."""

COMMON = frozenset(
    {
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
        "HTTPRouteBackendProtocolH2C",
        "HTTPRouteBackendProtocolWebSocket",
        "HTTPRouteBackendTimeout",
        "HTTPRouteCORS",
        "HTTPRouteHostRewrite",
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
)
CLIENT_VALIDATION = frozenset(
    {
        "GatewayFrontendClientCertificateValidation",
        "GatewayFrontendClientCertificateValidationInsecureFallback",
    }
)
OF_FULL_ROUTERS = frozenset(
    {
        "GatewayHTTPListenerIsolation",
        "HTTPRouteDestinationPortMatching",
        "HTTPRouteMethodMatching",
        "HTTPRouteParentRefPort",
        "HTTPRouteQueryParamMatching",
    }
)
