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
