"""On the simulation's API server, which stores whatever it is given."""

import contextlib
from asyncio import sleep

import pytest

from controlplane.resources.base import Key
from tests.simulation.checks import claim_in
from tests.simulation.replica import NAMESPACE
from tests.simulation.world import World
from tests.support.fleet_in_memory import on_virtual_clock
from tests.support.sandbox import manifests as m


@on_virtual_clock
async def test_a_status_that_cannot_be_read_stops_no_other():
    world = World(0)
    await world.set_up()
    await world.join()
    world.server.apply(m.httproute("odd", "web", namespace=NAMESPACE) | {"status": {"parents": [{}]}})
    await sleep(10)
    world.server.apply(m.httproute("plain", "web", path="/plain", namespace=NAMESPACE))
    await sleep(10)
    for replica in world.replicas:
        await replica.stop()
    assert claim_in(world.server.objects[Key("HTTPRoute", NAMESPACE, "plain")])


@contextlib.asynccontextmanager
async def taking_over(*parents):
    """Yields the world and a reader of a route's entries, which are these at first. There is no proxy yet."""
    world = World(0)
    await world.set_up()
    while world.listed:
        await world.leave()
    route = m.httproute("old", "web", namespace=NAMESPACE)
    world.server.apply(route | {"status": {"parents": list(parents)}})
    await sleep(10)
    try:
        yield world, lambda: world.server.objects[Key("HTTPRoute", NAMESPACE, "old")]["status"]["parents"]
    finally:
        for replica in world.replicas:
            await replica.stop()


def programmed_in(entries):
    ((condition,),) = ([it for it in each["conditions"] if it["type"] == "Programmed"] for each in entries)
    return condition["status"], condition["message"]


def entry(generation=1, **reference):
    condition = {"type": "Programmed", "status": "True", "reason": "ConfiguredInGateway", "message": ""}
    return {
        "controllerName": "konghq.com/kic-gateway-controller",
        "parentRef": {"name": "gw", **reference},
        "conditions": [condition | {"observedGeneration": generation}],
    }


@pytest.mark.parametrize("stored", [[], [entry()]], ids=["new", "written by an earlier release"])
@on_virtual_clock
async def test_an_entry_names_its_parents_namespace_since_kic_panics_without_it(stored):
    async with taking_over(*stored) as (_, entries):
        assert [each["parentRef"]["namespace"] for each in entries()] == [NAMESPACE]


@on_virtual_clock
async def test_kics_programmed_stands_until_every_proxy_serves_our_config():
    async with taking_over(entry(namespace=NAMESPACE)) as (world, entries):
        assert programmed_in(entries()) == ("True", "")
        await world.join()
        await sleep(10)
        assert programmed_in(entries())[1].startswith("Every proxy serves")


@on_virtual_clock
async def test_kics_programmed_for_another_generation_does_not_stand():
    async with taking_over(entry(generation=0, namespace=NAMESPACE)) as (_, entries):
        assert programmed_in(entries()) == ("False", "The fleet has no proxies.")
