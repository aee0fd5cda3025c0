import pytest

from tests.support.sandbox import manifests as m
from tests.support.sandbox import network
from tests.support.sandbox.simulated_kong import SimulatedKongs


@pytest.fixture
async def kongs():
    async with SimulatedKongs() as kongs:
        yield kongs


@pytest.fixture
async def gateway(kube):
    """A Gateway, and a Service "app" for its routes."""
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("app", network.address()))
