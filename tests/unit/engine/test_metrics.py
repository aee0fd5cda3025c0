"""KIC's counts of broken resources, from whole replicas in the simulation."""

from asyncio import sleep

import pytest
from prometheus_client import REGISTRY

from controlplane.resources.base import Key
from tests.simulation.replica import NAMESPACE, PUBLISH
from tests.simulation.world import World
from tests.support import kic_faults
from tests.support.fleet_in_memory import on_virtual_clock
from tests.support.objects import backend, ingress
from tests.support.sandbox import manifests as m


def counted():
    return REGISTRY.get_sample_value("ingress_controller_translation_broken_resource_count")


async def counts_with_and_without(manifests):
    world = World(0)
    placed = [
        each | {"metadata": each["metadata"] | {"namespace": NAMESPACE}} for each in m.documents(manifests)
    ]
    for each in placed:
        world.server.apply(each | {"loadedVersion": "1"})  # Nothing here fetches a Secret.
    await world.set_up()
    world.server.apply(
        m.service(PUBLISH.name, [m.port("http", 80, 8000), m.port("https", 443, 8443)], NAMESPACE)
    )
    await sleep(5)
    with_them = counted()
    for each in placed:
        world.server.delete(Key(each["kind"], NAMESPACE, each["metadata"]["name"]))
    await sleep(5)
    for replica in world.replicas:
        await replica.stop()
    return with_them, counted()


@pytest.mark.parametrize("case", kic_faults.COUNTED)
@on_virtual_clock
async def test_it_moves_when_kics_would(case):
    assert await counts_with_and_without(kic_faults.COUNTED[case]) == (1, 0)


@on_virtual_clock
async def test_a_mere_warning_does_not_move_it():
    assert await counts_with_and_without([backend(), ingress(strip_path="perhaps")]) == (0, 0)
