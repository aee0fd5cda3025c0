import pytest

from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.echo import Echo


@pytest.fixture(scope="module")
async def caddy():
    async with Caddy() as caddy:
        yield caddy


@pytest.fixture(scope="module")
async def a():
    async with Echo("a") as echo:
        yield echo


@pytest.fixture(scope="module")
async def b():
    async with Echo("b") as echo:
        yield echo
