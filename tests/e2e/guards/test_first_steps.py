"""What a first step is to Kong, and to status."""

import itertools
import random

import pytest

from controlplane.model.dialect import Dialect
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.kong.first_steps import NOWHERE
from dataplane_client.kong import KongClient
from tests.support.guarded_edits import built, random_rules, route
from tests.support.rejections import FLAGS, all_answer, ingress, kong_plugin
from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually


@pytest.mark.kong
@pytest.mark.parametrize("router", ["traditional_compatible", "expressions"])
async def test_kong_takes_each_step_and_a_shield_loses_to_its_own_route(router, start_kong):
    kong = await start_kong(router, admin_tls=False)
    dialect = Dialect("kong", router, kong.release)
    async with KongClient(kong.admin_url) as client:

        async def step_towards(*rules):
            wanted = built(route(*rules), dialect=dialect)
            steps = await driver_of(dialect).first_steps(client, dialect, None, wanted.contents)
            for step in steps[:1]:
                await client.push(step.config.body)
                await eventually(lambda: client.confirm(step.config.beacon))  # noqa: B023
            return wanted, steps

        rules = [("/a", "web", "key"), ("/c", "other", "key"), ("/", "web", None)]
        await client.push(built(route("one", *rules), dialect=dialect).body)
        _, (gentle, _) = await step_towards("one", rules[1], rules[0], rules[2])
        assert gentle.config.body.count(b'"id":"00000000-') == 2
        for path in ("/a", "/c"):
            await all_answer([kong], {"a": 401}, path, timeout=0)

        draw, taken = random.Random(0), 0
        for _ in range(10):
            wanted, steps = await step_towards(*random_rules(draw))
            await client.push(wanted.body)
            taken += bool(steps)
        assert taken > 5


async def test_the_first_step_makes_nothing_programmed(kube, fleet, start_fleetgate):
    async with SimulatedKong("expressions") as kong:
        await fleet.publish(kong)
        await kube.apply(m.ingress_class(), m.gateway_class(), m.gateway(), m.backend("web", "192.0.2.7"))
        await kube.apply(kong_plugin("key", "key-auth"), ingress("steady"))
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await eventually(lambda: gate.metric("fleetgate_proxies", state="synced"))

        kong.on_push = lambda _: kong.serves("key-auth") and kong.refuse(429, retry_after=0)
        await kube.apply(route("guarded", ("/private", "web", "key")))
        await kube.wait_for("HTTPRoute", "guarded", "Programmed", status="False", reason="Pending")
        assert kong.serves("key-auth") and kong.serves("steady.test") and not kong.holds("/private")
        assert (await kube.condition("KongPlugin", "key", "Programmed") or {}).get("status") != "True"

        kong.on_push = None
        await kube.wait_for("HTTPRoute", "guarded", "Programmed")
        assert kong.serves("/private") and await gate.metric("fleetgate_guard_pushes_total") == 1

        # Where there is no room for the old and the new together, the new routes start out closed.
        kong.refuse(413)
        await kube.apply(route("second", ("/second", "web", "key")))
        await kube.wait_for("HTTPRoute", "second", "Programmed")
        assert await gate.metric("fleetgate_guard_pushes_total") == 2
        assert await gate.metric("fleetgate_rejections_total") == 0


async def test_while_guarded_routes_keep_coming_steps_follow_steps_but_not_for_ever(
    kube, fleet, start_fleetgate
):
    async with SimulatedKong("expressions", lag=0.4) as kong:
        await fleet.publish(kong)
        await kube.apply(m.ingress_class(), m.backend("web", "192.0.2.7"))
        await kube.apply(kong_plugin("key", "key-auth"), ingress("steady"))
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await eventually(lambda: gate.metric("fleetgate_proxies", state="synced"))
        pushes, numbers = [], itertools.count()
        kong.on_push = lambda _: pushes.append("step" if kong.holds(NOWHERE) else "whole")

        async def churn():
            await kube.apply(ingress(f"guarded{next(numbers)}", plugins="key"))
            return "step step step whole" in " ".join(pushes)

        await eventually(churn, interval=0.1)
        assert "step step step step" not in " ".join(pushes)
