import asyncio
import contextlib

import pytest

from tests.oracle.bench import ROUTERS, Bench


@pytest.fixture(scope="package")
async def benches():
    async with contextlib.AsyncExitStack() as stack:
        started = await asyncio.gather(*(stack.enter_async_context(Bench(router)) for router in ROUTERS))
        yield dict(zip(ROUTERS, started, strict=True))


@pytest.fixture(scope="module", params=ROUTERS)
def bench(request, benches):
    return benches[request.param]
