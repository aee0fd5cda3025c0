"""The committed conformance reports agree with the docs, and with what a GatewayClass claims."""

import pytest

from controlplane.model.dialect import Dialect
from tests.conformance import feature_table
from tests.support.gateway_api import Translated, own_fleet_class

REPORTS = feature_table.reports()


def test_the_table_in_the_docs_is_made_from_the_reports():
    assert feature_table.PAGE.read_text() == feature_table.page()


@pytest.mark.parametrize("mode", REPORTS)
def test_a_class_claims_the_extended_features_that_passed_and_no_other(mode):
    proxy, _, router = mode.removesuffix("-plugin").partition("-")
    dialect = Dialect(proxy, router or None, live_protocol=1 if mode.endswith("-plugin") else None)
    report = Translated(own_fleet_class(), dialect=dialect).outcome("GatewayClass", "own").report
    claimed, profiles = set(report.supported_features), REPORTS[mode]
    assert feature_table.features(profiles) <= claimed
    assert not feature_table.features(profiles, "unsupportedFeatures") & claimed
    assert {each["extended"]["result"] for each in profiles.values() if "extended" in each} == {"success"}


@pytest.mark.parametrize("mode", REPORTS)
def test_every_core_test_passed_and_twenty_extended_features(mode):
    assert {profile["core"]["result"] for profile in REPORTS[mode].values()} == {"success"}
    assert len(feature_table.features({"HTTP": REPORTS[mode]["HTTP"]})) >= 20


def test_kong_with_the_plugin_has_36_extended_features_or_more():
    assert len(feature_table.features({"HTTP": REPORTS["kong-expressions-plugin"]["HTTP"]})) >= 36
