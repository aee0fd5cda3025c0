from tests.support.gateway_api import fleet_label, own_fleet_class, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.waiting import eventually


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
