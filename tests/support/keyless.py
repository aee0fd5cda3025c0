"""Steady requests without a key, and a tally of what they were answered."""

import asyncio
import contextlib
import itertools
from collections import Counter

import aiohttp

CONNECTIONS = 2


@contextlib.asynccontextmanager
async def keyless_traffic(proxy, targets):
    """Yields counts by target and status. `targets` lists hosts with paths, and may change meanwhile."""
    answers, numbers = Counter(), itertools.count()

    async def ask(session):
        while True:
            host, path = target = targets[(number := next(numbers)) % len(targets)]
            # Kong remembers each path's answer, so none is asked for twice.
            url = f"http://{proxy.address}:{proxy.http_port}{path}/{number}"
            async with session.get(url, headers={"Host": host}) as reply:
                await reply.read()
                answers[target, reply.status] += 1
            await asyncio.sleep(0.002)

    async with aiohttp.ClientSession() as session:
        tasks = [asyncio.create_task(ask(session)) for _ in range(CONNECTIONS)]
        try:
            yield answers
        finally:
            for task in tasks:
                task.cancel()
            ended = await asyncio.gather(*tasks, return_exceptions=True)
        assert all(isinstance(each, asyncio.CancelledError) for each in ended), ended


def by_status(answers, *targets):
    tally = Counter()
    for (target, status), count in answers.items():
        tally[status] += count * (not targets or target in targets)
    return dict(+tally)
