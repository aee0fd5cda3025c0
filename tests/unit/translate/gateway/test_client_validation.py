from dataclasses import replace

import pytest

from tests.support.gateway_api import KONG, validating_clients


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"dialect": KONG}, "!UnsupportedValue"),
        ({"class_name": "kong"}, "!UnsupportedValue"),
        ({"ca": "absent"}, "!NoValidCACertificate"),
    ],
)
def test_a_listener_that_cannot_validate_its_clients_serves_nothing(setting, reason):
    result = validating_clients(**setting)
    assert result.reasons("Gateway", "gw", "shut")["Accepted"] == reason
    assert result.reasons("Gateway", "gw", "open")["Accepted"] == "Accepted"
    assert result.reasons("HTTPRoute", "r")["Programmed"] == "!Invalid"
    assert result.outcome("HTTPRoute", "r").placements == ()


@pytest.mark.parametrize(
    ("live_protocol", "class_name", "needs"),
    [(None, "own", {"plugin"}), (None, "kong", {"plugin", "a fleet"}), (1, "kong", {"a fleet"})],
)
def test_the_refusal_names_all_that_would_cure_it(live_protocol, class_name, needs):
    result = validating_clients(dialect=replace(KONG, live_protocol=live_protocol), class_name=class_name)
    message = result.outcome("Gateway", "gw").report.listeners[0].conditions[0].message
    assert {each for each in ("plugin", "a fleet") if each in message} == needs
