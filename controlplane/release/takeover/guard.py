"""Looks at what a proxy holds before our first push to it, or, in a shadow, in place of pushing.

It needs no memory of an earlier takeover: a config with KIC's tags and without our beacon is KIC's.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, NoReturn, cast

import structlog

from controlplane.building.builder import Builder
from controlplane.building.config import Config
from controlplane.building.series import ConfigSeries
from controlplane.fleet.connector import Connector
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import Member
from controlplane.kube.scope import WatchScope
from controlplane.release.takeover import inventory, metrics
from controlplane.release.takeover.comparison import Difference, Loss, differences, losses
from controlplane.release.takeover.inventory import Inventory
from dataplane_client.errors import ProxyError, ProxyIncompatible
from dataplane_client.kong import KongClient

log = structlog.get_logger()

# Comparing reads the whole config, so changes are taken in batches.
COMPARE_EVERY = 1.0
MAX_READS_AT_ONCE = 8
_NOTHING = Inventory({}, set())


class _Held(NamedTuple):
    hash: str
    inventory: Inventory


class Takeover:
    def __init__(
        self,
        fleets: FleetManager,
        newest: Builder,
        series_of: Callable[[Member], ConfigSeries | None],
        scope: WatchScope,
        connector: Connector,
        is_shadow: bool,
    ) -> None:
        self.losses: list[Loss] = []
        self.differences: list[Difference] = []  # Found by a shadow only.
        self._fleets = fleets
        self._newest = newest
        self._series_of = series_of
        self._scope = scope
        self._connector = connector
        self._shadow = is_shadow
        self._undecided: set[Member] = set()
        self._ours: set[Member] = set()
        self._held: dict[Member, _Held] = {}
        self._reading: dict[Member, asyncio.Task[None]] = {}
        # The hashes of a held config and of ours, where ours loses nothing of it.
        self._harmless: dict[Member, tuple[str, str]] = {}
        self._compared: object = None
        self._reads = asyncio.Semaphore(MAX_READS_AT_ONCE)
        self._wake = asyncio.Event()
        fleets.on_member.append(self._member_changed)

    def allows(self, member: Member, config: Config) -> bool:
        hash = config.version.hash
        if member.reported_hash in (None, hash) or member in self._ours or not _is_kong(member):
            return True
        if self._harmless.get(member) == (member.reported_hash, hash):
            return True
        # A shadow reads one proxy of each kind: KIC gives them all the same, and reading is work for them.
        if self._shadow and any(
            (each.fleet, each.dialect) == (member.fleet, member.dialect) for each in self._undecided
        ):
            return False
        if member not in self._undecided:
            self._undecided.add(member)
            self._wake.set()
        return False

    def notices(self) -> list[str]:
        if not (objects := sorted({str(loss.object) for loss in self.losses})):
            return []
        named = ", ".join(objects[:10]) + (f" and {len(objects) - 10} more" if len(objects) > 10 else "")
        if self._shadow:
            return [f"A takeover would stop serving {named}."]
        return [f"Proxies keep KIC's config until --allow-lossy-takeover, as we would not serve {named}."]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._wake.wait()
                self._wake.clear()
                for member in self._undecided - self._reading.keys():
                    if member.reported_hash and self._inventory_of(member) is None:
                        self._reading[member] = tasks.create_task(self._read(member, member.reported_hash))
                self._compare()
                if self._undecided:
                    try:
                        await asyncio.wait_for(self._wake.wait(), COMPARE_EVERY)
                    except TimeoutError:
                        self._wake.set()
        raise AssertionError("a task group never swallows the end of an endless loop")

    def _member_changed(self, member: Member, present: bool) -> None:
        if present and member.held and member not in self._ours and not self._shadow:
            self._ours.add(member)
            self._drop(member)
        elif not present:
            self._ours.discard(member)
            self._drop(member)

    def _drop(self, member: Member) -> None:
        self._held.pop(member, None)
        self._harmless.pop(member, None)
        if member in self._undecided:
            self._undecided.remove(member)
            self._wake.set()

    def _inventory_of(self, member: Member) -> Inventory | None:
        held = self._held.get(member)
        return held.inventory if held and held.hash == member.reported_hash else None

    async def _read(self, member: Member, hash: str) -> None:
        try:
            found = await self._ask(member)
        except ProxyError as error:
            log.warning(
                "Cannot read what a proxy holds, so it is left alone", proxy=member.name, cause=str(error)
            )
            await asyncio.sleep(COMPARE_EVERY)
        else:
            if member in self._undecided:
                # Most proxies of a fleet hold the same, though KIC gives each a hash of its own.
                same = next((each for _, each in self._held.values() if each == found), found)
                self._held[member] = _Held(hash, same)
        del self._reading[member]
        self._wake.set()

    async def _ask(self, member: Member) -> Inventory:
        if not (spec := self._fleets.specs.get(member.fleet)) or not member.url:
            return _NOTHING
        client = cast(KongClient, self._connector.client(spec, member.url))
        try:
            if not self._shadow and await inventory.has_beacon(client):
                return _NOTHING
            async with self._reads:
                return await inventory.of_proxy(client)
        except ProxyIncompatible as error:
            log.warning("A proxy does not list what it holds", proxy=member.name, cause=str(error))
            return _NOTHING
        finally:
            await client.close()

    def _compare(self) -> None:
        cases: dict[tuple[ConfigSeries, int], tuple[Inventory, list[Member]]] = {}
        for member in list(self._undecided):
            held, series = self._inventory_of(member), self._series_of(member)
            if member.reported_hash is None:
                self._drop(member)
            elif held and held.is_empty and not self._shadow:
                self._ours.add(member)
                self._drop(member)
                self._wake_fleet(member)
            elif held and series and series.config:
                cases.setdefault((series, id(held)), (held, []))[1].append(member)
        state = [
            (series.config.version, members) for (series, _), (_, members) in cases.items() if series.config
        ]
        if (state, list(self._held.values())) == self._compared:
            return
        self._compared = state, list(self._held.values())

        lost: set[Loss] = set()
        changes: set[Difference] = set()
        held_back = 0
        for (series, _), (held, members) in cases.items():
            assert series.config
            ours = inventory.of_config(series.config.body)
            outcomes = self._newest.translators[series.dialect].outcomes
            found = set(losses(held, ours, outcomes.get, self._scope.is_known_absent))
            lost |= found
            held_back += len(members) * bool(found)
            changes.update(differences(held, ours) if self._shadow else ())
            for member in () if found or self._shadow else members:
                self._harmless[member] = self._held[member].hash, series.config.version.hash
                self._wake_fleet(member)
        if cases or self.losses or self.differences:
            self._report(sorted(lost), sorted(changes), held_back)

    def _report(self, lost: list[Loss], changes: list[Difference], held_back: int) -> None:
        for difference in sorted(set(changes) - set(self.differences)):
            log.info("The proxies' config would differ", **difference._asdict())
        for key, what, cause in sorted(set(lost) - set(self.losses)):
            log.warning("A takeover would stop serving this", object=str(key), what=what, cause=cause)
        counts = Counter(difference.change for difference in changes)
        objects = sorted({str(loss.object) for loss in lost})
        if self._shadow:
            log.info("Compared with the proxies", lost_objects=len(objects), **counts)
        elif lost and lost != self.losses:
            log.error(
                "Proxies keep KIC's config: fix these objects, or pass --allow-lossy-takeover",
                objects=", ".join(objects),
            )
        self.losses, self.differences = lost, changes
        metrics.LOSSES.set(len(objects))
        metrics.HELD_BACK.set(0 if self._shadow else held_back)
        for change in ("added", "removed", "changed", "split") if self._shadow else ():
            metrics.DIFFERENCES.labels(change).set(counts[change])

    def _wake_fleet(self, member: Member) -> None:
        if fleet := self._fleets.fleets.get(member.fleet):
            fleet.wake()


def _is_kong(member: Member) -> bool:
    return member.dialect is not None and member.dialect.proxy == "kong"
