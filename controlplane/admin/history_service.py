"""fleetgate.v1.HistoryService, as the replica that answers sees it."""

import asyncio
import heapq
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from google.protobuf.descriptor import ServiceDescriptor
from grpc import StatusCode

from controlplane.admin import differences, previews
from controlplane.admin.calls import CALLER, Refusal
from controlplane.admin.replica import Replica
from controlplane.admin.v1 import history_pb2 as pb
from controlplane.history.versions import Snapshot, changes_between
from controlplane.release.service import ReleaseService
from controlplane.release.store import NotStored

NAMED_CHANGES = 10
SHORTEST_ID = 4


class HistoryService:
    descriptor: ClassVar[ServiceDescriptor] = pb.DESCRIPTOR.services_by_name["HistoryService"]

    def __init__(self, replica: Replica, releases: ReleaseService) -> None:
        self._replica, self._releases = replica, releases
        # Each translates every object anew, which at scale takes seconds and much memory.
        self._previewing, self._changing = asyncio.Lock(), asyncio.Lock()

    async def list_history(self, request: pb.ListHistoryRequest) -> pb.ListHistoryResponse:
        await self._catch_up()
        releases, reply = self._releases, pb.ListHistoryResponse()
        served: str | None = releases.served_id
        for entry in itertools.islice(reversed(releases.history.entries), request.limit or None):
            named = heapq.nsmallest(NAMED_CHANGES, entry.changes)
            message = reply.entries.add(
                id=entry.id,
                cause=entry.cause,
                objects=entry.objects,
                changes=[differences.summary(key, entry.changes[key]) for key in named],
                change_count=len(entry.changes),
            )
            message.time.FromMilliseconds(int(entry.time * 1000))
            if entry.id == served:
                message.served, message.pinned, served = (
                    True,
                    bool(releases.revision_selector.record.pin),
                    None,
                )
        return reply

    async def diff(self, request: pb.DiffRequest) -> pb.DiffResponse:
        await self._catch_up()
        releases, entries = self._releases, self._releases.history.entries
        is_held = releases.served_id != releases.cluster.id
        default = "served" if is_held or request.to_revision or len(entries) < 2 else entries[-2].id
        before, after = (
            self._find(request.from_revision or default),
            self._find(request.to_revision or "cluster"),
        )
        changes = await differences.described(changes_between(before.objects, after.objects))
        return pb.DiffResponse(from_id=before.id, to_id=after.id, changes=changes)

    async def preview(self, request: pb.PreviewRequest) -> pb.PreviewResponse:
        await self._catch_up()
        async with self._previewing:
            reply = await previews.of_manifests(self._replica.engine, request.manifests)
        if self._releases.revision_selector.record.pin:
            reply.caveats.append(
                "A revision is pinned, so routing changes would wait for `fleetgate resume`."
            )
        return reply

    async def rollback(self, request: pb.RollbackRequest) -> pb.RollbackResponse:
        releases = self._releases
        async with self._changing:
            await self._require_lead()
            target = self._find(request.revision)
            served = releases.find(releases.served_id) or releases.cluster
            changes = await differences.described(changes_between(served.objects, target.objects), diffs=0)
            losses = differences.losses(await releases.plugin_losses(target))
            if pinned := request.force or not losses:
                with _storing():
                    await releases.pin(target, CALLER.get())
        return pb.RollbackResponse(id=target.id, pinned=pinned, plugin_losses=losses, changes=changes)

    async def resume(self, request: pb.ResumeRequest) -> pb.ResumeResponse:
        async with self._changing:
            await self._require_lead()
            with _storing():
                return pb.ResumeResponse(resumed=await self._releases.resume(CALLER.get()))

    async def _catch_up(self) -> None:
        self._replica.require_whole_view()
        await self._releases.recorder.flush()

    async def _require_lead(self) -> None:
        await self._catch_up()
        engine = self._replica.engine
        if not engine.role.may_write():
            why = (
                "This replica is a shadow"
                if engine.role.is_shadow
                else "No Fleetgate that can be called leads"
            )
            raise Refusal(StatusCode.FAILED_PRECONDITION, f"{why}, so nothing can be changed.")
        if gaps := engine.reconciler.obstacles():
            raise Refusal(StatusCode.UNAVAILABLE, f"No config can be built just now: {'; '.join(gaps)}.")

    def _find(self, name: str) -> Snapshot:
        releases, name = self._releases, name.strip().lower()
        name = {"served": releases.served_id, "cluster": releases.cluster.id}.get(name, name)
        if len(name) < SHORTEST_ID:
            message = f"Give at least {SHORTEST_ID} characters of an id that `fleetgate history` lists."
            raise Refusal(StatusCode.INVALID_ARGUMENT, message)
        known = {
            releases.cluster.id,
            *releases.revision_selector.snapshots,
            *(it.id for it in releases.history.entries),
        }
        ids = sorted(id for id in known if id.startswith(name))
        if len(ids) > 1:
            raise Refusal(StatusCode.INVALID_ARGUMENT, f"{name} could be any of {', '.join(ids)}.")
        if not ids or not (snapshot := releases.find(ids[0])):
            message = f"There is no revision {name[:40]!r}. `fleetgate history` lists those that are kept."
            raise Refusal(StatusCode.NOT_FOUND, message)
        return snapshot


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except NotStored as error:
        message = f"It could not be recorded: {error}. `fleetgate status` shows what is in force."
        raise Refusal(StatusCode.UNAVAILABLE, message) from None
