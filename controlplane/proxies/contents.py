"""A config as a value: its entities' bytes by section and id, which can be compared with another's.

Successive configs share the buckets that did not change, so keeping one and comparing two are both cheap.
"""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

# A change sorts and joins one bucket, and the rest is copied in large pieces.
BUCKETS = 256


class EntityId(NamedTuple):
    section: str
    id: str


class Diff(NamedTuple):
    upserts: Mapping[EntityId, bytes]
    deletes: tuple[EntityId, ...] = ()


def bucket_number(id_: str) -> int:
    return zlib.crc32(id_.encode()) % BUCKETS


@dataclass(frozen=True, slots=True)
class Bucket:
    """Holds its fragments only as joined, in order of id, which halves the memory."""

    joined: bytes = field(default=b"", repr=False)  # With a comma after every fragment.
    ids: tuple[str, ...] = ()
    sizes: "array[int]" = field(default_factory=lambda: array("L"), compare=False)

    @classmethod
    def of(cls, fragments: Mapping[str, bytes | None]) -> "Bucket":
        in_order = {id_: text for id_ in sorted(fragments) if (text := fragments[id_])}
        texts = in_order.values()
        return cls(b",".join([*texts, b""]), tuple(in_order), array("L", map(len, texts)))

    def fragments(self) -> dict[str, bytes]:
        fragments, start = {}, 0
        for id_, size in zip(self.ids, self.sizes, strict=True):
            fragments[id_] = self.joined[start : start + size]
            start += size + 1
        return fragments


_EMPTY = Bucket()


@dataclass(frozen=True)
class Contents:
    """It has no empty bucket or section, so equal entities make equal values. It holds secrets."""

    sections: Mapping[str, Mapping[int, Bucket]] = field(default_factory=dict, repr=False)

    @cached_property
    def count(self) -> int:
        """Of its entities. Every proxy's task asks."""
        return sum(len(bucket.ids) for section in self.sections.values() for bucket in section.values())

    def entity(self, id_: EntityId) -> bytes | None:
        return self.bucket(id_.section, bucket_number(id_.id)).fragments().get(id_.id)

    def buckets(self, section: str) -> Iterator[Bucket]:
        """In the order in which they are joined."""
        return (bucket for _, bucket in sorted(self.sections.get(section, {}).items()))

    def diff(self, base: "Contents") -> Diff:
        """What turns `base` into this."""
        upserts: dict[EntityId, bytes] = {}
        deletes: list[EntityId] = []
        for section, ours, theirs in self.unshared(base):
            if ours == theirs:
                continue
            after, before = ours.fragments(), theirs.fragments()
            upserts |= {
                EntityId(section, id_): text for id_, text in after.items() if before.get(id_) != text
            }
            deletes += [EntityId(section, id_) for id_ in before if id_ not in after]
        return Diff(upserts, tuple(deletes))

    def unshared(self, other: "Contents") -> Iterator[tuple[str, Bucket, Bucket]]:
        """Each place where the two do not have one object: its section, our bucket and theirs."""
        for section in sorted(self.sections.keys() | other.sections.keys()):
            ours, theirs = self.sections.get(section, {}), other.sections.get(section, {})
            for number in () if ours is theirs else range(BUCKETS):
                if ours.get(number) is not theirs.get(number):
                    yield section, ours.get(number, _EMPTY), theirs.get(number, _EMPTY)

    def apply(self, diff: Diff) -> "Contents":
        edits: defaultdict[tuple[str, int], dict[str, bytes | None]] = defaultdict(dict)
        for (section, id_), text in {**dict.fromkeys(diff.deletes), **diff.upserts}.items():
            edits[section, bucket_number(id_)][id_] = text
        return self.with_buckets(
            {place: Bucket.of(self.bucket(*place).fragments() | edited) for place, edited in edits.items()}
        )

    def with_buckets(self, buckets: Mapping[tuple[str, int], Bucket]) -> "Contents":
        changed = {section: dict(self.sections.get(section, {})) for section in {each for each, _ in buckets}}
        for (section, number), bucket in buckets.items():
            if not bucket.ids:
                changed[section].pop(number, None)
            elif bucket != changed[section].get(number):
                changed[section][number] = bucket
        return Contents({name: section for name, section in {**self.sections, **changed}.items() if section})

    def bucket(self, section: str, number: int) -> Bucket:
        return self.sections.get(section, {}).get(number, _EMPTY)
