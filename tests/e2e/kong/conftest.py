import httpx
import pytest

from tests.support.kong_entities import ROUTERS, Served
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kong import UNDER_TEST, Kong

STREAM_PORTS = {"tcp": [9000, 9001], "udp": [9000], "tls": [9443]}


@pytest.fixture(scope="session", params=[pytest.param(router, marks=pytest.mark.kong) for router in ROUTERS])
async def served(request):
    """One real Kong for each router, which every test loads its own entities into."""
    kong = Kong(
        request.param,
        http_ports=[8000, 8080],
        stream=STREAM_PORTS,
        env={"KONG_ALLOW_DEBUG_HEADER": "on"},
        **UNDER_TEST,
    )
    async with kong, Echo() as echo, httpx.AsyncClient(timeout=60) as client:
        yield await Served.open(kong, echo, client)
