"""The revisions in memory: the newest one whole, and for each the changes that led to it."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from controlplane.history.versions import Change, Snapshot, StoredObject, changes_between
from controlplane.resources.base import Key

# What one change is taken to cost, beside the text of the version that it replaced.
CHANGE_BYTES = 200


class Limits(NamedTuple):
    revisions: int = 500
    bytes: int = 64 * 2**20  # Of what the newest revision does not hold.


@dataclass(frozen=True, slots=True)
class LogEntry:
    id: str
    time: float  # Seconds since 1970.
    cause: str
    objects: int
    changes: Mapping[Key, Change]  # From the entry before. Empty for the first that there ever was.


class Log:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.entries = deque[LogEntry]()  # Oldest first.
        self.tip = Snapshot()
        self.past: dict[str, StoredObject] = {}  # The versions that entries replaced, by digest.
        self.size = 0
        self.on_entry: list[Callable[[], None]] = []
        self._uses = Counter[str]()

    def record(self, versions: Mapping[Key, StoredObject | None], time: float, cause: str) -> None:
        """Add a revision that differs from the newest by these, unless it does not differ."""
        changes = {}
        for key, version in versions.items():
            if self.tip.objects.get(key) != version:
                after = self.past.get(version.digest, version) if version else None
                changes[key] = Change(self.tip.put(key, after), after)
        if changes or not self.entries:
            self._append(time, cause, changes if self.entries else {})

    def record_whole(self, snapshot: Snapshot, time: float, cause: str) -> None:
        if not self.entries:
            self.tip = snapshot.copy()
            self._append(time, cause, {})
        elif snapshot.id != self.tip.id:
            changes = changes_between(self.tip.objects, snapshot.objects)
            self.record({key: change.after for key, change in changes.items()}, time, cause)

    def record_event(self, time: float, cause: str) -> None:
        """Add an entry for a decision that changed no object."""
        self._append(time, cause, {})

    def find(self, id: str) -> Snapshot | None:
        index = next((at for at, entry in reversed(list(enumerate(self.entries))) if entry.id == id), None)
        return None if index is None else self.at(index)

    def at(self, index: int) -> Snapshot:
        snapshot = self.tip.copy()
        for entry in reversed(list(self.entries)[index + 1 :]):
            for key, change in entry.changes.items():
                snapshot.put(key, change.before)
        return snapshot

    def versions(self) -> Iterator[StoredObject]:
        yield from self.tip.objects.values()
        yield from self.past.values()

    def restore(self, oldest: Snapshot, entries: list[LogEntry]) -> None:
        """Add entries from elsewhere. `oldest` is the content of the first."""
        first = entries[0]
        if self.entries:
            self.record_whole(oldest, first.time, first.cause)
        else:
            self.tip = oldest.copy()
            self._append(first.time, first.cause, first.changes)
        for entry in entries[1:]:
            if entry.changes:
                versions = {key: change.after for key, change in entry.changes.items()}
                self.record(versions, entry.time, entry.cause)
            else:
                self.record_event(entry.time, entry.cause)

    def merge(self, other: "Log") -> None:
        """Take the other's word for the time that it covers, and keep what we saw before and after."""
        if not other.entries:
            return
        ours, first, last = list(self.entries), other.entries[0], other.entries[-1]
        start, end = self._place_of(first)[0], self._place_of(last)[1]
        parts = [(self.at(0), ours[:start]), (other.at(0), list(other.entries)), (self.at(end), ours[end:])]
        tip, self.tip = self.tip, Snapshot()
        while self.entries:
            self._drop_oldest()
        for oldest, entries in parts:
            if entries:
                self.restore(oldest, entries)
        if ours:
            self.record_whole(tip, max(ours[-1].time, last.time), ours[-1].cause)

    def _place_of(self, entry: LogEntry) -> tuple[int, int]:
        """How many of our entries precede it, and how many do not follow it. Clocks differ, ids do not."""
        same = [
            (abs(each.time - entry.time), at) for at, each in enumerate(self.entries) if each.id == entry.id
        ]
        if same and min(same)[0] < 60:
            return min(same)[1], min(same)[1] + 1
        earlier = sum(each.time < entry.time for each in self.entries)
        return earlier, earlier

    def _append(self, time: float, cause: str, changes: Mapping[Key, Change]) -> None:
        self.entries.append(LogEntry(self.tip.id, time, cause, len(self.tip.objects), changes))
        self.size += CHANGE_BYTES * len(changes)
        for before, _ in changes.values():
            if before:
                self._uses[before.digest] += 1
                if before.digest not in self.past:
                    self.past[before.digest] = before
                    self.size += len(before.text)
        # However large a mistake is, the revision before it stays.
        while len(self.entries) > self.limits.revisions or (
            self.size > self.limits.bytes and len(self.entries) > 2
        ):
            self._drop_oldest()
        for notify in self.on_entry:
            notify()

    def _drop_oldest(self) -> None:
        changes = self.entries.popleft().changes
        self.size -= CHANGE_BYTES * len(changes)
        for before, _ in changes.values():
            if before:
                self._uses[before.digest] -= 1
                if not self._uses[before.digest]:
                    del self._uses[before.digest], self.past[before.digest]
                    self.size -= len(before.text)
