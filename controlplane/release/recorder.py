"""Enters what is served into the history, after the pushes have set out."""

import asyncio
import time
from typing import NoReturn

from controlplane.history.log import Log
from controlplane.kube.leadership import Role
from controlplane.kube.pacing import RateLimiter
from controlplane.release.selector import RevisionSelector
from controlplane.release.state import Pin
from controlplane.resources.base import Key
from controlplane.util.tasks import BACKGROUND_SLICE, exhaust

# What arrives within this time, as the objects of one `kubectl apply` do, is one revision.
GATHER_FOR = 0.05
# Steady churn must not flush the history in seconds.
REVISIONS_A_SECOND, REVISIONS_AT_ONCE = 1, 30


class Recorder:
    def __init__(self, revision_selector: RevisionSelector, history: Log, role: Role) -> None:
        self._revision_selector, self._history, self._role = revision_selector, history, role
        self._changed: set[Key] = set()
        self._follows_cluster = self._has_held = False
        self._pin: Pin | None = None
        self._wake = asyncio.Event()
        revision_selector.current_revision.followers.append(self._changed)
        revision_selector.current_revision.on_note.append(self._wake.set)
        revision_selector.on_adopt.append(self._adopted)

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
        revision_selector = self._revision_selector
        await exhaust(revision_selector.current_revision.refresh(), BACKGROUND_SLICE)
        cluster = revision_selector.current_revision.snapshot
        if self._follows_cluster:
            versions = {key: cluster.objects.get(key) for key in self._changed}
            self._history.record(versions, time.time(), "Changed in the cluster")
        elif not (revision_selector.record.base or revision_selector.unreadable):
            cause = revision_selector.record.cause or "Resumed" if self._has_held else "Found at start"
            self._history.record_whole(cluster, time.time(), cause)
            self._follows_cluster = True
        self._changed.clear()

    def _adopted(self) -> None:
        revision_selector = self._revision_selector
        if revision_selector.record.base or revision_selector.unreadable:
            self._follows_cluster, self._has_held = False, True
        if (ids := revision_selector.record.revisions) and (
            snapshot := revision_selector.snapshots.get(ids[-1])
        ):
            record, history = revision_selector.record, self._history
            # Who froze routing as it was belongs in the history too.
            if record.pin not in (None, self._pin) and history.entries and history.tip.id == snapshot.id:
                if history.entries[-1].cause != record.cause:
                    history.record_event(time.time(), record.cause)
            else:
                history.record_whole(snapshot, time.time(), record.cause)
            self._pin = record.pin
        self._wake.set()
