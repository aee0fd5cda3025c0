"""The queue of objects whose status may be out of date."""

import asyncio
import itertools
from collections import OrderedDict

from controlplane.resources.base import Key

# The newest goes first, and one turn in this many goes to the oldest, so that it cannot starve.
OLDEST_EVERY = 4


class WorkQueue:
    """An object is queued once, and is with one worker at a time."""

    def __init__(self) -> None:
        self._queue = OrderedDict[Key, None]()
        self._taken: dict[Key, bool] = {}  # True where it was added again meanwhile.
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._added = asyncio.Event()
        self._turns = itertools.count(1)

    def __len__(self) -> int:
        return len(self._queue) + len(self._taken)

    def add(self, key: Key) -> None:
        """Queue it ahead of everything else."""
        self.add_to_backlog(key)
        if key in self._queue:
            self._queue.move_to_end(key)

    def add_to_backlog(self, key: Key) -> None:
        if key in self._taken:
            self._taken[key] = True
        elif key not in self._queue:
            self._queue[key] = None
            self._queue.move_to_end(key, last=False)
            self._added.set()

    def add_after(self, key: Key, delay: float) -> None:
        """Of two delays for one object, the one that ends first holds."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(delay, self._fire, key)

    async def take(self) -> Key:
        while not self._queue:
            self._added.clear()
            await self._added.wait()
        key, _ = self._queue.popitem(last=next(self._turns) % OLDEST_EVERY != 0)
        self._taken[key] = False
        return key

    def done(self, key: Key) -> None:
        if self._taken.pop(key):
            self.add(key)

    def _fire(self, key: Key) -> None:
        del self._timers[key]
        self.add(key)
