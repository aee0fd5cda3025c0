"""Sends the difference between each object's status and what it should be."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn, Protocol

import structlog

from controlplane.kube import answers
from controlplane.kube.client import Api, ApiError, ApiUnreachable, Manifest
from controlplane.kube.store import Observed, Store, observed_of
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME
from controlplane.status import metrics
from controlplane.status.conditions import Json
from controlplane.status.tracker import StatusTracker
from controlplane.util.bugs import describe_bug

log = structlog.get_logger()

WORKERS = 8
# Also the fastest that we would answer a controller that keeps undoing our writes.
RECHECK_AFTER = 1.0
FIRST_RETRY, LAST_RETRY = 0.5, 30.0


class Paths(Protocol):
    def path(self, key: Key) -> str: ...

    def api_version(self, kind: str) -> str: ...


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Writer:
    """Status is computed right before it is sent, so a backlog holds names, never stale answers."""

    def __init__(
        self,
        api: Api,
        paths: Paths,
        store: Store,
        status_tracker: StatusTracker,
        *,
        may_write: Callable[[], bool],
        is_translated: Callable[[Key], bool],
    ) -> None:
        self._api = api
        self._paths = paths
        self._store = store
        self._status_tracker = status_tracker
        self._work_queue = status_tracker.work_queue
        self._may_write = may_write
        self._is_translated = is_translated
        self._conflicted: set[Key] = set()
        self._retry_delays: dict[Key, float] = {}
        store.on_status.append(self._status_changed)
        metrics.BACKLOG.set_function(self._work_queue.__len__)

    def check_everything(self) -> None:
        for key in self._store.observed:
            self._work_queue.add_to_backlog(key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for number in range(WORKERS):
                tasks.create_task(self._work(), name=f"status writer {number}")

    def _status_changed(self, key: Key) -> None:
        if key in self._conflicted:
            self._work_queue.add(key)
        elif self._may_write():
            self._work_queue.add_after(key, RECHECK_AFTER)

    async def _work(self) -> NoReturn:
        while True:
            key = await self._work_queue.take()
            try:
                await self._reconcile(key)
            finally:
                self._work_queue.done(key)
            await asyncio.sleep(0)

    async def _reconcile(self, key: Key) -> None:
        self._conflicted.discard(key)
        delay = self._retry_delays.pop(key, 0.0)
        if self._difference(key) is None:
            return
        await self._api.limiter.acquire()
        if (difference := self._difference(key)) is None:
            return
        observed, status = difference
        try:
            reply = answers.expect(answers.Object, await self._send(key, observed, status))
        except (ApiError, ApiUnreachable) as error:
            self._failed(key, observed, error, delay)
            return
        metrics.WRITES.labels("written").inc()
        if self._store.observed.get(key) is observed:
            self._store.observed[key] = observed_of(reply)

    def _difference(self, key: Key) -> tuple[Observed, Json] | None:
        observed = self._store.observed.get(key)
        if observed is None or not self._may_write():
            return None
        if not self._is_translated(key):
            self._work_queue.add_after(key, RECHECK_AFTER)
            return None
        stored = observed.status
        try:
            status = self._status_tracker.desired(key, stored, timestamp())
        except Exception as error:
            # Others write to this status too, and what they leave there must not stop every other's.
            metrics.WRITES.labels("failed").inc()
            log.error("Cannot work out a status", object=str(key), cause=describe_bug(error))
            return None
        return None if status == stored or not self._may_write() else (observed, status)

    async def _send(self, key: Key, observed: Observed, status: Json) -> Manifest:
        path = f"{self._paths.path(key)}/status"
        metadata = {"name": key.name, "resourceVersion": observed.resource_version}
        if not BY_NAME[key.kind].custom:
            # A PUT to a built-in kind's status would replace its labels and annotations too.
            return await self._api.request("PATCH", path, body={"metadata": metadata, "status": status})
        # KIC's role may update these, but not patch them.
        body = {"apiVersion": self._paths.api_version(key.kind), "kind": key.kind, "metadata": metadata}
        return await self._api.request("PUT", path, body=body | {"status": status})

    def _failed(self, key: Key, observed: Observed, error: ApiError | ApiUnreachable, delay: float) -> None:
        code = error.status if isinstance(error, ApiError) else None
        metrics.WRITES.labels("conflict" if code == 409 else "failed").inc()
        if code == 409 and self._store.observed.get(key) is not observed:
            self._work_queue.add(key)
            return
        if code == 409:
            self._conflicted.add(key)
        elif code != 404 and not delay:
            log.warning("Cannot write a status; retrying", object=str(key), cause=str(error))
        self._retry_delays[key] = min(max(2 * delay, FIRST_RETRY), LAST_RETRY)
        self._work_queue.add_after(key, self._retry_delays[key])
