"""Which garbage is collected when, on a virtual clock."""

import asyncio
import contextlib
import gc
import sys
import weakref
from asyncio import sleep

import pytest

from controlplane.app import heap
from controlplane.proxies.drivers import ASSUMED, DRIVERS
from controlplane.translate.core.options import Options
from controlplane.translate.translator import Translator
from tests.support.fleet_in_memory import on_virtual_clock
from tests.support.gateway_api import resources
from tests.support.sandbox import manifests as m

A_WHILE = 2 * heap.THAW_AFTER


class Cycle:
    def __init__(self):
        self.itself = self


class Series:
    def __init__(self, size):
        self.size, self.config = size, self


@contextlib.asynccontextmanager
async def sparing(retired=None):
    whole = asyncio.Event()
    whole.set()
    task = asyncio.create_task(heap.spare_collections(whole, retired or heap.RetiredConfigs(list)))
    try:
        await sleep(1)
        yield
    finally:
        task.cancel()
        gc.unfreeze()


@on_virtual_clock
async def test_a_steady_replica_collects_new_garbage_at_once_and_frozen_garbage_rarely():
    old = Cycle()
    async with sparing():
        frozen, fresh = weakref.ref(old), weakref.ref(Cycle())
        del old
        await sleep(heap.THAW_EVERY)
        assert fresh() is None
        assert frozen() is not None
        await sleep(A_WHILE)
        assert frozen() is None


@pytest.mark.parametrize(("kept", "worth_it"), [(100 * 2**20, heap.THAW_RETIRED_BYTES), (40_000, 10_000)])
@on_virtual_clock
async def test_a_retired_config_is_collected_if_it_is_large_or_a_good_part_of_all(kept, worth_it):
    old, in_use = Cycle(), [Series(kept), Series(worth_it), Series(1000)]
    retired = heap.RetiredConfigs(lambda: in_use)
    retired.count()
    async with sparing(retired):
        frozen = weakref.ref(old)
        del old
        in_use.pop()
        retired.count()
        await sleep(A_WHILE)
        assert frozen() is not None
        in_use.pop()
        retired.count()
        await sleep(A_WHILE)
        assert frozen() is None


@on_virtual_clock
async def test_frozen_garbage_is_collected_once_the_heap_has_grown_and_stayed_so():
    old = Cycle()
    async with sparing():
        frozen = weakref.ref(old)
        del old
        growth = [object() for _ in range(sys.getallocatedblocks() // 2)]
        await sleep(heap.THAW_AFTER / 2)
        del growth
        await sleep(A_WHILE)
        assert frozen() is not None
        growth = [object() for _ in range(sys.getallocatedblocks() // 2)]
        await sleep(A_WHILE)
        assert growth and frozen() is None


def test_a_closed_translator_is_freed_without_the_collector():
    translator = Translator(Options(), DRIVERS["kong"].lowering(ASSUMED["kong"]))
    translator.apply(
        {each.key: each for each in resources(m.gateway_class(), m.gateway(), m.httproute("r", "web"))}
    )
    list(translator.view.settle())
    assert translator.unpublished.outcomes
    view = weakref.ref(translator.view)
    translator.view.close()
    del translator
    assert view() is None
