"""Real Kongs with the plugin, fed by the real controller."""

import asyncio

import pytest

from dataplane_client import probe
from dataplane_client.client import BeaconAddress
from tests.support import objects as o
from tests.support.convergence import host, program
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.kong


async def answers(kong, name):
    responses = await asyncio.gather(*(kong.request(host=host(name)) for _ in range(6)))
    return {each.json()["name"] if each.is_success else each.status_code for each in responses}


async def whole_pushes(gate):
    samples = (each for each in await gate.metrics() if each.name == "fleetgate_whole_pushes_total")
    return {each.labels["cause"]: each.value for each in samples if each.value}


@pytest.mark.parametrize("flavour", ["expressions", "traditional_compatible", "traditional"])
async def test_changes_go_as_deltas_and_only_faults_take_a_whole_push(
    flavour, kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong, old, new = await asyncio.gather(
        start_kong(flavour, workers=2, live=True), start_echo("old"), start_echo("new")
    )
    await fleet.publish(kong)
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("app", old))
    await kube.apply(o.plugin("auth", "key-auth", namespace=kube.namespace))
    gate = await start_fleetgate(*fleet.flags)
    await program(kube, "first")

    async def attach(name, plugin):
        await kube.apply(
            m.httproute(name, "app", hostnames=[host(name)], annotations={"konghq.com/plugins": plugin})
        )

    async def is_answered(name, answer):
        return await answers(kong, name) == {answer}

    earlier = await kong.config_hash()
    await program(kube, "open")
    assert await answers(kong, "open") == {"old"}
    await attach("guarded", "auth")
    await kube.wait_for("HTTPRoute", "guarded", "Programmed")
    assert await answers(kong, "guarded") == {401}
    await kube.apply(m.backend("app", new))
    await eventually(lambda: is_answered("open", "new"))
    assert await whole_pushes(gate) == {"new": 1}

    beacon, hash = BeaconAddress(kong.address, 8000), await kong.config_hash()
    await eventually(lambda: probe.confirm(beacon, hash))
    assert not await probe.confirm(beacon, earlier)

    # Only Kong can tell that this config is invalid.
    await kube.apply(o.plugin("bad", "rate-limiting", namespace=kube.namespace, config={"minute": -1}))
    await attach("broken", "bad")
    await eventually(lambda: is_answered("broken", 500))
    await program(kube, "later")
    assert await answers(kong, "later") == {"new"}
    assert await gate.metric("fleetgate_pushes_total", outcome="accepted") == 1
    assert (await whole_pushes(gate)).keys() == {"new", "refused"}

    hash = await kong.config_hash()
    (await kong.load({"_format_version": "3.0", "services": [{"host": "by-hand.test"}]})).raise_for_status()

    async def is_repaired():
        return await kong.config_hash() == hash and await is_answered("guarded", 401)

    await eventually(is_repaired)
    # The first step for the guard is the one whole push, and a delta does the rest.
    assert (await whole_pushes(gate))["drifted"] == 1

    await gate.terminate()
    gate = await start_fleetgate(*fleet.flags)
    await program(kube, "after-restart")
    assert await answers(kong, "after-restart") == {"new"}
    assert await whole_pushes(gate) == {}
