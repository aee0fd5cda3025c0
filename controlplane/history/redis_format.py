"""The history as Redis holds it.

Format 1 is three keys under `PREFIX:v1:`.

- `objects`, a hash: each version's manifest, under its digest.
- `tip`, a hash: the digest of each object in the newest revision, under `kind/namespace/name`.
- `log`, a list, oldest first: JSON with `format`, `id`, `time`, `cause`, `objects` and `changes`. The last
  gives for each `kind/namespace/name` its digest before and after, or null where it has none.

Digests and ids are checked on reading, so damage is never taken for history.
"""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from controlplane.history.log import Limits, Log, LogEntry
from controlplane.history.versions import Change, Snapshot, StoredObject
from controlplane.resources.base import Key

FORMAT = 1


class Keys(NamedTuple):
    objects: str
    tip: str
    log: str

    @classmethod
    def under(cls, prefix: str) -> "Keys":
        return cls(*(f"{prefix}:v{FORMAT}:{name}" for name in cls._fields))


class Stored(NamedTuple):
    objects: Mapping[bytes, bytes]
    tip: Mapping[bytes, bytes]
    log: list[bytes]


def field_of(key: Key) -> str:
    return "/".join(key)


def encode(entry: LogEntry) -> bytes:
    changes = {
        field_of(key): [version.digest if version else None for version in change]
        for key, change in entry.changes.items()
    }
    fields = {"id": entry.id, "time": entry.time, "cause": entry.cause, "objects": entry.objects}
    return orjson.dumps({"format": FORMAT, **fields, "changes": changes}, option=orjson.OPT_SORT_KEYS)


def decode(stored: Stored, known: Mapping[str, StoredObject], limits: Limits) -> tuple[Log, bool]:
    """The revisions that are sound, and whether any damage was seen. `known` versions stand in for lost ones.

    Each revision is reached from the one after it, so none that is older than a damaged one can be read.
    """
    read = {digest: StoredObject.of_text(text) for digest, text in stored.objects.items()}
    is_damaged = any(digest != version.digest.encode() for digest, version in read.items())
    versions = {version.digest: version for version in read.values()} | dict(known)
    entries: list[LogEntry] = []
    snapshot = Snapshot()
    try:
        for field, digest in stored.tip.items():
            snapshot.put(key := Key(*field.decode().split("/")), _version_of(key, versions[digest.decode()]))
        for text in reversed(stored.log):
            entry = _entry(text, versions)
            if entry.id != _undone(snapshot, entries[-1].changes if entries else {}):
                raise ValueError("the content is not that of the id")
            entries.append(entry)
    except (ValueError, LookupError, TypeError, AttributeError):
        is_damaged = True
    log = Log(limits)
    if entries:
        if snapshot.id != entries[-1].id:
            for key, change in entries[-1].changes.items():
                snapshot.put(key, change.after)
        if snapshot.id == entries[-1].id:
            log.restore(snapshot, entries[::-1])
    return log, is_damaged or (bool(stored.tip) and not entries)


def _undone(snapshot: Snapshot, changes: Mapping[Key, Change]) -> str:
    for key, change in changes.items():
        if snapshot.objects.get(key) != change.after:
            raise ValueError("a change does not lead to its revision")
    for key, change in changes.items():
        snapshot.put(key, change.before)
    return snapshot.id


def _entry(text: bytes, versions: Mapping[str, StoredObject]) -> LogEntry:
    fields = orjson.loads(text)
    if fields["format"] != FORMAT or not 0 <= fields["time"] < 2**37:
        raise ValueError("it is not an entry")
    changes = {}
    for field, digests in fields["changes"].items():
        key = Key(*field.split("/"))
        changes[key] = Change(*(_version_of(key, versions[digest]) if digest else None for digest in digests))
    return LogEntry(
        str(fields["id"]), float(fields["time"]), str(fields["cause"]), int(fields["objects"]), changes
    )


def _version_of(key: Key, version: StoredObject) -> StoredObject:
    """An id is made of digests alone, so it does not vouch for the names that they are filed under."""
    if version.key() != key:
        raise ValueError("an object is filed under another's name")
    return version
