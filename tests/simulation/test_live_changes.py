"""When live proxies get a delta, and when the whole config."""

import asyncio
import contextlib

import pytest

from controlplane.fleet import deltas, fleet
from controlplane.fleet.member import State
from controlplane.proxies.kong.render.named import UnjoinedBody
from controlplane.release.options import RolloutOptions
from controlplane.release.store import NotStored
from controlplane.resources.base import Key
from dataplane_client import live
from dataplane_client.errors import DeltaRefused, ProxyBusy, ProxyServerError, ProxyUnreachable
from tests.simulation.held_back import STAGED
from tests.simulation.proxies import ABSENT, ASIDE, LIVE, REFUSED, TIMEOUT
from tests.simulation.replica import NAMESPACE
from tests.simulation.story import story
from tests.simulation.world import World
from tests.support import objects as o
from tests.support.sandbox import manifests as m

plain = story(RolloutOptions(), o.plugin("auth", "key-auth", namespace=NAMESPACE))


@pytest.fixture(autouse=True)
def every_proxy_is_live(monkeypatch):
    monkeypatch.setattr(World, "plugins", (LIVE,))


def fleet_of(world):
    return world.leader.engine.fleets.fleets["default"]


def member(world, proxy):
    return fleet_of(world).members[f"uid-{proxy.name}"]


@contextlib.contextmanager
def whole_pushes(world, *causes):
    """The first proxy accepts one for each cause, and no other proxy is sent any."""
    first, *others = world.listed
    before, logged = [each.pushes for each in others], len(world.logs)
    yield first
    pushed = (each for each in world.logs[logged:] if "whole_because" in each and each["proxy"] == first.name)
    assert tuple(each["whole_because"] for each in pushed) == causes
    assert [each.pushes for each in others] == before


async def edit(world, version, name="shop"):
    world.route(name, version)
    await world.until_programmed(name)
    assert world.serving(f"marker-{name}-{version}") == world.listed


async def until_synced(world):
    await asyncio.sleep(1)
    await world.until(
        lambda: all(member(world, each).state is State.SYNCED for each in world.listed), "synced"
    )


@plain
async def test_twenty_changes_a_second_each_go_alone_and_no_body_is_joined(world):
    for proxy in world.listed:
        proxy.lag = 0.001
    world.network.delays = [0.001]
    with whole_pushes(world) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setattr(UnjoinedBody, "__bytes__", None)
        before = proxy.deltas
        for number in range(40):
            world.server.apply(m.endpoint_slice("web", [f"10.1.1.{number}"], namespace=NAMESPACE))
            await asyncio.sleep(0.05)
        await world.until(lambda: b"10.1.1.39" in proxy.serving, "the last endpoint")
        # The simulated watch sometimes brings several at once. At --min-push-interval there would be 13.
        assert proxy.deltas - before > 20


@plain
async def test_a_new_guarded_route_takes_one_delta(world):
    with whole_pushes(world) as proxy:
        before = proxy.deltas
        world.server.apply(
            m.httproute("admin", "web", namespace=NAMESPACE, annotations=o.annotated({"plugins": "auth"}))
        )
        await world.until_programmed("admin")
        assert b"key-auth" in proxy.serving and proxy.deltas == before + 1


@pytest.mark.parametrize(
    ("faults", "causes"),
    [
        ([DeltaRefused("invalid", "no")], ["refused"]),
        ([DeltaRefused("base", "no")], ["refused"]),
        ([ProxyServerError("500")], ["refused"]),
        ([DeltaRefused("size", "no")], ["large_change"]),
        ([ProxyUnreachable("cut", maybe_delivered=True)], ["doubt"]),
        ([ProxyUnreachable("connection refused")], []),
        ([ProxyBusy("busy", 1)] * 3, []),
        ([ProxyBusy("busy", 1)] * deltas.BUSY_ANSWERS_BEFORE_A_WHOLE_PUSH, ["lagging"]),
    ],
    ids=["invalid", "base", "500", "size", "lost", "unsent", "busy", "ever busy"],
)
def test_a_delta_that_fails_blames_no_one_and_the_next_change_is_a_delta_again(faults, causes, logs):
    @plain
    async def tell(world):
        with whole_pushes(world, *causes) as proxy:
            proxy.delta_faults += faults
            await edit(world, "b")
            await edit(world, "c")
        assert not any("refused an object" in each["event"] for each in logs)

    tell(logs)


