import asyncio

import pytest

from tests.support.kong_entities import ROUTERS
from tests.support.sandbox import kong as sandbox_kong


@pytest.fixture(scope="module")
async def running_kongs():
    if not sandbox_kong.is_installed():
        pytest.skip("kong is not on PATH")
    kongs = [sandbox_kong.Kong(router) for router in ROUTERS]
    try:
        await asyncio.gather(*(kong.start() for kong in kongs))
        yield kongs
    finally:
        await asyncio.gather(*(kong.stop() for kong in kongs))


@pytest.fixture
async def kongs(running_kongs):
    """One empty Kong for each router, to be one fleet."""
    for kong in running_kongs:
        (await kong.load({"_format_version": "3.0"})).raise_for_status()
    return running_kongs
