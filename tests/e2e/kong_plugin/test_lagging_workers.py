"""A worker that has missed a delta, and then meets a whole load."""

import asyncio

import httpx

from tests.support.kong_plugin import backend, new_hash, plugin, route, suspended


async def test_it_never_serves_the_missed_route_without_its_guard(live, echo):
    broker, lagging = sorted(live.workers(), key=lambda worker: worker.pid)
    guarded = [route("shop", paths=["/"]), plugin("key-auth", route="shop")]
    # Enough for Kong to give way to requests while it loads them.
    others = [each for n in range(700) for each in (route(f"r{n}"), plugin("key-auth", route=f"r{n}"))]
    statuses = set()
    async with httpx.AsyncClient(base_url=f"http://{live.kong.address}:8000", timeout=60) as client:

        async def ask():
            return (await client.get(f"/{new_hash()}", headers={"Host": "shop.test"})).status_code

        async def ask_until_guarded():
            while 401 not in statuses:
                statuses.add(await ask())

        async with suspended(broker):
            await ask()  # From here on, the connection is the other worker's.
        async with suspended(lagging):
            assert not (await live.post_delta(*guarded)).json()["served"]
            whole = await live.post_config(*backend("echo", echo), *guarded, *others, hash=new_hash())
            assert whole.status_code == 201
        await asyncio.wait_for(ask_until_guarded(), 120)
    await live.served()
    assert statuses <= {404, 401}
    assert await live.answers("shop") == await live.answers("r699") == {401}
