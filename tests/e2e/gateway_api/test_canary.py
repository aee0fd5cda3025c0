"""A canary keeps what passive health checks have found, and fails no request."""

import asyncio
from collections import Counter

import pytest
from aiohttp import web

from tests.support import objects
from tests.support.filters import backend_ref, mirror, response_headers
from tests.support.gateway_api import route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.waiting import eventually

FAILURES = 3
STICKY = response_headers(add={"Set-Cookie": "lane=canary"})


class Failing(Echo):
    async def _answer(self, request):
        return web.json_response({"name": self.name}, status=500)


def canary(stable, new, *own_filters, **rule):
    return route(
        "HTTPRoute",
        "web",
        to(backend_ref("stable", stable), backend_ref("canary", new, *own_filters), **rule),
    )


@pytest.mark.parametrize(
    ("live", "filters"), [(False, []), (True, []), (True, [STICKY])], ids=["whole", "deltas", "apart"]
)
@pytest.mark.parametrize("flavour", ["expressions", "traditional_compatible"])
async def test_a_canary_step_keeps_a_sick_pod_out(
    flavour, live, filters, kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong = await start_kong(flavour, live=live)
    await fleet.publish(kong)
    checks = {"passive": {"type": "http", "unhealthy": {"httpStatuses": [500], "httpFailures": FAILURES}}}
    checked = {"annotations": objects.annotated({"upstream_policy": "health"})}

    async def step(stable, new):
        await kube.apply(canary(stable, new, *filters))
        await kube.wait_for("HTTPRoute", "web", "Programmed")
        return Counter([(await kong.request()).json()["name"] for _ in range(100)])

    async with Failing("sick") as sick:
        await kube.apply(
            [m.gateway_class(), m.gateway(), objects.upstream_policy("health", healthchecks=checks)],
            m.backend("stable", await start_echo("stable"), sick, **checked),
            m.backend("canary", await start_echo("canary"), **checked),
        )
        await start_fleetgate(*fleet.flags)

        assert (await step(100, 0))["sick"] >= FAILURES
        steps = [await step(*weights) for weights in ((90, 10), (80, 20), (70, 30), (100, 0))]

    assert [sorted(each) for each in steps] == [["canary", "stable"]] * 3 + [["stable"]]
    assert steps[0]["canary"] < steps[2]["canary"]
    assert (kong.deltas_taken() >= len(steps)) == live


@pytest.mark.parametrize("flavour", ["expressions", "traditional_compatible"])
async def test_no_request_fails_as_a_rule_gains_and_loses_a_mirror_and_a_cookie(
    flavour, kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong, new = await start_kong(flavour, 2, live=True), await start_echo("canary")
    await fleet.publish(kong)
    await kube.apply(
        [m.gateway_class(), m.gateway(), canary(100, 0)],
        [m.backend("stable", await start_echo("stable")), m.backend("canary", new)],
    )
    await start_fleetgate(*fleet.flags)
    await kube.wait_for("HTTPRoute", "web", "Programmed")
    seen = []

    async def keep_asking():
        while True:
            reply = await kong.request()
            seen.append((reply.json().get("name", reply.status_code), "Set-Cookie" in reply.headers))

    async def step(manifest, is_seen):
        await kube.apply(manifest)
        await kube.wait_for("HTTPRoute", "web", "Programmed")
        await eventually(is_seen)

    async with asyncio.TaskGroup() as tasks:
        clients = [tasks.create_task(keep_asking()) for _ in range(3)]
        await step(canary(100, 0, filters=[mirror("canary")]), lambda: new.hits)
        await step(canary(80, 20, STICKY), lambda: ("canary", True) in seen)
        await step(canary(0, 100, STICKY), lambda: set(seen[-10:]) == {("canary", True)})
        await step(canary(100, 0), lambda: set(seen[-10:]) == {("stable", False)})
        for client in clients:
            client.cancel()

    assert set(seen) == {("stable", False), ("canary", True)}
