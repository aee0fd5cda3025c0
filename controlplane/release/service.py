"""History, pins and rollouts as one part of a replica, and what an operator can ask of them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

import structlog

from controlplane.history import metrics as history_metrics
from controlplane.history.log import Log
from controlplane.history.redis_options import RedisOptions
from controlplane.history.versions import Snapshot
from controlplane.kube.leadership import Role
from controlplane.kube.state_document import StateDocument
from controlplane.release import metrics
from controlplane.release.history_archive import HistoryArchive
from controlplane.release.recorder import Recorder
from controlplane.release.rights import PinRights
from controlplane.release.rollout import RolloutController, retire
from controlplane.release.selector import RevisionSelector
from controlplane.release.state import FORMAT, Pin, ReleaseState
from controlplane.release.store import NotStored, ReleaseStore
from controlplane.util.tasks import essential

log = structlog.get_logger()

REVIEW_PORTS_EVERY = 1.0


class ReleaseService:
    def __init__(
        self,
        revision_selector: RevisionSelector,
        release_store: ReleaseStore,
        rollout_controller: RolloutController,
        history: Log,
        role: Role,
        redis: RedisOptions | None = None,
        history_record: StateDocument | None = None,
        rights: PinRights | None = None,
    ) -> None:
        self.options = options = rollout_controller.options
        self.history = history
        self.revision_selector = revision_selector
        self.release_store = release_store
        self.recorder = Recorder(revision_selector, history, role)
        self.rollout_controller = rollout_controller
        self._parts: dict[str, Callable[[], Coroutine[Any, Any, object]]] = {
            "pin": self.release_store.run,
            "history": self.recorder.run,
            "former ports": lambda: self._record_former_ports(role),
            "rollout": self.rollout_controller.run
            if options.steps
            else lambda: retire(role, self.release_store),
        }
        self._notices: list[Callable[[], list[str]]] = []
        if redis:
            from controlplane.history.replicator import RedisReplicator  # Its client is slow to import.

            replicator = RedisReplicator(self.history, redis, role.may_write)
            role.on_change.append(replicator.wake)
            self._parts["redis"] = replicator.run
            self._notices.append(replicator.notices)
        elif history_record:
            archive = HistoryArchive(self.history, history_record, role.may_write)
            role.on_change.append(archive.wake)
            self._parts["history archive"] = archive.run
            self._notices.append(archive.notices)
        if rights:
            self._parts["rights"] = lambda: rights.run(role)
            self._notices.append(rights.notices)
        self._export()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name, part in self._parts.items():
                tasks.create_task(essential(name, part()), name=name)

    async def _record_former_ports(self, role: Role) -> NoReturn:
        while True:
            await asyncio.sleep(REVIEW_PORTS_EVERY)
            record, needed = self.revision_selector.record, self.revision_selector.review_former_ports()
            if needed != record.former_ports and role.may_write():
                with contextlib.suppress(NotStored):
                    await self.release_store.commit(
                        record, record.model_copy(update={"former_ports": needed})
                    )

    @property
    def cluster(self) -> Snapshot:
        return self.revision_selector.current_revision.snapshot

    @property
    def served_id(self) -> str:
        """Of what a proxy that joined now would get."""
        return self.revision_selector.record.base or self.cluster.id

    def find(self, id: str) -> Snapshot | None:
        if id == self.cluster.id:
            return self.cluster.copy()
        return self.revision_selector.snapshots.get(id) or self.history.find(id)

    async def pin(self, target: Snapshot, caller: str, checked_base: str | None = None) -> None:
        """With `checked_base`, only while that is the record's base: leaving another may lose more."""

        def pinned(before: ReleaseState) -> ReleaseState:
            if checked_base not in (None, before.base):
                raise NotStored("another revision has come to be served meanwhile")
            return record

        pin = Pin(by=caller, time=round(time.time()))
        record = ReleaseState(format=FORMAT, base=target.id, pin=pin, cause=f"Rolled back by {caller}")
        await self.release_store.amend(pinned, target)
        log.warning(
            "Rolled back: changes are held until `fleetgate resume`", revision=target.id, caller=caller
        )

    async def resume(self, caller: str) -> bool:
        """Lift the pin, and try again what was undone. Returns whether anything was held back."""

        def resumed(before: ReleaseState) -> ReleaseState:
            if any(each not in stored.undone for each in before.undone):
                raise NotStored("another rollout has been undone meanwhile")
            after = ReleaseState(format=FORMAT, cause=f"Resumed by {caller}")
            if self.options.steps and not self.revision_selector.unreadable:
                return after.model_copy(update={"base": before.base, "rollout": before.rollout})
            return after

        stored = self.release_store.stored
        if not (stored.pin or stored.undone or self.revision_selector.unreadable):
            return False
        await self.release_store.amend(resumed)
        log.info("Resumed", caller=caller)
        return True

    def notices(self) -> list[str]:
        revision_selector, record, steps = (
            self.revision_selector,
            self.revision_selector.record,
            self.options.steps,
        )
        notices = []
        if revision_selector.unreadable:
            notices.append(
                f"CONFIGURED PROXIES ARE LEFT ALONE, and get no new endpoints: "
                f"{revision_selector.unreadable}. "
                "Run `fleetgate resume` or `fleetgate rollback`."
            )
        if pin := record.pin:
            base = revision_selector.overlay(record.base)
            count = f" Objects that differ in the cluster: {len(base.overrides):,}." if base else ""
            notices.append(
                f"Pinned to revision {record.base} by {pin.by} at {pin.date}, "
                f"until `fleetgate resume`.{count}"
            )
        if (rollout := record.rollout) and steps:
            step = min(max(rollout.step, 1), len(steps))
            notices.append(
                f"Rolling out revision {rollout.revision}: step {step} of {len(steps)} ({steps[step - 1]}), "
                f"on {len(rollout.proxies):,} of the proxies; "
                f"{self.rollout_controller.progress or 'starting'}."
            )
        if stuck := self.rollout_controller.stuck:
            notices.append(
                f"The rollout has failed, and holds up all changes: {stuck}. Edit one of its objects, or run "
                "`fleetgate rollback cluster` and `fleetgate resume`."
            )
        for undone in record.undone:
            keys = [str(key) for key in undone.digests]
            what = ", ".join(keys[:3]) + (f" and {len(keys) - 3:,} more" if keys[3:] else "")
            notices.append(
                f"The rollout of revision {undone.revision} was undone: {undone.cause}. "
                f"Held back until an edit or `fleetgate resume`: {what or 'every change'}."
            )
        if steps and (obstacle := self.release_store.forbidden or self.rollout_controller.obstacle):
            effect = "Changes are held back" if record.base else "Changes are not staged"
            notices.append(f"{effect}, since {obstacle}.")
        return notices + [notice for more in self._notices for notice in more()]

    def _export(self) -> None:
        revision_selector = self.revision_selector
        history_metrics.REVISIONS.set_function(lambda: len(self.history.entries))
        history_metrics.BYTES.set_function(lambda: self.history.size)
        metrics.PIN_AGE.set_function(
            lambda: max(time.time() - it.time, 1) if (it := revision_selector.record.pin) else 0
        )
        metrics.UNREADABLE.set_function(lambda: bool(revision_selector.unreadable))
        metrics.STEP.set_function(lambda: max(it.step, 1) if (it := revision_selector.record.rollout) else 0)
        metrics.STEPS.set(len(self.options.steps))
        metrics.HALTED.set_function(
            lambda: bool(revision_selector.record.undone or self.rollout_controller.stuck)
        )
