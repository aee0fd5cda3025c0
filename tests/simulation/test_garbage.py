"""What the collector would have to find. It rarely looks at older objects, so this must hold no config."""

import asyncio
import gc

from controlplane.building.config import Config
from controlplane.release.options import RolloutOptions
from dataplane_client.errors import ProxyBusy
from tests.simulation.story import story


@story(RolloutOptions())
async def test_a_refused_push_leaves_no_config_in_a_cycle(world):
    refused = []

    def refuse(address, body):
        refused.append(address)
        raise ProxyBusy("busy", 0.1)

    world.network.on_push = refuse
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for version in "bcdefg":
            world.route("shop", version)
            await asyncio.sleep(1)
        gc.collect()
        assert refused and not any(isinstance(each, Config) for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
