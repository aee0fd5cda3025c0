"""Which garbage is collected when, on a virtual clock."""

import asyncio
import contextlib
import gc
import sys
import weakref
from asyncio import sleep

from controlplane.runtime import heap
from tests.fleet.in_memory import on_virtual_clock

A_WHILE = 2 * heap.THAW_AFTER


class Cycle:
    def __init__(self):
        self.itself = self


@contextlib.asynccontextmanager
async def sparing(retired=()):
    whole = asyncio.Event()
    whole.set()
    task = asyncio.create_task(heap.spare_collections(whole, lambda: len(retired)))
    try:
        await sleep(1)
        yield
    finally:
        task.cancel()
        gc.unfreeze()


@on_virtual_clock
async def test_a_steady_replica_collects_new_garbage_and_never_walks_what_it_started_with():
    old = Cycle()
    async with sparing():
        frozen, fresh = weakref.ref(old), weakref.ref(Cycle())
        del old
        await sleep(2 * 3600)
        assert fresh() is None
        assert frozen() is not None


@on_virtual_clock
async def test_a_retired_track_is_collected():
    old, retired = Cycle(), []
    async with sparing(retired):
        frozen = weakref.ref(old)
        del old
        retired.append("a track")
        await sleep(A_WHILE)
        assert frozen() is None


@on_virtual_clock
async def test_frozen_garbage_is_collected_once_the_heap_has_grown():
    old = Cycle()
    async with sparing():
        frozen = weakref.ref(old)
        del old
        growth = [object() for _ in range(sys.getallocatedblocks() // 2)]
        await sleep(A_WHILE)
        assert growth and frozen() is None