@plain
async def test_a_delta_whose_reply_is_lost_is_found_to_have_landed(world):
    with whole_pushes(world) as proxy:
        proxy.loses_replies = True
        await edit(world, "b")
        await edit(world, "c")


@plain
async def test_a_restart_a_foreign_config_and_a_resync_each_take_a_whole_push(world):
    with whole_pushes(world, "restarted", "drifted", "resync") as proxy:
        for fault in (proxy.restart, proxy.drift, lambda: fleet_of(world).resync(proxy.name)):
            fault()
            await until_synced(world)
        await edit(world, "b")


@plain
async def test_a_change_of_too_many_entities_goes_whole_without_a_try(world):
    before = [(each.pushes + 1, each.deltas) for each in world.listed]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(live, "MAX_DELTA_ENTITIES", 0)
        await edit(world, "large")  # No other test's proxies can still share this delta.
    assert [(each.pushes, each.deltas) for each in world.listed] == before


@plain
async def test_a_worker_that_lags_is_named_and_waited_for_but_not_for_ever(world):
    with whole_pushes(world, "lagging") as proxy:
        proxy.lag, before = 1000, (proxy.pushes, proxy.deltas + 1)
        world.route("shop", "b")
        await asyncio.sleep(5)
        world.route("shop", "c")
        await asyncio.sleep(deltas.LAG_PATIENCE - 10)
        assert (proxy.pushes, proxy.deltas) == before
        assert "http worker 0" in member(world, proxy).last_error
        assert world.condition("shop")["reason"] == "Pending"
        proxy.lag = None
        await world.until_programmed("shop")


@plain
async def test_deltas_leave_the_load_time_that_whole_pushes_go_by(world):
    (task,) = fleet_of(world)._named(world.listed[0].name)
    before = task.load_time
    await edit(world, "b")
    assert task.load_time == before > 0


@plain
async def test_an_elected_standby_and_a_new_replica_go_on_with_deltas(world):
    with whole_pushes(world):
        await edit(world, "b")
        old, standby = world.replicas
        old.lead(False)
        for version in "cde":
            world.route("shop", version)
            await asyncio.sleep(1)
        standby.lead(True)
        await world.until_programmed("shop")
        await world.restart_replicas()
        await asyncio.sleep(10)
        await edit(world, "f")


@plain
async def test_a_replica_that_never_built_what_a_proxy_holds_pushes_whole(world):
    for replica in world.replicas:
        await replica.stop()
    world.route("shop", "b")
    await world.restart_replicas()
    await world.until_programmed("shop")
    assert {member(world, each).whole_push_cause.value for each in world.listed} == {"unknown_base"}


@plain
async def test_a_refused_object_costs_each_proxy_one_whole_push_while_others_go_on_changing(world):
    before = [each.pushes + 1 for each in world.listed]
    world.route("shop", REFUSED)
    for number in range(60):
        world.route("blog", f"v{number}")
        await asyncio.sleep(0.05)
    await world.until_programmed("blog")
    assert world.serving("marker-shop-a") == world.serving("marker-blog-v59") == world.listed
    assert "not allowed" in world.condition("shop")["message"]
    assert all(each.pushes <= most for each, most in zip(world.listed, before, strict=True))


@plain
async def test_a_refused_plugin_on_a_new_route_costs_one_whole_push_and_not_one_for_each_step(world):
    before = [each.pushes + 1 for each in world.listed]
    world.server.apply(o.plugin("bad", "key-auth", namespace=NAMESPACE, config={"key_names": [REFUSED]}))
    world.server.apply(
        m.httproute("admin", "web", namespace=NAMESPACE, annotations=o.annotated({"plugins": "bad"}))
    )
    await world.until(lambda: "not allowed" in world.condition("admin").get("message", ""), "admin is told")
    await edit(world, "b")
    assert all(each.pushes <= most for each, most in zip(world.listed, before, strict=True))


