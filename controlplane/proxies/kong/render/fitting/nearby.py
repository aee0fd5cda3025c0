"""Finds the routes of a large host whose paths could overlap another's, without reading the rest."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class PathIndex(Generic[T]):
    def __init__(self) -> None:
        self._at: dict[str, dict[T, None]] = {}
        # Sorted. By band, so that a search below a catch-all does not meet every path above it.
        self._paths: dict[int, list[str]] = {}

    def add(self, item: T, band: int, paths: set[str]) -> None:
        for path in paths:
            self._at.setdefault(path, {})[item] = None
            insort(self._paths.setdefault(band, []), path)

    def remove(self, item: T, band: int, paths: set[str]) -> None:
        for path in paths:
            del self._at[path][item]
            if not self._at[path]:
                del self._at[path]
            del self._paths[band][bisect_left(self._paths[band], path)]

    def near(self, path: str, band: int, direction: int) -> Iterator[T]:
        """At least those on a start of the path, and on longer ones in this band or beyond it."""
        found = {path[:length] for length in range(len(path) + 1)}
        for own_band, paths in self._paths.items():
            at = bisect_left(paths, path) if (own_band - band) * direction >= 0 else len(paths)
            while at < len(paths) and paths[at].startswith(path):
                found.add(paths[at])
                at += 1
        for each in found:
            yield from self._at.get(each, ())
