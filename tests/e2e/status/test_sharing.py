"""Status beside other controllers and other installations."""

from tests.support.sandbox import manifests as m
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import consistently, eventually

OURS = "konghq.com/kic-gateway-controller"


def entry(gateway, controller):
    condition = {
        "type": "Accepted",
        "status": "True",
        "reason": "Accepted",
        "message": "theirs",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    }
    reference = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": gateway}
    return {"parentRef": reference, "controllerName": controller, "conditions": [condition]}


async def parents(kube, name="r"):
    return (await kube.get("HTTPRoute", name)).get("status", {}).get("parents", [])


async def wait_for_parents(kube, *names):
    async def match():
        return [each["parentRef"]["name"] for each in await parents(kube)] == list(names)

    await eventually(match)


async def test_foreign_entries_survive_a_conflict_and_our_erased_entry_comes_back(
    kube, fleet, kongs, api_proxy, start_fleetgate
):
    route = m.httproute("r", "web")
    route["spec"]["parentRefs"] += [{"name": "theirs"}, {"name": "twin"}]
    foreign = [entry("theirs", "example.com/other"), entry("twin", OURS)]
    await kube.apply(
        m.gateway("theirs", class_name="other"),
        m.gateway("twin"),
        route,
        m.httproute("not-ours", gateway="theirs"),
    )
    held = api_proxy.hold(resource="httproutes", verb="update")
    await start_fleetgate(
        *fleet.flags, "--gateway-to-reconcile", f"{kube.namespace}/gw", kubeconfig=api_proxy.kubeconfig
    )
    await eventually(lambda: held.hits)
    await kube.patch("HTTPRoute", "r", {"status": {"parents": foreign}}, subresource="status")
    held.lift()
    await wait_for_parents(kube, "theirs", "twin", "gw")
    assert (await parents(kube))[:2] == foreign
    assert 409 in [each.code for each in kube.audit.writes(resource="httproutes")]

    await kube.patch("HTTPRoute", "r", {"status": {"parents": foreign}}, subresource="status")
    await wait_for_parents(kube, "theirs", "twin", "gw")
    assert (await parents(kube))[:2] == foreign
    assert kube.audit.writes(name="not-ours") == kube.audit.writes(resource="gateways", name="twin") == []


async def test_the_entry_for_an_earlier_parent_is_removed(kube, fleet, kongs, start_fleetgate):
    await kube.apply(m.gateway("second"), m.httproute("r", "web"))
    await start_fleetgate(*fleet.flags)
    await wait_for_parents(kube, "gw")
    await kube.apply(m.httproute("r", "web", gateway="second"))
    await wait_for_parents(kube, "second")
    await kube.delete("Gateway", "second")
    await wait_for_parents(kube)


async def test_two_classes_sharing_a_plugin_settle(kube, fleet, kongs, start_fleetgate):
    plugin = m.resource("configuration.konghq.com/v1", "KongPlugin", "shared", plugin="cors")
    uses = {"konghq.com/plugins": "shared"}
    await kube.apply(
        plugin,
        m.ingress("a", "web", annotations=uses),
        m.ingress("b", "web", annotations=uses, class_name="internal"),
    )
    other = Fleet(kube, name="internal")
    await other.publish(dialect="kong")
    await start_fleetgate(*fleet.flags)
    await kube.wait_for("KongPlugin", "shared", "Programmed")
    flags = (
        "--ingress-class=internal",
        "--election-id=internal",
        "--gateway-api-controller-name=example.com/b",
    )
    await start_fleetgate(*other.flags, *flags)

    async def settles():
        await kube.wait_for("KongPlugin", "shared", "kong.fleetgate.io/Programmed")
        version = (await kube.get("KongPlugin", "shared"))["metadata"]["resourceVersion"]

        async def unwritten():
            return (await kube.get("KongPlugin", "shared"))["metadata"]["resourceVersion"] == version

        await consistently(unwritten, duration=2.2)

    # The two disagree, since the second has no proxies, and still neither undoes the other.
    await kube.wait_for("KongPlugin", "shared", "Programmed", status="False", reason="Pending")
    await settles()
    async with SimulatedKong() as kong:
        await other.publish(kong)
        await kube.wait_for("KongPlugin", "shared", "Programmed")
        await settles()
