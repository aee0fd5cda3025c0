import asyncio
from collections import Counter

import aiohttp

from dataplane_client.caddy import CaddyClient
from tests.support.caddy_entities import ask, backend, render, route, serve
from tests.support.sandbox.waiting import eventually


async def test_a_websocket_and_a_slow_request_outlive_their_config(caddy, a, b):
    await serve(caddy, route(None), backend("a", a))
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"http://{caddy.address}:8000/") as socket,
    ):
        before = a.hits
        slow = asyncio.create_task(ask(caddy, "/?delay=1", "t.test"))
        await eventually(lambda: a.hits > before)
        for entities in ([route(None), *backend("a", b)], []):
            await serve(caddy, entities)
            await socket.send_str("still there")
            assert await socket.receive_str(timeout=60) == "still there"
        assert (await slow).json()["name"] == "a"


async def test_a_load_resets_no_connection_and_fails_no_request_that_was_taken_up(caddy, a):
    """It takes `tcp_migrate_req`, which the sandbox sets."""
    unchanged = [route("t.test"), *backend("a", a)]
    await serve(caddy, unchanged)
    statuses, unanswered, done, hits = Counter(), [], asyncio.Event(), a.hits

    async def keep_asking(*, reuse_connections):
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=not reuse_connections)
        ) as session:
            while not done.is_set():
                try:
                    url = f"http://{caddy.address}:8000/"
                    async with session.get(url, headers={"Host": "t.test"}) as response:
                        await response.read()
                        statuses[response.status] += 1
                except aiohttp.ServerDisconnectedError as error:
                    unanswered.append(error)

    async with asyncio.TaskGroup() as tasks, CaddyClient(caddy.admin_url) as client:
        for reuse in (False, True):
            tasks.create_task(keep_asking(reuse_connections=reuse))
        for number in range(20):
            await client.push(render([*unchanged, route(f"{number}.test")]).body)
            enough = statuses.total() + 4
            await eventually(lambda enough=enough: statuses.total() >= enough)
        done.set()
    assert statuses == {200: a.hits - hits}
    # Go's server closes a connection whose request it reads just as it begins to shut down.
    assert len(unanswered) <= 3
