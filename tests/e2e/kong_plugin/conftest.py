import pytest

from tests.support.kong_entities import ROUTERS
from tests.support.kong_plugin import LiveKong, backend
from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kong import Kong

STREAM_PORTS = {"tcp": [9000, 9001]}


@pytest.fixture(scope="module")
async def log_sinks():
    async with Echo("first") as first, Echo("second") as second:
        yield first, second


@pytest.fixture(scope="module", params=[pytest.param(router, marks=pytest.mark.kong) for router in ROUTERS])
async def kong(request, log_sinks):
    skip_unless_live()
    env = {f"{each.name.upper()}_SINK": f"http://{each.address}:{each.port}/" for each in log_sinks}
    async with Kong(request.param, 2, live=True, stream=STREAM_PORTS, env=env) as started:
        yield started


@pytest.fixture(scope="module")
async def echo():
    async with Echo() as started:
        yield started


@pytest.fixture
async def live(kong, echo):
    """A Kong with two workers that holds only the service `echo`."""
    live = LiveKong(kong)
    await live.load(*backend("echo", echo))
    yield live
    assert "fleetgate:" not in kong.logs
