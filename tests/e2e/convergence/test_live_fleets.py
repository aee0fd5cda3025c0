"""Fleets of simulated Kongs of which some are live, as an operator sees them."""

import asyncio
import json

from tests.support import objects as o
from tests.support.convergence import FAST, host, pending, program, pushes, route
from tests.support.sandbox.waiting import eventually


async def test_a_mixed_fleet_is_served_and_says_who_is_live_and_why_not(
    kube, gateway, fleet, kongs, start_fleetgate
):
    live = await kongs.add(live=True)
    without = await kongs.add()
    aside = await kongs.add(live=True, stands_aside="Kong is 3.8")
    newer = await kongs.add(live=True, protocol=2)
    await fleet.publish(*kongs)
    await kube.apply(o.plugin("own", "fleetgate", namespace=kube.namespace))
    gate = await start_fleetgate(*fleet.flags)
    await program(kube, "first")
    before = pushes(kongs)

    await program(kube, "a")

    assert all(kong.serves(host("a")) for kong in kongs)
    assert [now - then for now, then in zip(pushes(kongs), before, strict=True)] == [0, 1, 1, 1]
    assert live.requests["beacon"] == 0 and live.requests["GET /status"] == 1
    assert await gate.metric("fleetgate_deltas_total", outcome="accepted") == len(live.deltas)
    assert await gate.metric("fleetgate_whole_pushes_total", cause="not_live") == sum(pushes(kongs[1:]))
    for mode, number in {"live": 1, "standing_aside": 2, "whole": 1}.items():
        assert await gate.metric("fleetgate_proxy_modes", mode=mode) == number

    shown = {
        each["pod"]: each for each in json.loads((await gate.cli("status", "-o", "json")).stdout)["proxies"]
    }
    assert [shown[kong.name].get("live", False) for kong in kongs] == [True, False, False, False]
    assert shown[live.name]["wholePushCause"] == "new"
    assert not shown[without.name].get("whyNotLive")
    assert "protocol 2" in shown[newer.name]["whyNotLive"]
    text = (await gate.cli("status")).stdout
    assert "1/4 take changes without a reload" in text
    assert f"{aside.name} is not live: its fleetgate plugin stands aside: Kong is 3.8." in text

    await kube.patch("HTTPRoute", "a", {"metadata": {"annotations": {"konghq.com/plugins": "own"}}})

    async def is_refused():
        return "Fleetgate's own" in (await kube.condition("HTTPRoute", "a", "Programmed"))["message"]

    await eventually(is_refused)


async def test_live_sidecars_ask_each_other_through_the_plugins_beacon(
    kube, gateway, fleet, kongs, start_fleetgate
):
    for number in range(2):
        await kongs.add(admin_address=f"127.0.8.{number + 1}", workers=2, live=True)
    await fleet.publish(*kongs)
    flags = (*FAST, "--kong-admin-tls-skip-verify", "--publish-service", fleet.publish_service)
    await asyncio.gather(
        *(
            start_fleetgate(*flags, "--kong-admin-url", it.admin_url, env={"POD_NAME": it.name})
            for it in kongs
        )
    )
    await program(kube, "first")
    (lease,) = await kube.list("Lease")
    other = next(kong for kong in kongs if not lease["spec"]["holderIdentity"].startswith(f"{kong.name}_"))

    other.lag = [0, 3]
    await kube.apply(route("a"))
    await pending(kube, "a", other.name)
    await kube.wait_for("HTTPRoute", "a", "Programmed")

    assert all(kong.serves(host("a")) for kong in kongs)
    assert pushes(kongs) == [1, 1]
