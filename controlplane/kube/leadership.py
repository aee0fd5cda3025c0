"""What this replica may do just now. A standby runs everything, and may neither push nor write."""

import asyncio
from collections.abc import Callable
from typing import Protocol


class Election(Protocol):
    on_change: list[Callable[[], None]]
    obstacle: str  # What keeps this replica from standing.

    def is_leader(self) -> bool: ...

    async def run(self) -> None: ...


class Role:
    def __init__(
        self, election: Election | None, *, is_shadow: bool = False, is_sidecar: bool = False
    ) -> None:
        """With no election, a replica that is no shadow leads."""
        self.is_shadow = is_shadow
        self.is_sidecar = is_sidecar
        # Set once every object has been listed, translated and reviewed.
        self.synced = asyncio.Event()
        self.has_read_decisions = False
        self.on_change: list[Callable[[], None]] = []
        # Each says whether something has yet to be done before this replica may push or write.
        self.must_wait: list[Callable[[], bool]] = []
        self._election = election
        self._has_read_as_leader = False
        if election:
            election.on_change.append(self.note_change)

    def is_leader(self) -> bool:
        return self._election.is_leader() if self._election else not self.is_shadow

    @property
    def is_informed(self) -> bool:
        """Whether it has heard of every pin and rollout that an earlier leader decided on."""
        return self._has_read_as_leader or (self.has_read_decisions and not self.is_leader())

    @property
    def may_act(self) -> bool:
        return not self.is_shadow and self.is_informed and not any(each() for each in self.must_wait)

    def may_write(self) -> bool:
        return self.synced.is_set() and self.is_leader() and self.may_act

    def note_synced(self) -> None:
        self.synced.set()
        self.note_change()

    def note_decisions_read(self, *, as_leader: bool) -> None:
        """`as_leader` is whether it led when the reading began."""
        was_informed = self.is_informed
        self.has_read_decisions = True
        self._has_read_as_leader |= as_leader and self.is_leader()
        if not was_informed:
            self.note_change()

    def note_change(self) -> None:
        self._has_read_as_leader &= self.is_leader()
        for notify in self.on_change:
            notify()
