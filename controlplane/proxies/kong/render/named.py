"""The config of a live Kong, which takes any hash as its name. So a change need not read all the bytes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from controlplane.proxies.contents import BUCKETS, Bucket, Contents
from controlplane.proxies.kong.render.pieces import OPENING, Pieces, section_pieces
from controlplane.proxies.renderer import Rendered

_DIGEST_SIZE = 16


@dataclass(frozen=True)
class UnjoinedBody:
    contents: Contents
    size: int

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return bytes(self._pieces)

    def __getitem__(self, part: slice, /) -> bytes:
        return self._pieces[part]

    @cached_property
    def _pieces(self) -> Pieces:
        pieces = (
            each for name in sorted(self.contents.sections) for each in section_pieces(self.contents, name)
        )
        return Pieces((OPENING, *pieces, b"}"))


class _Section(NamedTuple):
    buckets: Mapping[int, Bucket]
    digests: tuple[bytes, ...] = (bytes(_DIGEST_SIZE),) * BUCKETS
    digest: bytes = b""
    size: int = 0  # Of its buckets.

    def with_buckets(self, buckets: Mapping[int, Bucket]) -> "_Section":
        digests, size = list(self.digests), self.size
        for number in buckets.keys() | self.buckets.keys():
            if (new := buckets.get(number)) is not (old := self.buckets.get(number)):
                digests[number] = _digest(new.joined) if new else bytes(_DIGEST_SIZE)
                size += (len(new.joined) if new else 0) - (len(old.joined) if old else 0)
        return _Section(buckets, tuple(digests), _digest(b"".join(digests)), size)


@dataclass
class Namer:
    """A config's hash is a digest of its sections' digests, and each of those is one of its buckets'."""

    _sections: dict[str, _Section] = field(default_factory=dict)

    def rendered(self, contents: Contents) -> Rendered:
        sections = {}
        for name, buckets in sorted(contents.sections.items()):
            last = self._sections.get(name) or _Section({})
            sections[name] = last if last.buckets is buckets else last.with_buckets(buckets)
        self._sections = sections
        hash = _digest(
            b"".join(b"%b:%b" % (name.encode(), each.digest) for name, each in sections.items())
        ).hex()
        # A section's closing bracket takes the place of its last comma.
        size = len(OPENING) + sum(len(f',"{name}":[') + each.size for name, each in sections.items()) + 1
        return Rendered(UnjoinedBody(contents, size), hash, hash, contents)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_SIZE]
