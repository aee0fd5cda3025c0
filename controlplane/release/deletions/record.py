"""What the leader stores so that another can tell what has gone since, and can go on holding it.

Format 1 of the record is `DeletionRecord` as JSON. Format 1 of its copy is gzip of lines: `{"format":1}`, and
then on each the fields of one `Kept`, with a `manifest` for its resource.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import orjson
from pydantic import Field

from controlplane.release.deletions.kept import KEPT_KINDS, Kept
from controlplane.release.state import DAMAGED_COPY, Unreadable
from controlplane.resources.base import Frozen, Key
from controlplane.resources.kinds import BY_NAME, manifest_of, parse

FORMAT = 1
DATA_KEY = "deletions.json"
_HEAD = orjson.dumps({"format": FORMAT})


class Flags(Frozen):
    """Those that decide which routes are ours."""

    ingress_class: str = ""
    controller_name: str = ""
    others: str = ""  # A digest.


class Hold(Frozen):
    time: float = Field(ge=0, lt=2**37)  # Seconds since 1970.
    routes: dict[str, int]  # That each fleet would have lost.

    @property
    def date(self) -> str:
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%dT%H:%M:%SZ}"


class DeletionRecord(Frozen):
    format: int
    routes: dict[str, int] = Field(default_factory=dict)  # The most that each fleet has had of late.
    flags: Flags = Flags()
    hold: Hold | None = None
    # Two copies are written in turn, so that the record always names a whole one.
    slot: str = ""
    digest: str = ""
    held_digest: str = ""  # Of the objects in it that are held.


NOTHING = DeletionRecord(format=FORMAT)


def encode(record: DeletionRecord) -> str:
    return record.model_dump_json(by_alias=True, exclude_defaults=True)


def decode(text: str) -> DeletionRecord:
    try:
        if (format := orjson.loads(text)["format"]) > FORMAT:
            raise Unreadable(f"its format is {format}, and this release reads up to {FORMAT}")
        return DeletionRecord.model_validate_json(text)
    except (ValueError, LookupError, TypeError):
        raise Unreadable("it is damaged") from None


def line_of(kept: Kept) -> bytes:
    if kept.resource.key.kind not in KEPT_KINDS:
        raise ValueError(f"{kept.resource.key} is never stored")
    fields = {
        "manifest": manifest_of(kept.resource),
        "routes": dict(kept.routes),
        "guards": dict(kept.guards),
        "uses": [list(key) for key in kept.uses],
        "inPlaceOf": kept.in_place_of,
    }
    given = {name: value for name, value in fields.items() if value or value == ""}
    # orjson hands back its whole working buffer; a copy is only as large as the text.
    return bytes(memoryview(orjson.dumps(given, option=orjson.OPT_SORT_KEYS)))


def digest_of_lines(lines: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:16]


def pack(lines: list[bytes], into: bytearray) -> Iterator[None]:
    """Yields after each object."""
    gzip = zlib.compressobj(4, wbits=31)
    into += gzip.compress(_HEAD)
    for line in lines:
        into += gzip.compress(b"\n" + line)
        yield
    into += gzip.flush()


def unpack(packed: bytes, digest: str, into: dict[Key, Kept], *, only_held: bool) -> Iterator[None]:
    """Yields after each object. Raises `Unreadable`."""
    try:
        # Unlike gzip's own reader, this ignores a part that is left over from an earlier, longer copy.
        head, *lines = zlib.decompressobj(wbits=31).decompress(packed).split(b"\n")
        if head != _HEAD or digest_of_lines(lines) != digest:
            raise Unreadable(DAMAGED_COPY)
        for fields in map(orjson.loads, lines):
            manifest = fields["manifest"]
            if manifest["kind"] in KEPT_KINDS and ("inPlaceOf" in fields or not only_held):
                resource = parse(BY_NAME[manifest["kind"]], manifest)
                uses = tuple(Key(*each) for each in fields.get("uses", ()))
                into[resource.key] = Kept(
                    resource,
                    fields.get("routes", {}),
                    fields.get("guards", {}),
                    uses,
                    fields.get("inPlaceOf"),
                )
            yield
    except (zlib.error, ValueError, LookupError, TypeError, AttributeError):
        raise Unreadable(DAMAGED_COPY) from None
