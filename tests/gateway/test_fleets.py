import pytest

from controlplane.model.fleets import FleetSpec
from controlplane.model.routes import Route
from controlplane.resources.base import Key
from tests.gateway.support import Translated, fleet_label, own_fleet_class, route, to
from tests.sandbox import manifests as m
from tests.sandbox.fleet import Fleet
from tests.sandbox.waiting import eventually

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
    assert list(result.build.tracks) == ["default"]
    assert result.routes == []


def test_an_annotation_cannot_take_a_route_off_its_listeners_on_a_gateways_own_fleet():
    result = Translated(OWN, m.httproute("r", annotations={"konghq.com/protocols": "https"}), **ALLOWED)
    assert result.reasons("HTTPRoute", "r")["Accepted"] == "!UnsupportedValue"
    assert result.entities(Route, "app/gw") == []


async def test_two_fleets_converge_apart_and_hold_only_their_own_keys(
    kube, fleet, start_caddy, start_echo, start_fleetgate
):
    proxies, fleets = {}, {}
    await fleet.publish(dialect="caddy")
    await kube.apply(own_fleet_class())
    for name in ("red", "blue"):
        proxies[name], fleets[name] = await start_caddy(), Fleet(kube, f"{name}-proxy", fleet_label(name))
        await fleets[name].publish(proxies[name])
        await kube.apply(
            m.gateway(name, [m.listener(), m.listener("https", 443, "HTTPS", secret=name)], "own"),
            m.tls_secret(name, f"{name}.test"),
            m.backend(name, await start_echo(name)),
            m.httproute(name, name, gateway=name, path=f"/{name}"),
        )
    await start_fleetgate(*fleet.flags, "--gateway-fleet-namespaces", kube.namespace)

    for name, other in (("red", "blue"), ("blue", "red")):
        await kube.wait_for("HTTPRoute", name, "Programmed")
        await kube.wait_for("Gateway", name, "Programmed")
        answer = await proxies[name].request(f"/{name}", host=f"{name}.test", tls=True, verify=True)
        assert answer.json()["name"] == name
        assert (await proxies[name].request(f"/{other}")).status_code == 404
        assert (await proxies[name].admin.get("/config/")).text.count("BEGIN CERTIFICATE") == 1
        addresses = (await kube.get("Gateway", name))["status"]["addresses"]
        assert [each["value"] for each in addresses] == [fleets[name].address]

    proxies["red"].freeze()
    await kube.apply(route("HTTPRoute", "both", to("blue"), parents=[{"name": "red"}, {"name": "blue"}]))

    async def programmed():
        parents = (await kube.get("HTTPRoute", "both"))["status"]["parents"]
        return {
            parent["parentRef"]["name"]: condition["status"]
            for parent in parents
            for condition in parent["conditions"]
            if condition["type"] == "Programmed"
        }

    async def only_blue():
        return await programmed() == {"red": "False", "blue": "True"}

    async def both():
        return await programmed() == {"red": "True", "blue": "True"}

    await eventually(only_blue)
    assert (await proxies["blue"].request("/both")).json()["name"] == "blue"
    proxies["red"].thaw()
    await eventually(both)
