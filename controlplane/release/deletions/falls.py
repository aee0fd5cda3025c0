"""Notices that a fleet serves far fewer routes than it did a few minutes ago."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import structlog

from controlplane.kube.leadership import Role
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.release.selector import RevisionSelector

log = structlog.get_logger()

# Losses within this time add up, since a namespace goes as many small changes.
WINDOW = 300.0
FEWEST_ROUTES = 20
REPORTED_SHARE = 0.5
REPORTED_FOR = 900.0

Announce = Callable[[str, str], None]  # Sends an Event, given its reason and message.


def clock() -> float:
    return asyncio.get_running_loop().time()


def is_sharp(before: int, after: int, share: float) -> bool:
    return before - after >= FEWEST_ROUTES and before - after > before * share


class Peaks:
    """The most routes that each fleet has had within the window."""

    def __init__(self) -> None:
        self.present: dict[str, int] = {}
        self._former: dict[str, deque[tuple[float, int]]] = {}  # Falling, each with the time that it ended.

    def note(self, routes: Mapping[str, int]) -> None:
        for fleet, before in self.present.items():
            if routes.get(fleet, 0) < before:
                former = self._former.setdefault(fleet, deque())
                while former and former[-1][1] <= before:
                    former.pop()
                former.append((clock(), before))
        self.present = dict(routes)

    def highest(self) -> dict[str, int]:
        peaks, since = dict(self.present), clock() - WINDOW
        for fleet, former in list(self._former.items()):
            while former and former[0][0] < since:
                former.popleft()
            if former:
                peaks[fleet] = max(peaks.get(fleet, 0), former[0][1])
            else:
                del self._former[fleet]
        return peaks

    def forget(self) -> None:
        self._former.clear()


@dataclass
class _Fall:
    peak: int
    ends: float


class FallWatch:
    def __init__(self, selector: RevisionSelector, role: Role, share: float | None) -> None:
        self.on_fall: list[Announce] = []
        self._selector, self._role = selector, role
        self._share = min(REPORTED_SHARE, share or 1)
        self._peaks = Peaks()
        self._falls: dict[str, _Fall] = {}
        self._is_expected = False

    @property
    def routes(self) -> Mapping[str, int]:
        """Of each fleet, in the revision that a proxy would get if it joined now."""
        return self._peaks.present

    def lost(self, fleet: str) -> int:
        """0 unless a fall is being reported."""
        fall = self._falls.get(fleet)
        return fall.peak - self.routes.get(fleet, 0) if fall and clock() < fall.ends else 0

    def fleets(self) -> list[str]:
        return sorted({*self.routes, *filter(self.lost, self._falls)})

    def notices(self) -> list[str]:
        return [
            f"{self._describe(fleet)} `fleetgate history` shows what changed, and `fleetgate resume` "
            "accepts it."
            for fleet in filter(self.lost, sorted(self._falls))
        ]

    def recall(self, routes: Mapping[str, int]) -> None:
        """Take in what an earlier leader served."""
        self._peaks.note(dict(self.routes) | dict(routes))

    def accept(self) -> None:
        self._falls.clear()
        self._peaks.forget()

    def expect(self) -> None:
        """What the build under way takes away has been asked for."""
        self._is_expected = True

    def look(self) -> None:
        """To be called after each build."""
        serving = self._selector.serving
        if not (serving.complete and self._selector.is_built):
            return
        routes = {}
        for fleet in (DEFAULT_FLEET, *(spec.name for spec in serving.own_fleets.values())):
            # A fleet is without a config while its proxies are asked what they are.
            if all_series := serving.series_of(fleet):
                routes[fleet] = max(series.routes for series in all_series)
            elif fleet in self.routes:
                routes[fleet] = self.routes[fleet]
        is_expected, self._is_expected = self._is_expected, False
        if routes == self.routes:
            return
        self._peaks.note(routes)
        if is_expected:
            self._peaks.forget()
        for fleet, fall in list(self._falls.items()):
            if clock() >= fall.ends or not is_sharp(fall.peak, routes.get(fleet, 0), self._share):
                del self._falls[fleet]
        for fleet, peak in self._peaks.highest().items():
            if fleet not in self._falls and is_sharp(peak, routes.get(fleet, 0), self._share):
                self._falls[fleet] = _Fall(peak, clock() + REPORTED_FOR)
                self._report(fleet)

    def _report(self, fleet: str) -> None:
        if self._role.is_leader():
            before, now = self._falls[fleet].peak, self.routes.get(fleet, 0)
            log.error("A fleet has lost many of its routes", fleet=fleet, before=before, now=now)
            for announce in self.on_fall:
                announce("RoutesLost", self._describe(fleet))

    def _describe(self, fleet: str) -> str:
        return f"Fleet {fleet} has lost {self.lost(fleet):,} of its {self._falls[fleet].peak:,} routes."
