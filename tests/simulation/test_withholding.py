"""A config that proxies cannot take, while a pin or a rollout chooses what they get."""

import asyncio
import contextlib

import pytest

from controlplane.release.options import RolloutOptions
from controlplane.release.store import NotStored
from controlplane.resources.base import Key
from tests.simulation.held_back import STAGED
from tests.simulation.replica import NAMESPACE
from tests.simulation.story import story
from tests.support.sandbox import manifests as m

pytestmark = pytest.mark.usefixtures("whole_or_live")
PADDING = b"x" * 3500


def add_large_route(world):
    """It has no marker, since a revision is served without it."""
    changes = {"set": [{"name": "x-long", "value": PADDING.decode()}]}
    filters = [{"type": "RequestHeaderModifier", "requestHeaderModifier": changes}]
    rules = [{"filters": filters, "backendRefs": [{"name": "web", "port": 80}]}]
    world.server.apply(m.httproute("large", "web", rules=rules, namespace=NAMESPACE))


def cannot_take_it(world, fault, limit):
    for proxy in world.listed:
        if fault == "dies":
            proxy.dies_on = PADDING
        else:
            proxy.body_limit, proxy.states_limit = limit, True
        proxy.restart()


async def all_serve(world, marker):
    def is_so():
        return world.serving(marker) == world.listed and not any(
            PADDING in each.serving for each in world.listed
        )

    await world.until(is_so, f"all serve {marker} without the large route")


@pytest.mark.parametrize("fault", ["full", "dies"])
def test_a_rollout_of_what_cannot_load_holds_up_no_later_change(fault, logs):
    @story(STAGED)
    async def tell(world):
        cannot_take_it(world, fault, len(world.listed[0].loaded) + 3000)
        await all_serve(world, "marker-shop-a")
        await asyncio.sleep(5)
        add_large_route(world)
        # The first death may undo the rollout before anything is blamed.
        words = ("withheld", "undone")
        await world.until(
            lambda: any(each in world.condition("large").get("message", "") for each in words), "it is told"
        )
        world.route("blog", "a")
        await world.until_programmed("blog")
        await world.restart_replicas()
        world.listed[0].restart()
        await all_serve(world, "marker-blog-a")

    tell(logs)


@pytest.mark.parametrize("is_deleted", [False, True], ids=["kept", "deleted"])
@pytest.mark.parametrize("fault", ["full", "dies"])
def test_empty_proxies_get_what_loads_of_a_pinned_revision(fault, is_deleted, logs):
    @story(RolloutOptions())
    async def tell(world):
        limit = len(world.listed[0].loaded) + 3000
        add_large_route(world)
        await world.until_programmed("large")
        await asyncio.sleep(5)
        with contextlib.suppress(NotStored):
            await world.leader.releases.pin(world.leader.releases.cluster.copy(), "ann")
        await asyncio.sleep(5)
        world.route("shop", "b")
        if is_deleted:
            world.server.delete(Key("HTTPRoute", NAMESPACE, "large"))
        await asyncio.sleep(5)
        cannot_take_it(world, fault, limit)
        await all_serve(world, "marker-shop-a")

        await asyncio.sleep(30)
        await world.restart_replicas()
        world.listed[0].restart()
        await all_serve(world, "marker-shop-a")
        await asyncio.sleep(5)
        await world.leader.releases.resume("ann")
        await all_serve(world, "marker-shop-b")
        # It was served, and is no longer.
        world.checks.violations[:] = [
            each for each in world.checks.violations if "/large stopped" not in str(each)
        ]

    tell(logs)
