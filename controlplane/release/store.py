"""Follows the record in Kubernetes, and changes it. A decision takes effect only once it is stored."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NoReturn

import structlog

from controlplane.history.log import Log
from controlplane.history.versions import Snapshot
from controlplane.kube.barrier import Barrier
from controlplane.kube.errors import ApiError, ApiUnreachable
from controlplane.kube.leadership import Role
from controlplane.kube.state_document import StateDocument, Stored
from controlplane.release import state
from controlplane.release.copies import RevisionCopies
from controlplane.release.selector import RevisionSelector
from controlplane.release.state import NOTHING, ReleaseState, Unreadable
from controlplane.util.tasks import wait_at_most

log = structlog.get_logger()

DATA_KEY = "serving.json"
RETRY_AFTER = 1.0
RETRY_FORBIDDEN_AFTER = 60.0
COMPLAIN_EVERY = 60.0
_OBSTACLE = "pin"


class NotStored(Exception):
    """The message says why."""


class ReleaseStore:
    def __init__(
        self,
        document: StateDocument,
        copies: RevisionCopies,
        revision_selector: RevisionSelector,
        history: Log,
        role: Role,
        barrier: Barrier,
    ) -> None:
        self.stored = NOTHING
        self.forbidden = ""
        self.lost_candidate = ""  # Why the revision that is being rolled out cannot be read, if so.
        self._document, self._copies = document, copies
        self._revision_selector, self._history, self._role, self._barrier = (
            revision_selector,
            history,
            role,
            barrier,
        )
        self._version = ""
        self._snapshots: dict[str, Snapshot] = {}
        self._saved: set[str] = set()
        self._complained_at = -COMPLAIN_EVERY
        self._lock = asyncio.Lock()
        self._wake = asyncio.Event()
        role.on_change.append(self._leadership_changed)
        barrier.hold(_OBSTACLE, f"{document.key} has not been read yet")

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            watch = None
            while True:
                self._wake.clear()
                async with self._lock:
                    retry_after = await self._attempt()
                if not watch and self._role.has_read_decisions and not self.forbidden:
                    watch = tasks.create_task(self._document.watch(self._heard), name="pin watch")
                await wait_at_most(retry_after, self._wake)
        raise AssertionError("a task group never swallows the end of an endless loop")

    async def commit(
        self, before: ReleaseState, after: ReleaseState, snapshot: Snapshot | None = None
    ) -> None:
        """Replace the record if it is still `before`. `snapshot` is of a revision new in `after`."""
        async with self._lock:
            await self._write(before, after, snapshot)

    async def amend(
        self, change: Callable[[ReleaseState], ReleaseState], snapshot: Snapshot | None = None
    ) -> None:
        """For an operator's decision, which must not fail because a rollout's step was being stored."""
        async with self._lock:
            await self._write(self.stored, change(self.stored), snapshot)

    async def _write(self, before: ReleaseState, after: ReleaseState, snapshot: Snapshot | None) -> None:
        try:
            if snapshot:
                self._require(before)
                await self._copies.save(snapshot)
            self._require(before)
            self._version = await self._document.write(state.encode(after), self._version)
        except (ApiError, ApiUnreachable) as error:
            self._wake.set()
            raise NotStored(f"{self._document.key} could not be written: {error}") from None
        if snapshot:
            self._snapshots[snapshot.id] = snapshot
            self._saved.add(snapshot.id)
        await self._adopt(after)
        if set(before.revisions) - set(after.revisions) and self._role.may_write():
            # What this leaves behind, the next one removes.
            with contextlib.suppress(ApiError, ApiUnreachable):
                await self._copies.keep_only(after.revisions)

    def _require(self, before: ReleaseState) -> None:
        if not self._role.may_write():
            raise NotStored("this replica does not lead")
        if self.stored != before:
            raise NotStored("the pin or the rollout has changed meanwhile")

    def _heard(self, stored: Stored) -> None:
        # The watch may be behind our own writes, so it only prompts a read.
        if stored.version != self._version:
            self._wake.set()

    def _leadership_changed(self) -> None:
        if not self._role.is_informed or (self._role.may_write() and self._unsaved()):
            self._wake.set()

    async def _attempt(self) -> float | None:
        """Returns when to try again unprompted."""
        revision_selector, leads = self._revision_selector, self._role.is_leader()
        try:
            text, self._version = await self._document.read()
        except (ApiError, ApiUnreachable) as error:
            if not (isinstance(error, ApiError) and error.status == 403):
                if not self._role.has_read_decisions:
                    self._barrier.hold(_OBSTACLE, f"{self._document.key} cannot be read: {error}")
                return RETRY_AFTER
            if not self.forbidden:
                log.warning("Pins and rollouts need access to ConfigMaps", object=str(self._document.key))
            self.forbidden = f"{self._document.key} cannot be read: {error}"
        else:
            self.forbidden = ""
            try:
                await self._adopt(state.decode(text or "") if self._version else NOTHING)
            except Unreadable as error:
                self.stored = NOTHING
                revision_selector.adopt(NOTHING, {}, f"{self._document.key} cannot be read: {error}")
        self._barrier.lift(_OBSTACLE)
        self._role.note_decisions_read(as_leader=leads)
        self._complain()
        if self.forbidden:
            return RETRY_FORBIDDEN_AFTER
        is_saved = await self._save_copies()
        return RETRY_AFTER if revision_selector.unreadable or self.lost_candidate or not is_saved else None

    async def _adopt(self, record: ReleaseState) -> None:
        revision_selector, is_new = self._revision_selector, record != self.stored
        self.stored = record
        found = {id: snapshot for id in record.revisions if (snapshot := self._in_memory(id))}
        if is_new and len(found) < len(record.revisions):
            revision_selector.adopt(record, dict(found))
        faults = {}
        for id in record.revisions:
            try:
                if id not in found:
                    found[id] = await self._copies.load(id)
                    self._saved.add(id)
            except (Unreadable, ApiError, ApiUnreachable) as error:
                faults[id] = f"revision {id} cannot be read: {error}"
        self._snapshots = found
        self._saved &= found.keys()
        self.lost_candidate = faults.get(record.rollout.revision, "") if record.rollout else ""
        revision_selector.adopt(record, dict(found), faults.get(record.base, ""))
        if faults and is_new:
            self._wake.set()

    def _in_memory(self, id: str) -> Snapshot | None:
        cluster = self._revision_selector.current_revision.snapshot
        return self._snapshots.get(id) or (cluster.copy() if cluster.id == id else self._history.find(id))

    def _unsaved(self) -> list[Snapshot]:
        return [snapshot for id, snapshot in self._snapshots.items() if id not in self._saved]

    async def _save_copies(self) -> bool:
        """What came from memory may be missing in Kubernetes, where the next leader will look."""
        try:
            for snapshot in self._unsaved():
                if self._role.may_write():
                    await self._copies.save(snapshot)
                    self._saved.add(snapshot.id)
        except (ApiError, ApiUnreachable):
            return False
        return True

    def _complain(self) -> None:
        now = asyncio.get_running_loop().time()
        if self._revision_selector.unreadable and now - self._complained_at >= COMPLAIN_EVERY:
            self._complained_at = now
            log.error(
                "Configured proxies are left alone, and get no new endpoints, until `fleetgate resume` or "
                "`fleetgate rollback`",
                cause=self._revision_selector.unreadable,
            )
