"""The contents of a series' last configs, so that a delta can start from one that another replica sent."""

from collections import deque
from typing import NamedTuple

from controlplane.proxies.contents import Contents

MOST_BASES, MOST_BYTES = 128, 8 * 2**20
_TABLES = 8 * 2**10  # About what a base takes beside its entities.


class _Base(NamedTuple):
    hash: str
    contents: Contents
    cost: int = 0  # The bytes that the next one does not share.


class RecentBases:
    def __init__(self) -> None:
        self._bases = deque[_Base]()
        self._bytes = 0

    @property
    def size(self) -> int:
        return self._bytes + _TABLES * len(self._bases)

    def get(self, hash: str) -> Contents | None:
        return next((each.contents for each in reversed(self._bases) if each.hash == hash), None)

    def add(self, hash: str, contents: Contents) -> None:
        if self._bases:
            last = self._bases.pop()
            cost = sum(len(own.joined) for _, own, _ in last.contents.unshared(contents))
            if last.hash != hash:
                self._bases.append(last._replace(cost=cost))
                self._bytes += cost
        self._bases.append(_Base(hash, contents))
        while len(self._bases) > MOST_BASES or self._bytes > MOST_BYTES:
            self._bytes -= self._bases.popleft().cost
