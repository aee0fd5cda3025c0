"""Tunes the process for its two kinds of memory: many long-lived small objects, and a few large configs."""

import asyncio
import contextlib
import ctypes
import gc
import platform
from typing import NoReturn

# A replica that cannot get a whole view goes on retrying, which does make garbage.
LONGEST_START = 60.0
# Frozen objects are still freed once nothing refers to them. Only those in a cycle wait for this.
THAW_EVERY = 3600.0
M_MMAP_THRESHOLD = -3  # From glibc's malloc.h.


def return_large_blocks() -> None:
    """Left to itself, glibc comes to put configs on the heap, and keeps the holes that old ones leave."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1024 * 1024)


async def spare_collections(whole: asyncio.Event) -> NoReturn:
    """Keep the garbage collector off the cluster's objects: walking them all stalls the event loop."""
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
