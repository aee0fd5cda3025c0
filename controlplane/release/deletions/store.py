"""Keeps what is served, and what is held, in ConfigMaps: the leader writes them and the others follow."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NoReturn, Protocol

import structlog

from controlplane.building.builder import Builder
from controlplane.kube.barrier import Barrier
from controlplane.kube.errors import ApiError, ApiUnreachable
from controlplane.kube.leadership import Role
from controlplane.kube.state_document import StateDocument, Stored
from controlplane.release.deletions import record as records
from controlplane.release.deletions.falls import clock
from controlplane.release.deletions.guard import DeletionGuard
from controlplane.release.deletions.kept import KEPT_KINDS, ROUTE_KINDS, UNTRANSLATED_KINDS, Kept, is_parent
from controlplane.release.deletions.record import NOTHING, DeletionRecord
from controlplane.release.state import Unreadable
from controlplane.release.store import NotStored
from controlplane.resources.base import Key, Resource
from controlplane.util.tasks import exhaust, wait_at_most

log = structlog.get_logger()

# The copy holds every routing object, so under churn it is written this often. A hold is written at once.
SAVE_EVERY = 10.0
GATHER_FOR = 1.0
RETRY_AFTER = 1.0
# For losses to age out of the record, and for a role that has been given its rights since.
LOOK_AGAIN_AFTER = 60.0
_OBSTACLE = "deletions"


class PackedCopies(Protocol):
    async def put(self, id: str, packed: bytes) -> None: ...

    async def get(self, id: str) -> bytes: ...


class DeletionStore:
    def __init__(
        self,
        document: StateDocument,
        copies: PackedCopies,
        guard: DeletionGuard,
        builder: Builder,
        role: Role,
        barrier: Barrier,
    ) -> None:
        self.unsaved = ""  # Why the record is behind, if it is.
        self._document, self._copies, self._guard = document, copies, guard
        self._builder, self._role, self._barrier = builder, role, barrier
        self._stored: DeletionRecord | None = None  # None while it is not known.
        self._version = ""
        self._held_digest = ""  # Of what the guard holds, as far as the record has it.
        self._lines: dict[Key, tuple[tuple[object, ...], Kept, bytes]] = {}
        self._save_at: float | None = None
        self._saved_at = -SAVE_EVERY
        self._lock = asyncio.Lock()
        self._wake = asyncio.Event()
        guard.on_news.append(self._save_soon)
        role.on_change.append(self._wake.set)
        barrier.hold(_OBSTACLE, f"{document.key} has not been read yet")

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            watch = None
            while True:
                self._wake.clear()
                async with self._lock:
                    pause = await (self._lead() if self._guard.is_briefed else self._follow())
                if not watch and self._stored:
                    watch = tasks.create_task(self._document.watch(self._heard), name="deletions watch")
                await wait_at_most(pause, self._wake)
        raise AssertionError("a task group never swallows the end of an endless loop")

    async def resume(self) -> bool:
        """Returns whether anything was held. Raises `NotStored`."""
        async with self._lock:
            guard = self._guard
            if not (guard.hold or guard.standstill):
                return False
            try:
                # With no copy named, a leader that came now would not find the routes missing.
                self._version = (await self._document.read()).version
                if self._version:
                    await self._write(NOTHING)
            except (ApiError, ApiUnreachable) as error:
                # A role that may not write has stored no hold either.
                if not (_is_forbidden(error) and not self._held_digest):
                    self._stored = None
                    self._save_soon(is_urgent=True)
                    raise NotStored(f"{self._document.key} could not be written: {error}") from None
            guard.resume()
            return True

    def _heard(self, stored: Stored) -> None:
        if stored.version != self._version:
            if self._guard.is_in_office:
                self._stored = None  # Unless this is the late echo of our own write, it has to be put right.
                self._save_soon(is_urgent=False)
            self._wake.set()

    def _save_soon(self, is_urgent: bool) -> None:
        at = clock() if is_urgent else max(clock() + GATHER_FOR, self._saved_at + SAVE_EVERY)
        if self._save_at is None or at < self._save_at:
            self._save_at = at
            self._wake.set()

    async def _follow(self) -> float | None:
        """Returns when to go on unprompted."""
        guard, takes_office = self._guard, self._role.is_leader() and self._role.synced.is_set()
        record, served, pause = NOTHING, None, None
        try:
            record = await self._read()
            if record.held_digest != self._held_digest or (guard.holdings.held and not record.hold):
                guard.adopt(record.hold, await self._load(record, only_held=True) if record.hold else {})
                self._held_digest = record.held_digest
            else:
                guard.update_hold(record.hold)
            guard.stand_still("")
            if takes_office and record.slot and guard.may_lack_routes_of(record):
                served = await self._load_served(record)
        except Unreadable as error:
            # The leader may have written the copy anew while it was being read.
            with suppress(ApiError, ApiUnreachable):
                if (await self._document.read()).version != self._version:
                    return 0
            guard.stand_still(f"{self._document.key} may name a held deletion, and cannot be read: {error}")
            pause = LOOK_AGAIN_AFTER
        except (ApiError, ApiUnreachable) as error:
            if not _is_forbidden(error):
                if _OBSTACLE in self._barrier.obstacles:
                    self._barrier.hold(_OBSTACLE, f"{self._document.key} cannot be read: {error}")
                return RETRY_AFTER
            self._complain(str(error))
            pause = LOOK_AGAIN_AFTER
        self._barrier.lift(_OBSTACLE)
        if takes_office and self._role.is_leader():
            guard.take_office(record, served)
        return pause

    async def _read(self) -> DeletionRecord:
        text, self._version = await self._document.read()
        self._stored = NOTHING
        self._stored = records.decode(text or "") if self._version else NOTHING
        return self._stored

    async def _load(self, record: DeletionRecord, *, only_held: bool) -> dict[Key, Kept]:
        found: dict[Key, Kept] = {}
        packed = await self._copies.get(record.slot)
        await exhaust(records.unpack(packed, record.digest, found, only_held=only_held))
        return found

    async def _load_served(self, record: DeletionRecord) -> dict[Key, Kept]:
        try:
            return await self._load(record, only_held=False)
        except Unreadable as error:
            log.error("What was deleted while no replica led cannot be held", cause=str(error))
            self._stored = record.model_copy(update={"digest": ""})
            return {}

    async def _lead(self) -> float | None:
        if self._save_at is None:
            return None
        if self._save_at > clock():
            return self._save_at - clock()
        if not (self._guard.is_settled and self._role.may_write()):
            return RETRY_AFTER if self._guard.standstill else GATHER_FOR / 20
        self._save_at, self._saved_at = None, clock()
        try:
            await self._save()
        except (ApiError, ApiUnreachable) as error:
            self._stored = None
            if not (isinstance(error, ApiError) and error.status == 409):
                self._complain(str(error))
            self._save_at = clock() + (LOOK_AGAIN_AFTER if _is_forbidden(error) else RETRY_AFTER)
        else:
            self._complain("")
            guard = self._guard
            if self._save_at is None and (
                guard.losses.earlier or guard.peaks.highest() != guard.peaks.present
            ):
                self._save_at = clock() + LOOK_AGAIN_AFTER
        return 0

    async def _save(self) -> None:
        guard = self._guard
        guard.losses.expire()
        hold, held, routes = guard.hold, dict(guard.holdings.held), guard.peaks.highest()
        lines: dict[Key, bytes] = {}
        await exhaust(self._gather(held, dict(guard.losses.earlier), lines))
        ordered = [lines[key] for key in sorted(lines)]
        record = DeletionRecord(
            format=records.FORMAT,
            routes=routes,
            flags=guard.flags,
            hold=hold,
            digest=records.digest_of_lines(ordered),
            held_digest=records.digest_of_lines(lines[key] for key in sorted(held)) if hold else "",
        )
        if self._stored is None:
            with suppress(Unreadable):
                await self._read()
        stored = self._stored or NOTHING
        slot = stored.slot
        if record.digest != stored.digest:
            slot = "b" if slot == "a" else "a"
            await exhaust(records.pack(ordered, packed := bytearray()))
            if not self._role.may_write():
                return
            await self._copies.put(slot, bytes(packed))
        record = record.model_copy(update={"slot": slot})
        if record != stored and self._role.may_write():
            await self._write(record)

    async def _write(self, record: DeletionRecord) -> None:
        self._version = await self._document.write(records.encode(record), self._version)
        self._stored, self._held_digest = record, record.held_digest

    def _gather(
        self, held: Mapping[Key, Kept], earlier: Mapping[Key, Kept], lines: dict[Key, bytes]
    ) -> Iterator[None]:
        """What is served, and what a deletion that is under way would have to bring back."""
        builder, losses = self._builder, self._guard.losses
        known, self._lines, used = self._lines, {}, set[Key]()
        objects = {key: each for key, each in builder.objects.items() if key.kind in KEPT_KINDS}
        # Routes go first, since they say which Services matter.
        keys = objects.keys() | held.keys() | earlier.keys()
        for key in sorted(keys, key=lambda key: key.kind not in ROUTE_KINDS):
            yield
            outcomes = builder.outcomes(key).values()
            # A route that is still served counts as it is now, with any guard that it has been given since.
            kept = held.get(key) or (None if key.kind in ROUTE_KINDS else earlier.get(key))
            if not (kept or outcomes or key in used or key in earlier or _is_ambient(objects[key], builder)):
                continue
            sources = (kept, objects.get(key), losses.global_guards, *outcomes)
            if (entry := known.get(key)) is None or entry[0] != sources:
                if (kept := kept or losses.published(key) or losses.earlier.get(key)) is None:
                    continue
                entry = sources, kept, records.line_of(kept)
            self._lines[key], lines[key] = entry, entry[2]
            used.update(entry[1].uses)

    def _complain(self, cause: str) -> None:
        if cause and not self.unsaved:
            log.error("A hold would not survive a restart", object=str(self._document.key), cause=cause)
        self.unsaved = cause and f"{self._document.key} cannot be kept: {cause}"


async def retire(document: StateDocument, role: Role) -> NoReturn:
    """With the guard off the record goes stale, and must hold nothing when it is next turned on."""
    changed = asyncio.Event()
    role.on_change.append(changed.set)
    while True:
        await changed.wait()
        changed.clear()
        with suppress(ApiError, ApiUnreachable):
            if role.may_write():
                text, version = await document.read()
                if version and text != records.encode(NOTHING):
                    await document.write(records.encode(NOTHING), version)
                await asyncio.Future()


def _is_ambient(resource: Resource, builder: Builder) -> bool:
    """Whether routes may depend on it, though it has no outcome and is in no outcome's `uses`."""
    kind = resource.key.kind
    is_proxy_service = kind == "Service" and is_parent(resource, builder.options)
    return is_proxy_service or kind in UNTRANSLATED_KINDS


def _is_forbidden(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status == 403
