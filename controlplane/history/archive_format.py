"""The history as one ConfigMap holds it.

Format 1 is base64 of gzip of lines. The first is `{"format":1,"tip":N,"past":M}`. Then come the N manifests
of the newest revision, the M that only earlier ones have, and the entries as `redis_format` has them.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from itertools import chain

import orjson

from controlplane.history import redis_format
from controlplane.history.log import Limits, Log, LogEntry
from controlplane.history.versions import Objects, StoredObject

FORMAT = 1
# A ConfigMap holds 1 MiB.
MAX_CHARACTERS = 1_000_000
MAX_UNPACKED_BYTES = 256 * 2**20


class LaterFormat(Exception):
    pass


def encode(tip: Objects, entries: Sequence[LogEntry]) -> tuple[str, int]:
    """The text, and how many of the newest entries fit in it. That may be none."""
    newest = [version.text for _, version in sorted(tip.items())]
    if (
        len(text := _packed(newest, entries)) > MAX_CHARACTERS
        and len(_packed(newest, entries[-1:])) > MAX_CHARACTERS
    ):
        return "", 0
    while len(text) > MAX_CHARACTERS:
        entries = entries[len(entries) // 2 :]
        text = _packed(newest, entries)
    return text, len(entries)


def _packed(newest: list[bytes], entries: Sequence[LogEntry]) -> str:
    known = set(newest)
    versions = (it for entry in entries for change in entry.changes.values() for it in change if it)
    past = [text for text in dict.fromkeys(it.text for it in versions) if text not in known]
    head = orjson.dumps({"format": FORMAT, "tip": len(newest), "past": len(past)})
    # Line by line, or each save would leave the heap larger by the whole history.
    packer = zlib.compressobj(4, wbits=31)
    packed = bytearray(packer.compress(head))
    for line in chain(newest, past, map(redis_format.encode, entries)):
        packed += packer.compress(b"\n" + line)
    return b64encode(packed + packer.flush()).decode()


def decode(text: str, known: Mapping[str, StoredObject], limits: Limits) -> tuple[Log, bool]:
    """The revisions that are sound, and whether any damage was seen. Raises `LaterFormat`.

    The result shares the `known` versions, so that a new leader does not hold its history twice.
    """
    try:
        first, *lines = (
            zlib.decompressobj(wbits=31).decompress(b64decode(text), MAX_UNPACKED_BYTES).split(b"\n")
        )
        head = orjson.loads(first)
        if head["format"] > FORMAT:
            raise LaterFormat(f"its format is {head['format']}, and this release reads up to {FORMAT}")
        count = head["tip"] + head["past"]
        versions = [known.get(it.digest, it) for it in map(StoredObject.of_text, lines[:count])]
        tip = {redis_format.field_of(it.key()).encode(): it.digest.encode() for it in versions[: head["tip"]]}
    except (zlib.error, ValueError, LookupError, TypeError):
        return Log(limits), True
    del lines[:count]
    stored = redis_format.Stored({}, tip, lines)
    return redis_format.decode(stored, {each.digest: each for each in versions}, limits)
