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
from controlplane.history.export import Export, export
from controlplane.history.versions import Snapshot, changes_between
from controlplane.release.rollback_check import RollbackCheck, check_rollback
from controlplane.release.service import ReleaseService
from controlplane.release.store import NotStored
from controlplane.util.tasks import exhaust

NAMED_CHANGES = 10
SHORTEST_ID = 4
LONGEST_CLAIM = 100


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
            checked_base = None if request.force else releases.release_store.stored.base
            check, reply = await self._check(target)
            if request.force or not (check.losses or check.strands_routes):
                with _storing():
                    await releases.pin(target, _caller(request.claimed_caller), checked_base)
                reply.pinned = True
            elif not (check.losses or request.reads_no_backend):
                raise Refusal(StatusCode.FAILED_PRECONDITION, _stranding(target, check))
        return reply

    async def check_rollback(self, request: pb.CheckRollbackRequest) -> pb.CheckRollbackResponse:
        await self._catch_up()
        async with self._previewing:
            _, reply = await self._check(self._find(request.revision))
        return pb.CheckRollbackResponse(rollback=reply)

    async def export(self, request: pb.ExportRequest) -> pb.ExportResponse:
        await self._catch_up()
        snapshot, result = self._find(request.revision), Export([], [])
        await exhaust(export(snapshot, request.namespace, self._replica.watches.api_version, result))
        if request.namespace and not result.manifests:
            message = f"Revision {snapshot.id} has no object in the namespace {request.namespace[:63]!r}."
            raise Refusal(StatusCode.NOT_FOUND, message)
        return pb.ExportResponse(id=snapshot.id, manifests=result.manifests, caveats=result.caveats)

    async def resume(self, request: pb.ResumeRequest) -> pb.ResumeResponse:
        async with self._changing:
            await self._require_lead()
            with _storing():
                caller = _caller(request.claimed_caller)
                was_held_back = await self._releases.resume(caller)
                # Last, so that a resume which is refused has let no deletion through.
                was_held = await self._replica.engine.deletions.resume(caller)
                return pb.ResumeResponse(resumed=was_held_back or was_held)

    async def _check(self, target: Snapshot) -> tuple[RollbackCheck, pb.RollbackResponse]:
        releases = self._releases
        served = releases.find(releases.served_id) or releases.cluster
        check = await check_rollback(releases.revision_selector, served, target)
        return check, pb.RollbackResponse(
            id=target.id,
            changes=await differences.described(check.changes, diffs=0),
            plugin_losses=differences.losses(check.losses),
            no_backend=differences.findings(check.no_backend),
            problems=differences.findings(check.problems),
        )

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


def _caller(claim: str) -> str:
    """Plain text on loopback admits anyone, so there the client's own word is all there is."""
    caller, claim = CALLER.get(), "".join(filter(str.isprintable, claim[:LONGEST_CLAIM])).strip()
    return f"{caller} (unverified: {claim})" if caller == "loopback" and claim else caller


def _stranding(target: Snapshot, check: RollbackCheck) -> str:
    found = [f"{each.key}: {each.cause}" for each in check.no_backend if each.breaks]
    listed = "; ".join(found[:5]) + (f"; and {len(found) - 5:,} more" if found[5:] else "")
    return f"Revision {target.id} would leave routes with no backend. To go ahead, add --force. {listed}."


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except NotStored as error:
        message = f"It could not be recorded: {error}. `fleetgate status` shows what is in force."
        raise Refusal(StatusCode.UNAVAILABLE, message) from None
