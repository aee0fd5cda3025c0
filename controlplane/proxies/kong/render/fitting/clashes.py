"""What the owners of two routes are told where the router cannot keep them in order."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route
from controlplane.proxies.kong.render.fitting.listeners import Stray
from controlplane.proxies.kong.render.fitting.overlap import example
from controlplane.resources.base import Key

# A catch-all can be at odds with every other object.
_MOST_FOR_AN_OBJECT = 5


class Clash(NamedTuple):
    is_minor: bool  # False if a route was cut back for lack of a guard, which its owner must hear first.
    message: str
    owners: tuple[Key, Key]


def clash(
    dialect: Dialect, rightful: Route, taker: Route, at: str | Stray, outcome: str, *, is_minor: bool = True
) -> Clash:
    """`at` is a scheme, or else says more of the requests."""
    scheme, match, port = at if isinstance(at, Stray) else Stray(at, rightful.match)
    first, second = rightful.origin.key, taker.origin.key
    other = "another of its matches" if first == second else second
    request = example(scheme, match, taker.match, port)
    message = (
        f"Kong's {dialect.router} router cannot put {first} before {other} for requests such as {request}"
    )
    return Clash(is_minor, f"{message}: {outcome}. The expressions router can", (first, second))


def plain_http_clash(dialect: Dialect, rightful: Route, secure: Route, status: int | None) -> Clash:
    return clash(dialect, rightful, secure, "http", f"they get {status or 426}")


class Clashes:
    def __init__(self) -> None:
        self._counts: defaultdict[Key, Counter[Clash]] = defaultdict(Counter)
        self._changed: set[Key] = set()
        self._warnings: dict[Key, tuple[str, ...]] = {}

    def replace(self, before: Iterable[Clash], after: Iterable[Clash]) -> None:
        for clashes, step in ((before, -1), (after, 1)):
            for each in clashes:
                for owner in set(each.owners):
                    self._counts[owner][each] += step
                    self._changed.add(owner)

    def warnings(self) -> Mapping[Key, tuple[str, ...]]:
        """Later changes leave the result as it is."""
        if self._changed:
            self._warnings = dict(self._warnings)
        for owner in self._changed:
            self._warnings.pop(owner, None)
            if left := +self._counts.pop(owner):
                self._counts[owner] = left
                first = heapq.nsmallest(_MOST_FOR_AN_OBJECT, left)
                self._warnings[owner] = tuple(each.message for each in first)
        self._changed = set()
        return self._warnings
