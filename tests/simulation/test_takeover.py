"""Proxies that hold KIC's config when a replica starts, and those that only seem to."""

import asyncio
import json

import pytest

from controlplane.proxies.kong.answers.reader import KongReader
from controlplane.release.options import RolloutOptions
from dataplane_client.errors import ProxyIncompatible
from tests.simulation.proxies import Client
from tests.simulation.replica import NAMESPACE
from tests.simulation.story import story
from tests.support import objects as o
from tests.support.sandbox import manifests as m

pytestmark = pytest.mark.usefixtures("logs", "whole_or_live")

takeover = story(RolloutOptions(), o.plugin("auth", "key-auth", namespace=NAMESPACE))
A_WHILE = 20


def admin_route(world, *, is_guarded):
    annotations = o.annotated({"plugins": "auth"} if is_guarded else {})
    world.server.apply(
        m.httproute("admin", "web", path="/admin", namespace=NAMESPACE, annotations=annotations)
    )


def as_kics(body):
    """Our config, less the beacon."""
    config = json.loads(body)
    beacon = {each["id"] for each in config["routes"] if each["name"].startswith("fleetgate-beacon")}
    config["routes"] = [each for each in config["routes"] if each["id"] not in beacon]
    config["plugins"] = [each for each in config["plugins"] if each.get("route") not in beacon]
    return json.dumps(config).encode()


async def lose_a_guard_while_stopped(world):
    """Returns each proxy's config, which has the guard."""
    admin_route(world, is_guarded=True)
    await world.until(lambda: all(b"key-auth" in each.serving for each in world.listed), "admin is guarded")
    await world.until_programmed("admin")
    for replica in world.replicas:
        await replica.stop()
    admin_route(world, is_guarded=False)
    world.route("blog", "a")
    return {each: each.loaded for each in world.listed}


async def start_on_kics_config(world):
    for proxy, body in (await lose_a_guard_while_stopped(world)).items():
        proxy.restart(as_kics(body))
    await world.restart_replicas()


async def held_verdict(world):
    await asyncio.sleep(A_WHILE)
    assert not world.serving("marker-blog-a")
    return world.leader.engine.takeover.verdict


async def until_taken_over(world):
    await world.until(lambda: world.serving("marker-blog-a") == world.listed, "every proxy has our config")


@takeover
async def test_a_takeover_that_would_lose_a_guard_is_held_through_a_failover_until_it_is_cured(world):
    await start_on_kics_config(world)
    assert [key.name for key in (await held_verdict(world)).holding_objects] == ["admin", "auth"]
    await world.fail_over()
    assert (await held_verdict(world)).holds
    assert world.condition("blog").get("status") != "True"

    admin_route(world, is_guarded=True)
    await until_taken_over(world)
    await world.until_programmed("blog")
    assert all(b"key-auth" in each.serving for each in world.listed)
    assert world.leader.engine.takeover.notices() == []


@takeover
async def test_our_own_config_is_never_held_even_if_the_question_for_its_beacon_fails(world):
    get = Client.get

    async def failing(client, path):
        if "beacon" in path:
            raise ProxyIncompatible(f"GET {path} answered 503")
        return await get(client, path)

    await lose_a_guard_while_stopped(world)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "get", failing)
        await world.restart_replicas()
        await until_taken_over(world)


@takeover
async def test_a_proxy_that_a_standby_saw_before_kic_had_configured_it_is_still_held(world):
    configs = await lose_a_guard_while_stopped(world)
    for proxy in configs:
        proxy.drift()
    await world.restart_replicas()
    world.leader.lead(False)
    await asyncio.sleep(A_WHILE)
    for proxy, body in configs.items():
        proxy.loaded = proxy.serving = as_kics(body)
    world.replicas[0].lead(True)
    assert (await held_verdict(world)).holds


@takeover
async def test_a_bug_in_reading_holds_the_takeover_and_ends_no_replica(world):
    async def failing(*_, **__):
        raise KeyError("hunter2")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KongReader, "read", failing)
        await start_on_kics_config(world)
        admin_route(world, is_guarded=True)
        unknown = (await held_verdict(world)).unknown
    assert len(unknown) == len(world.listed) and "KeyError" in unknown[0]
    assert "hunter2" not in str(world.logs)
    await until_taken_over(world)


@takeover
async def test_a_live_proxy_is_sent_nothing_while_held_then_one_whole_push_and_then_deltas(world):
    await start_on_kics_config(world)
    before = {each: (each.pushes, each.deltas) for each in world.listed}
    await held_verdict(world)
    assert {each: (each.pushes, each.deltas) for each in world.listed} == before

    admin_route(world, is_guarded=True)
    await world.until_programmed("blog")
    world.route("blog", "b")
    await world.until_programmed("blog")
    for proxy, (pushes, _) in before.items():
        assert (proxy.pushes == pushes + 1) == proxy.state.live
