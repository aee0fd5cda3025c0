"""Tunes the process for its two kinds of memory: many long-lived small objects, and a few large configs."""

import asyncio
import ctypes
import gc
import math
import platform
import sys
import time
from collections.abc import Callable, Iterable
from typing import NoReturn

from controlplane.building.series import ConfigSeries
from controlplane.util.tasks import wait_at_most

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
# A replica that cannot get a whole view goes on retrying, which does make garbage.
LONGEST_START = 60.0
COLLECT_EVERY = 5.0
LONGEST_COLLECTION = 0.01
# Any of these earns a thaw.
THAW_GROWTH, THAW_RETIRED_BYTES, THAW_EVERY = 1.25, 2**20, 24 * 3600.0
# Lets proxies move off a retired config first.
THAW_AFTER = 60.0
REST_IN_THAW_TIMES = 100


class RetiredConfigs:
    """Adds up the configs of the series that have been dropped, whose objects only a thaw can free."""

    def __init__(self, in_use: Callable[[], Iterable[ConfigSeries]]) -> None:
        self.bytes = 0
        self._in_use = in_use
        self._all_series: set[ConfigSeries] = set()

    def worth_a_thaw(self) -> int:
        """A thaw takes as long as what is in use is large, so a small replica can afford one for less."""
        in_use = sum(each.config.size for each in self._all_series if each.config)
        return min(THAW_RETIRED_BYTES, in_use // 4 + 1)

    def count(self) -> None:
        before, self._all_series = self._all_series, set(self._in_use())
        self.bytes += sum(each.size for each in before - self._all_series)


def size_buffers() -> None:
    # Left to itself, glibc comes to put configs on the heap, and keeps the holes that old ones leave.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1024 * 1024)
        # Setting that fixes this at 128 KiB, and each piece of a push would then take fresh pages.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024)
        # Else each thread keeps a heap as large as its largest job. Under the GIL they seldom contend.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


async def spare_collections(whole: asyncio.Event, retired: RetiredConfigs) -> NoReturn:
    """Keep the garbage collector off the cluster's objects: walking them all stalls the event loop.

    Frozen objects are still freed once nothing refers to them. Only those in a cycle need a thaw, and there
    are many of those only once a large config has been retired or the heap has grown.
    """
    gc.disable()
    await wait_at_most(LONGEST_START, whole)
    gc.freeze()
    gc.enable()
    freed, pause = 0, 0.0
    while True:
        freed = await _cause_to_thaw(freed, retired, max(THAW_AFTER, REST_IN_THAW_TIMES * pause))
        gc.unfreeze()
        pause = _collect()
        gc.freeze()


async def _cause_to_thaw(freed: int, retired: RetiredConfigs, lasting: float) -> int:
    """Wait for a cause that lasts, as a preview's growth does not. Returns what was retired as it began."""
    clock = asyncio.get_running_loop().time
    blocks, due = sys.getallocatedblocks(), clock() + THAW_EVERY
    since, retired_then = math.inf, freed
    while clock() < since + lasting:
        await asyncio.sleep(COLLECT_EVERY)
        # Edits replace frozen objects by new ones, which would make each pass longer than the last.
        if _collect() > LONGEST_COLLECTION:
            gc.freeze()
        has_grown = sys.getallocatedblocks() >= THAW_GROWTH * blocks
        if not (has_grown or retired.bytes >= freed + retired.worth_a_thaw() or clock() >= due):
            since = math.inf
        elif since == math.inf:
            since, retired_then = clock(), retired.bytes
    return retired_then


def _collect() -> float:
    """Returns the CPU time that it took."""
    began = time.thread_time()
    gc.collect()
    return time.thread_time() - began
