"""What is being served if not the newest objects, and the text that this is stored as.

Format 1 of the record is `ReleaseState` as JSON. Format 1 of a revision is gzip of lines:
`{"format":1}`, and then one manifest on each.
"""

import gzip
import zlib
from datetime import UTC, datetime

import orjson
from pydantic import Field, ValidationError

from controlplane.history.versions import Snapshot, StoredObject
from controlplane.resources.base import Frozen, Key
from controlplane.resources.core import ServicePort

FORMAT = 1
DAMAGED_COPY = "its copy in Kubernetes is damaged"
_HEAD = orjson.dumps({"format": FORMAT})


class Unreadable(Exception):
    """The message is the end of a sentence."""


class Pin(Frozen):
    by: str
    time: float = Field(ge=0, lt=2**37)  # Seconds since 1970.

    @property
    def date(self) -> str:
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Rollout(Frozen):
    revision: str
    step: int = 0  # From 1, once proxies are chosen.
    proxies: tuple[str, ...] = ()  # Their ids.


class Undone(Frozen):
    revision: str
    cause: str
    # What the rollout changed: each object, and its digest or "" if it was deleted. Empty if too many.
    objects: tuple[tuple[str, str, str, str], ...] = ()

    @property
    def digests(self) -> dict[Key, str]:
        return {Key(kind, namespace, name): digest for kind, namespace, name, digest in self.objects}

    def stands(self, cluster: Snapshot) -> bool:
        """Whether the cluster still asks for the very change that was undone."""
        if not self.objects:
            return self.revision == cluster.id
        found = ((cluster.objects.get(key), digest) for key, digest in self.digests.items())
        return all((version.digest if version else "") == digest for version, digest in found)


class FormerPort(Frozen):
    namespace: str
    service: str
    port: ServicePort

    @property
    def key(self) -> Key:
        return Key("Service", self.namespace, self.service)


class ReleaseState(Frozen):
    format: int
    # The pinned revision, or else the last good one. Empty when proxies get the newest objects.
    base: str = ""
    pin: Pin | None = None
    rollout: Rollout | None = None
    undone: tuple[Undone, ...] = ()
    cause: str = ""  # For the history.
    former_ports: tuple[FormerPort, ...] = ()  # That these revisions still ask for.

    @property
    def revisions(self) -> list[str]:
        return [id for id in (self.base, self.rollout.revision if self.rollout else "") if id]


NOTHING = ReleaseState(format=FORMAT)


def encode(record: ReleaseState) -> str:
    return record.model_dump_json(by_alias=True, exclude_defaults=True)


def decode(text: str) -> ReleaseState:
    try:
        if (format := orjson.loads(text)["format"]) > FORMAT:
            raise Unreadable(f"its format is {format}, and this release reads up to {FORMAT}")
        return ReleaseState.model_validate_json(text)
    except (ValidationError, ValueError, LookupError, TypeError):
        raise Unreadable("it is damaged") from None


def pack(snapshot: Snapshot) -> bytes:
    lines = [_HEAD, *(version.text for _, version in sorted(snapshot.objects.items()))]
    return gzip.compress(b"\n".join(lines), compresslevel=4, mtime=0)


def unpack(packed: bytes, id: str) -> Snapshot:
    snapshot = Snapshot()
    try:
        # Unlike gzip's own reader, this ignores a part that is left over from an earlier, longer copy.
        head, *lines = zlib.decompressobj(wbits=31).decompress(packed).split(b"\n")
        if (format := orjson.loads(head)["format"]) > FORMAT:
            raise Unreadable(f"its format is {format}, and this release reads up to {FORMAT}")
        for line in lines:
            version = StoredObject.of_text(line)
            snapshot.put(version.key(), version)
    except (zlib.error, ValueError, LookupError, TypeError, AttributeError):
        raise Unreadable(DAMAGED_COPY) from None
    if snapshot.id != id:
        raise Unreadable(DAMAGED_COPY)
    return snapshot
