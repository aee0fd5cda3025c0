"""Enters what is served into the history, after the pushes have set out."""

import asyncio
import time
from typing import NoReturn

from controlplane.history.log import Log
from controlplane.kube.pacing import RateLimiter
from controlplane.resources.base import Key
from controlplane.rollout.holdback import Holdback
from controlplane.runtime.role import Role
from controlplane.runtime.tasks import exhaust

# What arrives within this time, as the objects of one `kubectl apply` do, is one revision.
GATHER_FOR = 0.05
# Steady churn must not flush the history in seconds.
REVISIONS_A_SECOND, REVISIONS_AT_ONCE = 1, 30


class Recorder:
    def __init__(self, holdback: Holdback, history: Log, role: Role) -> None:
        self._holdback, self._history, self._role = holdback, history, role
        self._changed: set[Key] = set()
        self._follows_cluster = self._has_held = False
        self._wake = asyncio.Event()
        holdback.ledger.followers.append(self._changed)
        holdback.ledger.on_note.append(self._wake.set)
        holdback.on_adopt.append(self._adopted)

    async def run(self) -> NoReturn:
        pace = RateLimiter(REVISIONS_A_SECOND, REVISIONS_AT_ONCE)
        await self._role.synced.wait()
        while True:
            await asyncio.sleep(GATHER_FOR)
            await pace.acquire()
            self._wake.clear()
            await self.flush()
            await self._wake.wait()

    async def flush(self) -> None:
        holdback = self._holdback
        await exhaust(holdback.ledger.refresh())
        cluster = holdback.ledger.snapshot
        if self._follows_cluster:
            versions = {key: cluster.objects.get(key) for key in self._changed}
            self._history.record(versions, time.time(), "Changed in the cluster")
        elif not (holdback.record.base or holdback.unreadable):
            cause = holdback.record.cause or "Resumed" if self._has_held else "Found at start"
            self._history.record_whole(cluster, time.time(), cause)
            self._follows_cluster = True
        self._changed.clear()

    def _adopted(self) -> None:
        holdback = self._holdback
        if holdback.record.base or holdback.unreadable:
            self._follows_cluster, self._has_held = False, True
        if (ids := holdback.record.revisions) and (snapshot := holdback.snapshots.get(ids[-1])):
            self._history.record_whole(snapshot, time.time(), holdback.record.cause)
        self._wake.set()
