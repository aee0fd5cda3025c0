"""Lets the deletions of one command reach the builder together.

Taken one by one, the first half would be served as deletions before there was a reason to hold any.
"""

import asyncio
from collections.abc import Callable, Set

from controlplane.release.deletions.falls import clock
from controlplane.resources.base import Key

QUIET = 2.0
LONGEST = 15.0


class DeletionDelay:
    def __init__(self, on_due: Callable[[], None]) -> None:
        self.keys: set[Key] = set()
        self._on_due = on_due
        self._first = 0.0
        self._is_due = False
        self._timer: asyncio.TimerHandle | None = None

    def update(self, deleted: set[Key], present: Set[Key], extra: float) -> None:
        """Deletions wait until none has come or been taken back for a while, and `extra` seconds beyond."""
        restored = {key for key in present if key in self.keys}
        self.keys -= restored
        if not (deleted or (restored and self.keys)):
            return
        if not self.keys:
            self._first = clock()
        self.keys |= deleted
        if self._timer:
            self._timer.cancel()
        due = min(clock() + QUIET, self._first + LONGEST) + extra
        self._timer = asyncio.get_running_loop().call_at(due, self._expire)

    def take(self, *, early: bool = False) -> set[Key]:
        if not (self._is_due or early):
            return set()
        due, self.keys, self._is_due = self.keys, set(), False
        return due

    def _expire(self) -> None:
        if self.keys:
            self._is_due = True
            self._on_due()
