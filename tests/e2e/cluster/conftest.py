from functools import partial

import pytest

from tests.support.cluster_site import Site
from tests.support.sandbox.simulated_kong import SimulatedKong


@pytest.fixture
async def site(kube, fleet, start_fleetgate):
    async with SimulatedKong() as kong:
        site = Site(kube, fleet, kong, partial(start_fleetgate, "--proxy-poll-interval=200ms"))
        await site.create()
        yield site
