"""A config's body as the buckets that it is made of. Joining them would copy it all at each change."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from controlplane.proxies.contents import Contents

OPENING = b'{"_format_version":"3.0"'


def section_pieces(contents: Contents, section: str) -> list[bytes]:
    joined = [bucket.joined for bucket in contents.buckets(section)]
    return [b',"%b":[' % section.encode(), *joined[:-1], joined[-1][:-1], b"]"]


@dataclass(frozen=True)
class Pieces:
    """A `Payload`."""

    pieces: tuple[bytes, ...] = field(repr=False)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, part: slice, /) -> bytes:
        start, stop, _ = part.indices(len(self))
        if start >= stop:
            return b""
        first, end = bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)
        pieces: list[bytes | memoryview] = list(self.pieces[first:end])
        pieces[-1] = memoryview(pieces[-1])[: stop - self._starts[end - 1]]
        pieces[0] = memoryview(pieces[0])[start - self._starts[first] :]
        return b"".join(pieces)

    def __bytes__(self) -> bytes:
        return b"".join(self.pieces)

    @cached_property
    def _starts(self) -> list[int]:
        """Of each piece, and of what would follow the last."""
        return list(accumulate(map(len, self.pieces), initial=0))
