"""The habits of every long-running loop."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import NoReturn

# The longest that computing keeps the event loop from probes, renewals and pushes.
TIME_SLICE = 0.01
# For work that can wait. An election and a push take dozens of turns of the loop, and a slice goes between.
BACKGROUND_SLICE = 0.0005


async def essential(name: str, work: Awaitable[object]) -> NoReturn:
    """A task group ignores a task that returns, so make that a failure."""
    await work
    raise RuntimeError(f"{name} stopped before shutdown")


async def wait_at_most(seconds: float | None, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def exhaust(steps: Iterable[object], time_slice: float = TIME_SLICE) -> None:
    """Run a long computation, letting other tasks in between its steps."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + time_slice
    for _ in steps:
        if clock() >= deadline:
            await asyncio.sleep(0)
            deadline = clock() + time_slice
