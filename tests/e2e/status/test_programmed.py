"""What Programmed promises, on the real API server."""

from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import consistently, eventually

FAST_POLLS = ("--proxy-poll-interval", "100ms", "--gateway-discovery-readiness-check-timeout", "2s")


def route_writes(kube, name):
    return kube.audit.writes(resource="httproutes", subresource="status", name=name)


async def test_programmed_waits_for_every_proxy_and_names_the_one_that_lags(
    kube, fleet, kongs, start_fleetgate
):
    await start_fleetgate(*fleet.flags, *FAST_POLLS)
    await kube.wait_for("Gateway", "gw", "Programmed")
    quick, slow = kongs
    slow.hang()
    await kube.apply(m.httproute("r", "web", path="/first"), m.ingress("i", "web", host="i.test"))
    pending = await kube.wait_for("HTTPRoute", "r", "Programmed", status="False", reason="Pending")
    await eventually(lambda: quick.serves("/first"))
    assert slow.name in pending["message"]
    assert (await kube.condition("HTTPRoute", "r", "Accepted"))["status"] == "True"
    assert not (await kube.get("Ingress", "i"))["status"]["loadBalancer"]

    # An edit while the first version is still on its way: True may only ever be said of the second.
    await kube.apply(m.httproute("r", "web", path="/second"))
    await kube.wait_for("HTTPRoute", "r", "Programmed", status="False", reason="Pending")
    assert (await kube.condition("HTTPRoute", "r", "Programmed"))["lastTransitionTime"] == pending[
        "lastTransitionTime"
    ]
    slow.recover()
    programmed = await kube.wait_for("HTTPRoute", "r", "Programmed")
    assert programmed["observedGeneration"] == 2
    assert all(kong.serves("/second") for kong in kongs)

    async def addresses():
        return (await kube.get("Ingress", "i"))["status"]["loadBalancer"].get("ingress")

    assert await eventually(addresses) == [{"ip": fleet.address}]


async def test_programmed_does_not_flap_and_an_edit_that_changes_no_bytes_needs_no_push(
    kube, fleet, kongs, start_fleetgate
):
    await kube.apply(m.httproute("r", "web"))
    gate = await start_fleetgate(*fleet.flags, *FAST_POLLS)
    first = await kube.wait_for("HTTPRoute", "r", "Programmed")
    pushes = [len(kong.pushes) for kong in kongs]

    await kube.patch("HTTPRoute", "r", {"metadata": {"annotations": {"fleetgate.io/note": "no effect"}}})

    async def names_a_new_version():
        condition = await kube.condition("HTTPRoute", "r", "Programmed")
        return condition["status"] == "True" and condition["message"] != first["message"]

    await eventually(names_a_new_version)
    assert [len(kong.pushes) for kong in kongs] == pushes

    # A proxy that joins and hangs holds a new route, and a restart of the controller, but not the old one.
    await eventually(lambda: route_writes(kube, "r")[1:])
    kube.audit.reset()
    newcomer = await kongs.add()
    newcomer.hang()
    await fleet.publish(newcomer)
    await eventually(lambda: newcomer.name in gate.logs)
    await gate.terminate()
    await start_fleetgate(*fleet.flags, *FAST_POLLS)
    await kube.apply(m.httproute("later", "web", path="/later"))
    await kube.wait_for("HTTPRoute", "later", "Programmed", status="False", reason="Pending")
    assert route_writes(kube, "r") == []
    assert (await kube.condition("HTTPRoute", "r", "Programmed"))["status"] == "True"


async def test_a_gateway_gets_its_conditions_address_and_count_of_routes(kube, fleet, kongs, start_fleetgate):
    await kube.apply(m.httproute("a", "web"), m.httproute("b", "missing", path="/b"))
    await start_fleetgate(*fleet.flags)
    await kube.wait_for("GatewayClass", "kong", "Accepted")
    await kube.wait_for("HTTPRoute", "b", "ResolvedRefs", status="False", reason="BackendNotFound")
    await kube.wait_for("Gateway", "gw", "Programmed")
    status = (await kube.get("Gateway", "gw"))["status"]
    assert status["addresses"] == [{"type": "IPAddress", "value": fleet.address}]
    assert status["listeners"][0]["attachedRoutes"] == 2
    assert {each["type"]: each["status"] for each in status["listeners"][0]["conditions"]}.items() >= {
        ("Accepted", "True"),
        ("ResolvedRefs", "True"),
        ("Programmed", "True"),
    }

    await kube.delete("HTTPRoute", "b")

    async def attached():
        return (await kube.get("Gateway", "gw"))["status"]["listeners"][0]["attachedRoutes"] == 1

    await eventually(attached)


async def test_with_update_status_off_proxies_are_configured_and_no_status_is_written(
    kube, fleet, kongs, start_fleetgate
):
    await kube.apply(m.httproute("r", "web", path="/served"), m.ingress("i", "web"))
    await start_fleetgate(*fleet.flags, "--update-status=false")
    await eventually(lambda: all(kong.serves("/served") for kong in kongs))
    await consistently(lambda: not kube.audit.writes(subresource="status"), duration=1.5)


async def test_a_problem_is_one_event_however_many_leaders_see_it(kube, fleet, kongs, start_fleetgate):
    await kube.apply(m.ingress("i", "missing"))

    async def events():
        return [each for each in await kube.list("Event") if each["involvedObject"]["name"] == "i"]

    gate = await start_fleetgate(*fleet.flags)
    (event,) = await eventually(events)
    assert (event["type"], event["reason"]) == ("Warning", "KongConfigurationTranslationFailed")
    assert "missing" in event["message"]
    await eventually(lambda: gate.metric("fleetgate_events_total", reason="KongConfigurationSucceeded"))

    await gate.terminate()
    await start_fleetgate(*fleet.flags)
    await eventually(lambda: [each for each in kube.audit.writes(resource="events") if each.code == 409])
    assert await events() == [event]