@pytest.mark.parametrize("is_stated", [True, False], ids=["stated", "learned"])
def test_deltas_do_not_grow_a_config_past_what_a_restart_can_load(is_stated, logs):
    @plain
    async def tell(world):
        for proxy in world.listed:
            proxy.body_limit, proxy.states_limit = len(proxy.loaded) + 3000, is_stated
            proxy.restart()
        await until_synced(world)
        if not is_stated:  # Only a whole push can show it.
            for proxy in world.listed:
                proxy.delta_faults.append(DeltaRefused("size", "no"))
            changes = {"set": [{"name": "x-long", "value": "x" * 3500}]}
            filters = [{"type": "RequestHeaderModifier", "requestHeaderModifier": changes}]
            rules = [{"filters": filters, "backendRefs": [{"name": "web", "port": 80}]}]
            world.server.apply(m.httproute("large", "web", rules=rules, namespace=NAMESPACE))
            await world.until(lambda: "withheld" in world.condition("large").get("message", ""), "it is told")
            world.server.delete(Key("HTTPRoute", NAMESPACE, "large"))
        for number in range(12):
            world.route(f"r{number}", "a")
            await asyncio.sleep(5)
            assert all(len(each.loaded) <= each.body_limit for each in world.listed)
        assert "withheld until there is room" in world.condition("r11")["message"]
        assert world.serving("marker-shop-a") == world.serving("marker-r0-a") == world.listed

    tell(logs)


@plain
async def test_an_object_that_kills_a_worker_is_withheld(world):
    for proxy in world.listed:
        proxy.dies_on = b"marker-poison"
    world.route("poison", "a")
    await world.until(lambda: "died" in world.condition("poison").get("message", ""), "poison is told")
    await edit(world, "b")


@plain
async def test_a_pin_and_its_end_are_deltas(world):
    releases = world.leader.releases
    earlier = releases.cluster.copy()
    with whole_pushes(world):
        await edit(world, "b")
        with contextlib.suppress(NotStored):
            await releases.pin(earlier, "ann")
        await world.until(lambda: world.serving("marker-shop-a") == world.listed, "the pin")
        await releases.resume("ann")
        await world.until(lambda: world.serving("marker-shop-b") == world.listed, "the newest")


@story(STAGED)
async def test_a_rollout_and_the_undoing_of_one_are_deltas(world):
    with whole_pushes(world):
        await edit(world, "b")
        await world.do_harm()
        await world.until_programmed("harm", "RolloutUndone")
        await world.until(lambda: not world.serving("marker-harm-ful"), "the harm is undone")


@plain
async def test_a_proxy_gains_and_loses_the_plugin_in_a_mixed_fleet(world):
    proxy = world.listed[0]
    for number, plugin in enumerate([ASIDE, LIVE, ABSENT, LIVE]):
        proxy.plugin = plugin
        # The plugin can come and go with nothing but a reload.
        proxy.restart(proxy.loaded) if number > 1 else proxy._announce()
        await asyncio.sleep(2)
        await until_synced(world)
        before = [each.pushes for each in world.listed]
        await edit(world, f"v{number}")
        assert [each.pushes for each in world.listed] == [before[0] + (plugin != LIVE), *before[1:]]
        found = member(world, proxy)
        assert (found.is_live, bool(found.why_not_live)) == (plugin == LIVE, plugin == ASIDE)


@plain
async def test_a_proxy_that_gains_the_plugin_in_silence_keeps_nothing_of_its_earlier_config(world):
    proxy = world.listed[0]
    proxy.plugin = ABSENT
    proxy.restart()
    await until_synced(world)
    proxy.awake.clear()
    await world.until(lambda: member(world, proxy).state is State.UNREACHABLE, "it is silent")
    proxy.plugin = LIVE
    proxy.restart(proxy.loaded)
    proxy.awake.set()
    await until_synced(world)
    assert b"fleetgate-beacon~other" not in proxy.serving


@plain
async def test_long_waits_still_bring_news_at_once_and_show_a_hang(world):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet, "WAITS_PER_INTERVAL", 0.001)
        await asyncio.sleep(2)
        reads = world.network.reads
        await asyncio.sleep(30)
        assert world.network.reads == reads

        drifting, hanging, *_ = world.listed
        drifting.drift()
        hanging.awake.clear()
        await asyncio.sleep(2)
        assert drifting in world.serving("marker-shop-a")
        await asyncio.sleep(fleet.LONGEST_WAIT + TIMEOUT)
        assert member(world, hanging).state is State.UNREACHABLE
