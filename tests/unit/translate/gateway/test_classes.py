from dataclasses import replace

import pytest

from tests.support.gateway_api import CADDY, KONG, TRADITIONAL, Translated


def features(dialect, **options):
    return set(
        Translated(dialect=dialect, **options).outcome("GatewayClass", "kong").report.supported_features
    )


@pytest.mark.parametrize(
    ("dialect", "lacked"),
    [
        (CADDY, "TCPRoute"),
        (TRADITIONAL, "HTTPRouteQueryParamMatching"),
        (replace(KONG, version=(3, 5)), "HTTPRouteDestinationPortMatching"),
        (replace(KONG, version=(3, 4), knows_queries=False), "HTTPRouteQueryParamMatching"),
        (replace(KONG, runs_lua=False), "HTTPRoutePathRedirect"),
        (replace(KONG, plugins=frozenset(["post-function"])), "HTTPRouteHostRewrite"),
    ],
)
def test_a_class_claims_only_what_its_proxies_can_do(dialect, lacked):
    assert lacked in features(KONG) - features(dialect)


def test_a_class_claims_nothing_of_a_kind_that_is_not_watched():
    unwatched = features(KONG, unwatched_kinds=frozenset(["ListenerSet", "GRPCRoute"]))
    assert features(KONG) - unwatched == {"ListenerSet", "GRPCRoute", "GRPCRouteNamedRouteRule"}
