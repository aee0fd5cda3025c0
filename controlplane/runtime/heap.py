"""Tunes the process for its two kinds of memory: many long-lived small objects, and a few large configs."""

import asyncio
import asyncio.sslproto
import contextlib
import ctypes
import gc
import platform
import sys
import time
from collections.abc import Callable
from typing import NoReturn

M_MMAP_THRESHOLD = -3  # From glibc's malloc.h.
TLS_RECORD_SIZE = 16 * 1024
# A replica that cannot get a whole view goes on retrying, which does make garbage.
LONGEST_START = 60.0
COLLECT_EVERY = 5.0
LONGEST_COLLECTION = 0.01
GROWTH_BEFORE_THAW = 1.25
# Lets proxies move off a retired config first, and keeps full passes apart.
THAW_AFTER = 60.0


def size_buffers() -> None:
    # Left to itself, glibc comes to put configs on the heap, and keeps the holes that old ones leave.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1024 * 1024)
    # asyncio gives each watch's connection a 256 KiB buffer, 11 MiB in all, and has no setting for it.
    asyncio.sslproto.SSLProtocol.max_size = TLS_RECORD_SIZE


async def spare_collections(whole: asyncio.Event, retirements: Callable[[], int]) -> NoReturn:
    """Keep the garbage collector off the cluster's objects: walking them all stalls the event loop.

    Frozen objects are still freed once nothing refers to them. Only those in a cycle need a thaw, and there
    are many of those only once a track has been retired or the heap has grown.
    """
    gc.disable()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(LONGEST_START):
            await whole.wait()
    gc.freeze()
    gc.enable()
    retired = 0
    while True:
        blocks = sys.getallocatedblocks()
        while retirements() == retired and sys.getallocatedblocks() < GROWTH_BEFORE_THAW * blocks:
            await _collect_unfrozen_for(COLLECT_EVERY)
        retired = retirements()
        await _collect_unfrozen_for(THAW_AFTER)
        gc.unfreeze()
        gc.collect()
        gc.freeze()


async def _collect_unfrozen_for(seconds: float) -> None:
    """Edits replace frozen objects by new ones, which would make each pass longer than the last."""
    for _ in range(round(seconds / COLLECT_EVERY)):
        await asyncio.sleep(COLLECT_EVERY)
        began = time.thread_time()
        gc.collect()
        if time.thread_time() - began > LONGEST_COLLECTION:
            gc.freeze()
