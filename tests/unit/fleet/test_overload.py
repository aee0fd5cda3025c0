"""A replica that is short of CPU. Sleeps here step a virtual clock."""

import asyncio

from tests.simulation.clock import VirtualLoop
from tests.support.fleet_in_memory import proxies, running


def test_polls_give_way_to_pushes_until_the_loop_keeps_time_again():
    async def scenario():
        drifted, other = proxies(2)
        async with running(drifted, other) as world:
            await stall(6)
            drifted.hash = "edited by hand"
            await stall(10)
            assert drifted.hash == "edited by hand"
            world.want("b")
            await stall(20)
            assert drifted.serving == other.serving == "b"

            drifted.hash = "edited again"
            await asyncio.sleep(2)
            assert drifted.serving == drifted.hash == "b"

    async def stall(turns):
        for _ in range(turns):
            loop.now += 2
            await asyncio.sleep(0)

    loop = VirtualLoop()
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(scenario())
