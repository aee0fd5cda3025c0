"""What passive health checks have found outlasts a change of weights."""

from collections import Counter

import pytest
from aiohttp import web

from tests.support import objects
from tests.support.gateway_api import route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox.echo import Echo

FAILURES = 3


class Failing(Echo):
    async def _answer(self, request):
        return web.json_response({"name": self.name}, status=500)


def canary(stable, new):
    weights = {"stable": stable, "canary": new}
    return route("HTTPRoute", "web", to(*({"name": n, "port": 80, "weight": w} for n, w in weights.items())))


@pytest.mark.parametrize("live", [False, True], ids=["whole", "deltas"])
@pytest.mark.parametrize("flavour", ["expressions", "traditional_compatible"])
async def test_a_canary_step_keeps_a_sick_pod_out(
    flavour, live, kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong = await start_kong(flavour, live=live)
    await fleet.publish(kong)
    checks = {"passive": {"type": "http", "unhealthy": {"httpStatuses": [500], "httpFailures": FAILURES}}}
    checked = {"annotations": objects.annotated({"upstream_policy": "health"})}

    async def step(stable, new):
        await kube.apply(canary(stable, new))
        await kube.wait_for("HTTPRoute", "web", "Programmed")
        return Counter([(await kong.request()).json()["name"] for _ in range(40)])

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
