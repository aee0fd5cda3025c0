"""When a push may start: one proxy's rests, and the cap on all pushes at once."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

# Under churn a proxy rests for as long as it loaded, since loading stalls its traffic.
CYCLE_IN_LOAD_TIMES = 2
PUSHES_WITHOUT_REST = 3
MIN_SLOT_TIME = 1.0
SLOT_IN_LOAD_TIMES = 2


class Pace:
    """A leaky bucket: a few pushes go at once, and a run of them settles at one a cycle."""

    def __init__(self, min_interval: float) -> None:
        self.next_push_at = -math.inf
        self.load_time = 0.0
        self.min_interval = min_interval
        self._booked_until = -math.inf

    def record(self, started: float, finished: float) -> None:
        self.load_time = finished - started
        cycle = max(CYCLE_IN_LOAD_TIMES * self.load_time, self.min_interval)
        booked_until = max(self._booked_until, started) + cycle
        self._booked_until = min(booked_until, started + PUSHES_WITHOUT_REST * cycle)
        self.next_push_at = self._booked_until - (PUSHES_WITHOUT_REST - 1) * cycle


class Slots:
    """Caps work in flight. Work that outlasts its patience goes on without a slot, so hangs starve no one."""

    def __init__(self, limit: int) -> None:
        self._free = asyncio.Semaphore(limit)

    @property
    def is_full(self) -> bool:
        return self._free.locked()

    @contextlib.asynccontextmanager
    async def hold(self, patience: float) -> AsyncIterator[None]:
        await self._free.acquire()
        with contextlib.ExitStack() as slot:
            slot.callback(self._free.release)
            slot.callback(asyncio.get_running_loop().call_later(patience, slot.close).cancel)
            yield


class PushSlots:
    """Caps the pushes in flight, with a patience that follows the usual load time."""

    def __init__(self, limit: int = 64) -> None:
        self._slots = Slots(limit)
        self._usual_load_time = 0.0
        self._by_url: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def is_full(self) -> bool:
        return self._slots.is_full

    def record(self, load_time: float) -> None:
        # It falls at once and rises by steps, so that one slow proxy does not set the standard.
        self._usual_load_time = min(load_time, max(2 * self._usual_load_time, MIN_SLOT_TIME))

    @contextlib.asynccontextmanager
    async def hold(self, url: str) -> AsyncIterator[None]:
        patience = max(MIN_SLOT_TIME, SLOT_IN_LOAD_TIMES * self._usual_load_time)
        # Kubernetes can list two pods at one address. Whoever is there gets one push at a time.
        async with self._by_url.setdefault(url, asyncio.Lock()), self._slots.hold(patience):
            yield
