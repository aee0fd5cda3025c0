"""On the simulation's API server, which stores whatever it is given."""

from asyncio import sleep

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
