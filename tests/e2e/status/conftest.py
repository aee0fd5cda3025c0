import pytest

from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_kong import SimulatedKongs


@pytest.fixture
async def kongs(kube, fleet):
    """Two published proxies, with a Gateway and a backend called `web`."""
    async with SimulatedKongs(2) as kongs:
        await fleet.publish(*kongs)
        await kube.apply(m.gateway_class(), m.gateway(), m.backend("web", "192.0.2.10"))
        yield kongs
