from dataclasses import replace
from unittest.mock import Mock

from controlplane.resources.base import Key
from controlplane.status.object_status import status_of
from tests.support.gateway_api import KONG, TRADITIONAL, Translated


def test_a_mixed_fleet_claims_what_all_of_its_proxies_can_do():
    dialects = (KONG, replace(TRADITIONAL, live_protocol=1))
    outcomes = {each: Translated(dialect=each).outcome("GatewayClass", "kong") for each in dialects}
    situation = Mock(
        outcomes=lambda _: outcomes,
        dialects=lambda _: dialects,
        losses=lambda _: [],
        held_back=lambda _: None,
    )

    claimed = status_of(situation, Key("GatewayClass", "", "kong")).outcome.report.supported_features

    plain, live = (set(each.report.supported_features) for each in outcomes.values())
    assert "HTTPRouteRequestMirror" in live - plain and "HTTPRouteQueryParamMatching" in plain - live
    assert set(claimed) == plain & live
