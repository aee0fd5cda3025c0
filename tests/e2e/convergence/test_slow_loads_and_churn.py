"""Pushes to proxies that are slow, busy or full, with `fleetgate run` on a real API server."""

import asyncio

import pytest

from tests.support.convergence import FAST, host, polls, program, route, serving
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.usefixtures("gateway")


async def test_slow_and_unanswered_pushes_are_never_doubled(kube, fleet, kongs, start_fleetgate):
    slow, too_slow, cut_off = [await kongs.add() for _ in range(3)]
    await fleet.publish(*kongs)
    await start_fleetgate(*fleet.flags, *FAST, "--proxy-timeout-seconds", "1.5")
    await program(kube, "before")
    slow.load_time, too_slow.load_time = 1, 2
    cut_off.lose_reply()

    await program(kube, "a")

    for kong in kongs:
        assert kong.serves(host("a"))
        assert [push.hash for push in kong.pushes].count(kong.hash) == 1
        assert kong.most_in_flight == 1


async def test_retry_after_is_honoured(kube, fleet, kongs, start_fleetgate):
    busy = await kongs.add()
    await fleet.publish(*kongs)
    await start_fleetgate(*fleet.flags, *FAST)
    await program(kube, "before")
    busy.refuse(429, retry_after=1)

    await kube.apply(route("a"))

    await serving([busy], "a")
    assert busy.pushes[-1].time - busy.pushes[-2].time >= 1


async def test_what_passes_a_limit_that_the_proxy_does_not_state_is_withheld_until_a_resync(
    kube, fleet, kongs, start_fleetgate
):
    small = await kongs.add()
    await fleet.publish(*kongs)
    gate = await start_fleetgate(*fleet.flags, *FAST)
    await program(kube, "before")
    small.max_body_size = len(small.body)

    await kube.apply(route("a"))

    await eventually(lambda: "withheld until there is room" in gate.logs)
    assert "raise nginx_admin_client_max_body_size" in gate.logs
    await polls([small])
    assert small.serves(host("before")) and not small.serves(host("a"))
    assert await gate.metric("fleetgate_pushes_total", outcome="too_large") == 1
    await small.restart(max_body_size=None)
    await gate.cli("resync")
    await kube.wait_for("HTTPRoute", "a", "Programmed")


async def test_endpoint_churn_causes_few_pushes_and_ends_on_the_latest(kube, fleet, kongs, start_fleetgate):
    for _ in range(4):
        await kongs.add(load_time=0.02)
    at_once = []
    for kong in kongs:
        kong.on_push = lambda _: at_once.append(1 + sum(each.in_flight for each in kongs))
    await fleet.publish(*kongs)
    await start_fleetgate(*fleet.flags, "--max-concurrent-pushes", "2")
    await program(kube, "a")
    clock, before = asyncio.get_running_loop().time, len(kongs[0].pushes)
    started = clock()

    for _ in range(200):
        latest = network.address()
        await kube.apply(m.endpoint_slice("app", [latest]))
        await asyncio.sleep(0.005)  # The rate of the churn.
    during = len(kongs[0].pushes) - before

    await eventually(lambda: all(kong.serves(f"{latest}:") for kong in kongs))
    assert during >= 2
    assert len(kongs[0].pushes) - before <= 4 + (clock() - started) / 0.2
    assert max(at_once) <= 2


async def test_a_resync_reloads_one_proxy_once(kube, fleet, kongs, start_fleetgate):
    chosen, other = await kongs.add(), await kongs.add()
    await fleet.publish(*kongs)
    gate = await start_fleetgate(*fleet.flags, *FAST)
    await program(kube, "a")
    before = chosen.loads, other.loads

    await gate.cli("resync", chosen.name)

    await eventually(lambda: chosen.loads > before[0])
    await polls(kongs)
    assert (chosen.loads, other.loads) == (before[0] + 1, before[1])
