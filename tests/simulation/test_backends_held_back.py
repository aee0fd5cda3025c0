"""What becomes of an earlier revision's backends as Services change, and how a query judges a step."""

import asyncio
from dataclasses import replace

import pytest

from controlplane.release.former_ports import GRACE
from controlplane.release.options import RolloutOptions
from controlplane.release.prometheus import Breach
from controlplane.resources.base import Key
from tests.simulation.held_back import QUERY, STAGED
from tests.simulation.replica import NAMESPACE
from tests.simulation.story import story
from tests.support.sandbox import manifests as m

pytestmark = pytest.mark.usefixtures("whole_or_live")

SLOW, UNSTAGED = replace(STAGED, pause=15), RolloutOptions()
AUTH = {"konghq.com/plugins": "auth"}
PLUGIN = m.resource("configuration.konghq.com/v1", "KongPlugin", "auth", NAMESPACE, plugin="key-auth")
OLD, NEW = "10.1.0.5", "10.1.0.6"


def backend(name="pay", address=OLD, port=80, port_name="http", target=8080, **fields):
    return [
        m.service(name, [m.port(port_name, port, target)], NAMESPACE, **fields),
        m.endpoint_slice(name, [address], ports=[{"name": port_name, "port": target}], namespace=NAMESPACE),
    ]


def route(version="a", service="pay", name="pay", **fields):
    return m.httproute(name, service, path=f"/marker-pay-{version}", namespace=NAMESPACE, **fields)


def apply(world, *manifests):
    for manifest in m.documents(manifests):
        world.server.apply(manifest)


def having(world, text):
    return [each for each in world.listed if text.encode() in each.serving]


async def always(check, seconds):
    for _ in range(int(seconds * 10)):
        assert check()
        await asyncio.sleep(0.1)


async def fails(query, pods):
    return "errors"


def test_a_port_that_changes_before_its_route_is_never_missed_nor_is_its_plugin(logs):
    @story(SLOW, PLUGIN, *backend(annotations=AUTH), route())
    async def tell(world):
        def is_whole():
            return len(having(world, OLD)) == len(having(world, "key-auth")) == 4

        apply(world, backend(port=8080, annotations=AUTH))
        await always(is_whole, GRACE - 5)
        apply(world, route("b", port=8080))
        await always(is_whole, 4 * SLOW.pause)
        await world.until_programmed("pay")
        await world.until(lambda: not world.release_state.record.former_ports, "the port being forgotten")

    tell(logs)


@pytest.mark.parametrize("changed", [{}, {"port_name": "web"}, {"target": 9090}], ids=str)
def test_an_undone_rollout_keeps_its_backend_for_good_and_through_a_restart(changed, logs):
    @story(SLOW, *backend(), route())
    async def tell(world):
        world.ask = fails
        apply(world, backend(port=8080, **changed), route("b", port=8080))
        await world.until_programmed("pay", "RolloutUndone")
        await always(lambda: len(having(world, OLD)) == 4, GRACE + 5)
        await world.restart_replicas()
        apply(world, backend(address=NEW, port=8080, **changed))
        await world.until(lambda: len(having(world, NEW)) == 4, "new endpoints")
        assert len(world.serving("marker-pay-a")) == 4

    tell(logs)


@story(SLOW, *backend(), route())
async def test_a_route_that_never_follows_its_port_loses_it_in_the_end(world):
    apply(world, backend(port=8080))
    await asyncio.sleep(GRACE + 5)
    assert not having(world, OLD)
    await world.until_programmed("pay")


@story(UNSTAGED, *backend(), route())
async def test_a_pin_follows_a_renumbered_port_but_takes_no_other_in_its_place(world):
    await world.leader.releases.pin(world.leader.releases.cluster.copy(), "ann")
    await asyncio.sleep(6)
    apply(world, backend(port=8080), route("b", port=8080))
    await always(lambda: len(having(world, OLD)) == 4, GRACE + 5)
    await world.restart_replicas()
    await always(lambda: len(having(world, OLD)) == 4, 10)
    apply(world, backend(port=9090, port_name="admin", target=9090))
    await world.until(lambda: not having(world, OLD), "the backend going")


