"""Without Redis, hands the history from one leader to the next in a ConfigMap. Nothing waits for this task.

A leader merges what it finds with what it saw itself. It writes now and then, and once more as it stops.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NoReturn

import structlog

from controlplane.history import archive_format
from controlplane.history.log import Log, LogEntry
from controlplane.kube.errors import ApiError, ApiUnreachable
from controlplane.kube.state_document import StateDocument

log = structlog.get_logger()

DATA_KEY = "history.gz"
SAVE_EVERY = 60.0
# How long a stopping leader tries to write. It gives up the Lease meanwhile, so the next goes on reading.
LAST_WRITE_WITHIN = 3.0
READ_AGAIN_AFTER = (0.25, 0.5, 1.0, LAST_WRITE_WITHIN)


class HistoryArchive:
    def __init__(self, history: Log, document: StateDocument, leads: Callable[[], bool]) -> None:
        self._history, self._document, self._leads = history, document, leads
        self._version: str | None = None  # Of the document that is merged. None unless this replica leads.
        self._saved: LogEntry | None = None
        self._is_foreign = False
        self._obstacle = ""
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    def notices(self) -> list[str]:
        return [f"The history will not outlive this replica: {self._obstacle}."] if self._obstacle else []

    async def run(self) -> NoReturn:
        try:
            while True:
                self._wake.clear()
                if self._leads():
                    await self._lead()
                else:
                    if self._version is not None:
                        await asyncio.sleep(1)  # Losing the lead may be the first sign of stopping.
                    self._version, self._obstacle = None, ""
                    await self._wake.wait()
        except asyncio.CancelledError:
            if self._version is not None:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(LAST_WRITE_WITHIN):
                        await self._attempt(saves=True)
            raise

    async def _lead(self) -> None:
        await self._attempt(saves=False)
        for delay in READ_AGAIN_AFTER:
            await asyncio.sleep(delay)
            await self._attempt(saves=False)
        while self._leads():
            self._wake.clear()
            try:
                async with asyncio.timeout(SAVE_EVERY):
                    await self._wake.wait()
            except TimeoutError:
                await self._attempt(saves=self._leads())

    async def _attempt(self, *, saves: bool) -> None:
        entries = self._history.entries
        if saves and not (entries and entries[-1] is not self._saved):
            return
        try:
            await self._merge()
            if saves and not self._is_foreign:
                await self._save()
        except (ApiError, ApiUnreachable) as error:
            self._complain(f"{self._document.key} cannot be kept: {error}")

    async def _merge(self) -> None:
        text, version = await self._document.read()
        if version != self._version:
            self._is_foreign = False
            try:
                if text:
                    known = {each.digest: each for each in self._history.versions()}
                    theirs, is_damaged = await asyncio.to_thread(
                        archive_format.decode, text, known, self._history.limits
                    )
                    if is_damaged:
                        log.warning("Some of the stored history is damaged", object=str(self._document.key))
                    self._history.merge(theirs)
            except archive_format.LaterFormat as error:
                self._is_foreign = True
                self._complain(f"{self._document.key} is left as it is, since {error}")
            self._version = version
        if not self._is_foreign and not self._saved:
            self._obstacle = ""

    async def _save(self) -> None:
        tip, entries = dict(self._history.tip.objects), list(self._history.entries)
        text, kept = await asyncio.to_thread(archive_format.encode, tip, entries)
        if kept:
            self._version = await self._document.write(text, self._version or "")
        self._saved = entries[-1]
        if kept < min(len(entries), 2):
            self._complain("it is too large for a ConfigMap, and needs --redis-url")
        else:
            self._obstacle = ""

    def _complain(self, obstacle: str) -> None:
        if obstacle != self._obstacle:
            log.warning("The history will not outlive this replica", cause=obstacle)
        self._obstacle = obstacle
