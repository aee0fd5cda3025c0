"""A route that the proxies refuse, through restarts of replicas and of proxies."""

import asyncio

import pytest

from controlplane.release.options import RolloutOptions
from tests.simulation.proxies import REFUSED
from tests.simulation.story import story

pytestmark = pytest.mark.usefixtures("logs", "whole_or_live")


async def refuse_an_edit_of_shop(world):
    world.route("shop", REFUSED)
    await world.until(lambda: "not allowed" in world.condition("shop").get("message", ""), "shop is told")


@story(RolloutOptions())
async def test_a_refused_edit_keeps_its_last_accepted_version_and_stops_no_other(world):
    await refuse_an_edit_of_shop(world)
    world.route("blog", "a")
    await world.until_programmed("blog")
    assert world.serving("marker-shop-a") == world.serving("marker-blog-a") == world.listed
    assert world.condition("shop")["status"] == "False"

    world.route("shop", "b")
    await world.until_programmed("shop")
    assert world.serving("marker-shop-b") == world.listed


@story(RolloutOptions())
async def test_new_replicas_give_empty_proxies_the_last_accepted_version_without_a_second_refusal(world):
    await refuse_an_edit_of_shop(world)
    await asyncio.sleep(10)
    refusals = sum(each.refusals for each in world.listed)

    await world.restart_replicas()
    for proxy in world.listed:
        proxy.restart()
    await world.until(lambda: world.serving("marker-shop-a") == world.listed, "shop is served again")
    assert sum(each.refusals for each in world.listed) == refusals > 0