@pytest.mark.parametrize("name", ["pay", "renamed"])
@pytest.mark.parametrize("loss", ["Service", "EndpointSlice"])
def test_a_move_off_a_backend_that_is_gone_skips_the_steps_and_takes_no_other_change(loss, name, logs):
    @story(SLOW, PLUGIN, *backend(), route())
    async def tell(world):
        world.route("shop", "b")
        await world.until(lambda: world.serving("marker-shop-b"), "the first step")
        if name != "pay":
            world.server.delete(Key("HTTPRoute", NAMESPACE, "pay"))
        apply(world, backend("next", NEW, annotations=AUTH), route(service="next", name=name))
        world.server.delete(Key(loss, NAMESPACE, "pay"))
        await asyncio.sleep(5)
        assert len(having(world, NEW)) == len(having(world, "key-auth")) == 4
        assert len(world.serving("marker-shop-b")) == 1
        await world.until_programmed("shop")

    tell(logs)


@story(SLOW, *backend(), route())
async def test_an_undone_move_goes_out_once_the_earlier_backend_is_deleted(world):
    world.ask = fails
    apply(world, backend("next", NEW), route(service="next"))
    await world.until_programmed("pay", "RolloutUndone")
    await world.until(lambda: not having(world, NEW), "the way back")
    world.server.delete(Key("Service", NAMESPACE, "pay"))
    await world.until_programmed("pay")
    assert len(having(world, NEW)) == 4 and not world.release_state.record.undone


@story(SLOW, *backend(), route())
async def test_a_move_that_needs_the_whole_change_is_staged_and_is_not_undone_into_an_outage(world):
    async def fails_on_the_move(query, pods):
        return "errors" if having(world, NEW) else None

    world.ask = fails_on_the_move
    world.route("shop", "b")  # Which makes the rest wait, and go out as one.
    await world.until(lambda: world.serving("marker-shop-b"), "the first step")
    apply(world, m.gateway("second", namespace=NAMESPACE))
    apply(world, backend("next", NEW), route(service="next", gateway="second"))
    world.server.delete(Key("Service", NAMESPACE, "pay"))
    await world.until_programmed("shop")
    await world.until(lambda: world.leader.releases.rollout_controller.stuck, "the failure")
    await always(lambda: len(having(world, NEW)) == 1, 30)
    assert "HTTPRoute sim/pay would have no backend" in " ".join(world.leader.releases.notices())

    world.ask = world._ask
    apply(world, route("b", service="next", gateway="second"))
    await world.until_programmed("pay")


def by_rate(world, rates, window=10):
    """As Prometheus would answer, where each marker that a proxy serves gives it errors at some rate."""
    clock, samples = asyncio.get_running_loop().time, []

    async def scrape():
        while True:
            for marker, rate in rates.items():
                samples.extend((clock(), each.name, rate) for each in world.serving(marker))
            await asyncio.sleep(1)

    async def ask(query, pods):
        value = sum(rate for at, pod, rate in samples if pod in pods and at > clock() - window) / window
        return Breach.of(value, 1) if value > 1 else None

    world.ask, world.scraper = ask, asyncio.create_task(scrape())


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (50, 0, "ConfiguredInGateway"),
        (50, 5, "ConfiguredInGateway"),
        (50, 45, "RolloutUndone"),
        (0, 5, "RolloutUndone"),
    ],
)
def test_a_step_is_judged_by_what_proxies_did_with_the_change(before, after, reason, monkeypatch, logs):
    monkeypatch.setitem(QUERY, "rollout_query", 'sum(rate(errors{pod=~"$pods"}[10s]))')

    @story(STAGED)  # Whose pause is shorter than the window.
    async def tell(world):
        by_rate(world, {"marker-shop-a": before, "marker-shop-b": after})
        await asyncio.sleep(20)
        world.route("shop", "b")
        await world.until(lambda: world.serving("marker-shop-b"), "the first step")
        await always(lambda: len(world.serving("marker-shop-b")) == 1, 10)
        await world.until_programmed("shop", reason)

    tell(logs)
