"""Requests to real proxies, and what the tests of the history ask of replicas."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager, suppress

import httpx

from tests.support.sandbox.waiting import eventually

ELECTION = ("--election-lease-duration=5s", "--election-renew-deadline=4s", "--election-retry-period=500ms")
PATIENCE = 120


async def answer(proxy, host, **options):
    reply = await proxy.request("/", host=host, **options)
    return reply.json()["name"] if reply.status_code == 200 else reply.status_code


async def until_all_answer(proxies, host, wanted):
    async def check():
        return all([await answer(proxy, host) == wanted for proxy in proxies])

    await eventually(check, timeout=PATIENCE)


@asynccontextmanager
async def traffic(proxies, host):
    """Counts each proxy's answers."""
    seen = {proxy.name: Counter() for proxy in proxies}

    async def send():
        while True:
            for proxy in proxies:
                # As it reloads, Caddy may close a connection whose request it has not read yet.
                with suppress(httpx.RemoteProtocolError, httpx.ReadError):
                    seen[proxy.name][await answer(proxy, host)] += 1
            await asyncio.sleep(0.05)

    async with asyncio.TaskGroup() as tasks:
        sender = tasks.create_task(send())
        yield seen
        sender.cancel()


async def history(gate):
    return json.loads((await gate.cli("history", "-o", "json")).stdout)


async def leader_among(kube, *gates):
    async def find():
        holder = (await kube.get("Lease", "5b374a9e.konghq.com"))["spec"].get("holderIdentity") or ""
        return next((gate for gate in gates if holder.startswith(gate.name)), None)

    await eventually(lambda: kube.find("Lease", "5b374a9e.konghq.com"), timeout=PATIENCE)
    return await eventually(find, timeout=PATIENCE)
