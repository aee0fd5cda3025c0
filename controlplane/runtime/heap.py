"""Keeps the garbage collector off the cluster's objects, which are many, long-lived and free of cycles."""

import asyncio
import contextlib
import gc
from typing import NoReturn

# A replica that cannot get a whole view goes on retrying, which does make garbage.
LONGEST_START = 60.0
# Frozen objects are still freed once nothing refers to them. Only those in a cycle wait for this.
THAW_EVERY = 3600.0


async def spare_collections(whole: asyncio.Event) -> NoReturn:
    """Walking every object stops the event loop for about 50 ms for each thousand routes."""
    gc.disable()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(LONGEST_START):
            await whole.wait()
    gc.freeze()
    gc.enable()
    while True:
        await asyncio.sleep(THAW_EVERY)
        gc.unfreeze()
        gc.collect()
        gc.freeze()
