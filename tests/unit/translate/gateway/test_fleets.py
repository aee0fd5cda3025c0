import pytest

from controlplane.model.fleets import FleetSpec
from controlplane.model.routes import Route
from controlplane.resources.base import Key
from tests.support.gateway_api import Translated, fleet_label, own_fleet_class
from tests.support.sandbox import manifests as m

ALLOWED = {"gateway_fleet_namespaces": frozenset(["app"])}
OWN = [own_fleet_class(), m.gateway(class_name="own"), m.httproute("r")]


@pytest.mark.parametrize(("port_name", "proxy"), [("kong-admin-tls", "kong"), ("admin", "caddy")])
def test_a_gateways_fleet_is_the_services_that_are_labelled_for_it(port_name, proxy):
    result = Translated(
        OWN,
        m.service("elsewhere", labels=fleet_label("gw"), namespace="other"),
        m.service("admin", [m.port(port_name, 8444)], labels=fleet_label("gw")),
        m.service("proxy", labels=fleet_label("gw")),
        **ALLOWED,
    )
    services = Key("Service", "app", "admin"), Key("Service", "app", "proxy")
    assert result.outcome("Gateway", "gw").own_fleet == FleetSpec("app/gw", proxy, *services)


def test_a_gateway_cannot_take_over_the_default_fleets_proxies():
    admin = m.service("admin", [m.port("admin-tls", 8444)], labels=fleet_label("gw"))
    default = FleetSpec("default", "kong", Key("Service", "app", "admin"))
    result = Translated(OWN, admin, default_fleet=default, **ALLOWED)
    assert result.outcome("Gateway", "gw").own_fleet.admin_service is None


def test_a_gateway_whose_fleet_is_not_there_does_not_fall_back():
    result = Translated(OWN, **ALLOWED)
    assert [each.fleet for each in result.outcome("HTTPRoute", "r").placements] == ["app/gw"]
    assert result.routes == []


@pytest.mark.parametrize(("value", "namespaces"), [("per-gateway", ["other"]), ("per_gateway", ["app"])])
def test_an_unlisted_namespace_or_a_misspelt_annotation_gets_no_fleet_at_all(value, namespaces):
    result = Translated(
        m.gateway_class("own", annotations={"fleetgate.io/fleet": value}),
        OWN[1:],
        gateway_fleet_namespaces=frozenset(namespaces),
    )
    assert result.reasons("Gateway", "gw")["Accepted"] == "!InvalidParameters"
    assert list(result.build.all_series) == ["default"]
    assert result.routes == []


def test_an_annotation_cannot_take_a_route_off_its_listeners_on_a_gateways_own_fleet():
    result = Translated(OWN, m.httproute("r", annotations={"konghq.com/protocols": "https"}), **ALLOWED)
    assert result.reasons("HTTPRoute", "r")["Accepted"] == "!UnsupportedValue"
    assert result.entities(Route, "app/gw") == []
