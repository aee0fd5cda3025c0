"""Keeps the record of broken objects in a ConfigMap, so that every replica builds the same bytes."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import structlog

from controlplane.kube.barrier import Barrier
from controlplane.kube.errors import ApiError, ApiUnreachable
from controlplane.kube.pacing import RateLimiter
from controlplane.kube.state_document import StateDocument, Stored
from controlplane.rejections import metrics, record
from controlplane.rejections.tracker import RejectionTracker

log = structlog.get_logger()

DATA_KEY = "broken-objects.json"
RETRY_AFTER = 2.0
RETRY_FORBIDDEN_AFTER = 60.0
_OBSTACLE = "broken objects"
_EMPTY, _ = record.encode({})


class RejectionStore:
    """No config is built until it has been read, or found to be forbidden."""

    def __init__(
        self,
        document: StateDocument,
        limiter: RateLimiter,
        barrier: Barrier,
        rejections: RejectionTracker,
        may_write: Callable[[], bool],
    ) -> None:
        self._document = document
        self._key = document.key
        self._limiter = limiter
        self._barrier = barrier
        self._rejections = rejections
        self._may_write = may_write
        self._text: str | None = None  # None until it is read, and while it is not ours to replace.
        self._version = ""
        self._is_read = False
        self._complaint = ""
        self._wake = asyncio.Event()
        rejections.on_record.append(self.wake)
        barrier.hold(_OBSTACLE, f"{self._key} has not been read yet")

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> NoReturn:
        await self._wait_for_access()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._document.watch(self._read, self._explain), name="broken objects watch")
            while True:
                await self._wake.wait()
                self._wake.clear()
                await self._save()

    async def _wait_for_access(self) -> None:
        while True:
            try:
                await self._document.read()
                return
            except (ApiError, ApiUnreachable) as error:
                if not _is_forbidden(error):
                    self._explain(f"{self._key} cannot be read: {error}")
                    await asyncio.sleep(RETRY_AFTER)
                    continue
                self._complain(f"grant list, watch, create and update on configmaps there: {error}")
                self._go_ahead()
                await asyncio.sleep(RETRY_FORBIDDEN_AFTER)

    def _explain(self, reason: str | None) -> None:
        if reason and not self._is_read:
            self._barrier.hold(_OBSTACLE, reason)

    def _go_ahead(self) -> None:
        self._is_read = True
        self._barrier.lift(_OBSTACLE)

    def _read(self, stored: Stored) -> None:
        self._version = stored.version
        self._text = text = _EMPTY if stored.text is None else stored.text
        try:
            self._rejections.adopt(record.decode(text))
        except record.NewerFormat as error:
            self._text = None
            self._complain(f"{error}; it is left as it is")
        except ValueError as error:
            log.error("The record of broken objects is damaged", object=str(self._key), cause=str(error))
        self._go_ahead()
        self.wake()

    async def _save(self) -> None:
        if self._text is None or not self._may_write():
            return
        text, left_out = record.encode(self._rejections.record(), self._rejections.labels())
        if text != self._text:
            await self._limiter.acquire()
            if not self._may_write():
                return
            try:
                self._text, self._version = text, await self._document.write(text, self._version)
            except (ApiError, ApiUnreachable) as error:
                # A conflict only means that the watch has yet to bring the newer version.
                if not (isinstance(error, ApiError) and error.status == 409):
                    self._complain(str(error))
                await asyncio.sleep(RETRY_FORBIDDEN_AFTER if _is_forbidden(error) else RETRY_AFTER)
                self.wake()
                return
        self._complain(f"{left_out} entries do not fit in {record.MAX_BYTES:,} bytes" if left_out else "")

    def _complain(self, cause: str) -> None:
        metrics.UNSAVED.set(bool(cause))
        if cause and cause != self._complaint:
            log.error(
                "Broken objects are not being recorded, so a restart may drop their last accepted versions",
                object=str(self._key),
                cause=cause,
            )
        self._complaint = cause


def _is_forbidden(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status == 403
