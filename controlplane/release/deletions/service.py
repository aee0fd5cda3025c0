"""The report and the guard as one part of a replica."""

from dataclasses import dataclass

import structlog

from controlplane.release.deletions.falls import Announce, FallWatch
from controlplane.release.deletions.guard import DeletionGuard
from controlplane.release.deletions.store import DeletionStore
from controlplane.resources.base import Key

log = structlog.get_logger()


@dataclass(eq=False)
class DeletionService:
    falls: FallWatch
    # Both are None without --hold-deletions.
    guard: DeletionGuard | None = None
    store: DeletionStore | None = None

    def __post_init__(self) -> None:
        if self.guard:
            self.guard.on_resume.append(self.falls.expect)
            self.guard.on_recall.append(self.falls.recall)

    @property
    def is_holding(self) -> bool:
        return bool(self.guard and (self.guard.hold or self.guard.standstill))

    def announce_by(self, announce: Announce) -> None:
        self.falls.on_fall.append(announce)
        if self.guard:
            self.guard.on_hold.append(announce)

    def holds(self, key: Key) -> bool:
        """Whether what is served for it is not what the cluster has."""
        return bool(self.guard and self.guard.holdings.stands_in_for(key))

    def held(self, fleet: str) -> int:
        return self.guard.hold.routes.get(fleet, 0) if self.guard and self.guard.hold else 0

    def notices(self) -> list[str]:
        """The guard's own are among those of the gates."""
        unsaved = self.store and self.store.unsaved
        return self.falls.notices() + [f"A hold would not survive a restart, since {unsaved}."] * bool(
            unsaved
        )

    async def resume(self, caller: str) -> bool:
        """Let go of what is held, and end the report. Returns whether anything was held."""
        was_held = bool(self.store and await self.store.resume())
        self.falls.accept()
        if was_held:
            log.warning("A held deletion was let through", caller=caller)
        return was_held
