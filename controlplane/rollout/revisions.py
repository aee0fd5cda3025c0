"""History, pins and rollouts as one part of a replica, and what an operator can ask of them."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

from controlplane.history import metrics as history_metrics
from controlplane.history.log import Log
from controlplane.history.redis_options import RedisOptions
from controlplane.history.versions import Snapshot
from controlplane.rollout import metrics
from controlplane.rollout.holdback import Holdback
from controlplane.rollout.keeper import Keeper
from controlplane.rollout.losses import PluginLoss
from controlplane.rollout.overlay import as_judged, overlaid
from controlplane.rollout.preview import preview
from controlplane.rollout.record import FORMAT, Pin, Record
from controlplane.rollout.recorder import Recorder
from controlplane.rollout.stages import Stages, retire
from controlplane.runtime.role import Role
from controlplane.runtime.tasks import essential

log = structlog.get_logger()


class Revisions:
    def __init__(
        self,
        holdback: Holdback,
        keeper: Keeper,
        stages: Stages,
        history: Log,
        role: Role,
        redis: RedisOptions | None = None,
    ) -> None:
        self.options = options = stages.options
        self.history = history
        self.holdback = holdback
        self.keeper = keeper
        self.recorder = Recorder(holdback, history, role)
        self.stages = stages
        self._parts: dict[str, Callable[[], Coroutine[Any, Any, object]]] = {
            "pin": self.keeper.run,
            "history": self.recorder.run,
            "rollout": self.stages.run if options.steps else lambda: retire(role, self.keeper),
        }
        self._redis_notices: Callable[[], list[str]] = list
        if redis:
            from controlplane.history.mirror import Mirror  # Its client is slow to import.

            mirror = Mirror(self.history, redis, role.may_write)
            role.on_change.append(mirror.wake)
            self._parts["redis"], self._redis_notices = mirror.run, mirror.notices
        self._export()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name, part in self._parts.items():
                tasks.create_task(essential(name, part()), name=name)

    @property
    def cluster(self) -> Snapshot:
        return self.holdback.ledger.snapshot

    @property
    def served_id(self) -> str:
        """Of what a proxy that joined now would get."""
        return self.holdback.record.base or self.cluster.id

    def find(self, id: str) -> Snapshot | None:
        if id == self.cluster.id:
            return self.cluster.copy()
        return self.holdback.snapshots.get(id) or self.history.find(id)

    async def plugin_losses(self, target: Snapshot) -> list[PluginLoss]:
        served = self.holdback.serving.objects
        if not any(key.kind in ("KongPlugin", "KongClusterPlugin") for key in served):
            return []
        newest, cluster = self.holdback.newest, self.cluster.copy()
        today = {key: as_judged(newest, key, target, cluster) for key in newest.objects}
        keys = list(today | target.objects)
        return (
            await preview(self.holdback, keys, lambda key: overlaid(key, today.get(key), target, cluster))
        ).losses

    async def pin(self, target: Snapshot, caller: str) -> None:
        pin = Pin(by=caller, time=round(time.time()))
        record = Record(format=FORMAT, base=target.id, pin=pin, cause=f"Rolled back by {caller}")
        await self.keeper.commit(self.keeper.stored, record, target)
        log.warning(
            "Rolled back: changes are held until `fleetgate resume`", revision=target.id, caller=caller
        )

    async def resume(self, caller: str) -> bool:
        """Lift the pin, and try again what was undone. Returns whether anything was held back."""
        before, is_unreadable = self.keeper.stored, bool(self.holdback.unreadable)
        if not (before.pin or before.undone or is_unreadable):
            return False
        after = Record(format=FORMAT, cause=f"Resumed by {caller}")
        if self.options.steps and not is_unreadable:
            after = after.model_copy(update={"base": before.base, "rollout": before.rollout})
        await self.keeper.commit(before, after)
        log.info("Resumed", caller=caller)
        return True

    def notices(self) -> list[str]:
        holdback, record, steps = self.holdback, self.holdback.record, self.options.steps
        notices = []
        if holdback.unreadable:
            notices.append(
                f"CONFIGURED PROXIES ARE LEFT ALONE, and get no new endpoints: {holdback.unreadable}. "
                "Run `fleetgate resume` or `fleetgate rollback`."
            )
        if pin := record.pin:
            base = holdback.overlay(record.base)
            count = f" Objects that differ in the cluster: {len(base.overrides):,}." if base else ""
            notices.append(
                f"Pinned to revision {record.base} by {pin.by} at {pin.date}, "
                f"until `fleetgate resume`.{count}"
            )
        if (rollout := record.rollout) and steps:
            step = min(max(rollout.step, 1), len(steps))
            notices.append(
                f"Rolling out revision {rollout.revision}: step {step} of {len(steps)} ({steps[step - 1]}), "
                f"on {len(rollout.proxies):,} of the proxies; {self.stages.progress or 'starting'}."
            )
        for undone in record.undone:
            keys = [str(key) for key in undone.digests]
            what = ", ".join(keys[:3]) + (f" and {len(keys) - 3:,} more" if keys[3:] else "")
            notices.append(
                f"The rollout of revision {undone.revision} was undone: {undone.cause}. "
                f"Held back until an edit or `fleetgate resume`: {what or 'every change'}."
            )
        if steps and (obstacle := self.keeper.forbidden or self.stages.obstacle):
            effect = "Changes are held back" if record.base else "Changes are not staged"
            notices.append(f"{effect}, since {obstacle}.")
        return notices + self._redis_notices()

    def _export(self) -> None:
        holdback = self.holdback
        history_metrics.REVISIONS.set_function(lambda: len(self.history.entries))
        history_metrics.BYTES.set_function(lambda: self.history.size)
        metrics.PIN_AGE.set_function(
            lambda: max(time.time() - it.time, 1) if (it := holdback.record.pin) else 0
        )
        metrics.UNREADABLE.set_function(lambda: bool(holdback.unreadable))
        metrics.STEP.set_function(lambda: max(it.step, 1) if (it := holdback.record.rollout) else 0)
        metrics.STEPS.set(len(self.options.steps))
        metrics.HALTED.set_function(lambda: bool(holdback.record.undone))
