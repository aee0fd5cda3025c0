"""Looks at what a proxy holds before our first push to it, or, in a shadow, in place of pushing.

It needs no memory of an earlier takeover: a config with KIC's tags and without our beacon is KIC's.
A proxy whose config cannot be read, or compared with ours, is left alone.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import structlog

from controlplane.building.builder import Builder
from controlplane.building.config import Config, ConfigVersion
from controlplane.building.series import ConfigSeries
from controlplane.fleet.connector import Connector
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import Member
from controlplane.kube.scope import WatchScope
from controlplane.proxies.comparison import Comparison, ConfigReader, HeldConfig, UnreadableConfig
from controlplane.proxies.drivers import driver_of
from controlplane.release.takeover import metrics, reporting
from controlplane.release.takeover.verdict import Verdict, joined, judge, services_at
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome
from controlplane.util.bugs import describe_bug
from controlplane.util.tasks import exhaust, wait_at_most
from dataplane_client.errors import ProxyError

log = structlog.get_logger()

# Comparing reads the whole config, so changes are taken in batches.
COMPARE_EVERY = 1.0
# Under churn, so many times as long as a read or a comparison took passes before it is repeated.
REST = 3
MAX_READS_AT_ONCE = 8

_Case = tuple[ConfigSeries, str]  # With the digest of a held config.


class _Held(NamedTuple):
    hash: str
    config: HeldConfig


class _Compared(NamedTuple):
    version: ConfigVersion
    outcomes: dict[Key, Outcome]  # As they were for that version.
    result: Comparison | str  # Or why there is none.
    rests_until: float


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
        self.verdict = Verdict(unknown=["no proxy has been reached yet"] * is_shadow)
        self._fleets = fleets
        self._newest = newest
        self._series_of = series_of
        self._scope = scope
        self._connector = connector
        self._shadow = is_shadow
        self._undecided: set[Member] = set()
        self._ours: set[Member] = set()
        # The hash of a config that is not KIC's. KIC may yet replace it, while we stand by.
        self._not_kics: dict[Member, str] = {}
        self._held: dict[Member, _Held] = {}
        self._unreadable: dict[Member, str] = {}
        self._failures: Counter[Member] = Counter()
        self._reading: dict[Member, asyncio.Task[None]] = {}
        # The hash of a held config, and our series that lost nothing of it when last compared. An edit made
        # since counts as made just after the takeover, or steady edits would hold it up for ever.
        self._harmless: dict[Member, tuple[str, ConfigSeries]] = {}
        self._compared: dict[_Case, _Compared] = {}
        self._reads = asyncio.Semaphore(MAX_READS_AT_ONCE)
        self._wake = asyncio.Event()
        fleets.on_member.append(self._member_changed)
        metrics.publish(self.verdict, 0, is_shadow)

    def allows(self, member: Member, config: Config) -> bool:
        if member.reported_hash in (None, config.version.hash) or member in self._ours or not _reader(member):
            return True
        if self._shadow:
            return False
        if self._not_kics.get(member) == member.reported_hash:
            return True
        if self._harmless.get(member) == (member.reported_hash, config.version.series):
            return True
        if member not in self._undecided:
            self._undecided.add(member)
            self._wake.set()
        return False

    def notices(self) -> list[str]:
        return reporting.notices(self.verdict, self._shadow)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await wait_at_most(COMPARE_EVERY if self._undecided or self._shadow else None, self._wake)
                self._wake.clear()
                if self._shadow:
                    self._choose_samples()
                for member in self._undecided - self._reading.keys():
                    held = self._held.get(member)
                    if member.reported_hash and not (held and held.hash == member.reported_hash):
                        self._reading[member] = tasks.create_task(self._read(member, member.reported_hash))
                await self._decide()
        raise AssertionError("a task group never swallows the end of an endless loop")

    def _member_changed(self, member: Member, present: bool) -> None:
        if present and member.held and member not in self._ours and not self._shadow:
            self._ours.add(member)
            self._drop(member)
        elif not present:
            self._ours.discard(member)
            self._failures.pop(member, None)
            self._drop(member)

    def _drop(self, member: Member) -> None:
        for known in (self._held, self._harmless, self._not_kics, self._unreadable):
            known.pop(member, None)
        if member in self._undecided:
            self._undecided.remove(member)
            self._wake.set()

    def _members(self) -> list[Member]:
        return [member for name in self._fleets.fleets for member in self._fleets.members(name)]

    def _choose_samples(self) -> None:
        """A shadow reads one proxy of each kind: KIC gives all the same, and reading is work for them."""
        usable = [each for each in self._members() if each.reported_hash and each.url and _reader(each)]
        usable.sort(key=lambda each: (-self._failures[each], each in self._undecided))
        chosen = set({(each.fleet, each.dialect): each for each in usable}.values())
        for member in self._undecided - chosen:
            self._drop(member)
        self._undecided = chosen

    async def _read(self, member: Member, hash: str) -> None:
        clock = asyncio.get_running_loop().time
        started, rest = clock(), COMPARE_EVERY
        try:
            found = await self._ask(member)
        except Exception as error:  # A bug must not stop the other proxies' config either.
            cause = error if isinstance(error, ProxyError | UnreadableConfig) else describe_bug(error)
            self._failures[member] += 1
            self._held.pop(member, None)
            if member in self._undecided:
                self._unreadable[member] = f"cannot read what {member.name} holds: {cause}"
        else:
            self._unreadable.pop(member, None)
            rest = REST * (clock() - started) * self._shadow
            if member in self._undecided:
                self._keep(member, hash, found)
        self._wake.set()
        await asyncio.sleep(rest)
        del self._reading[member]

    async def _ask(self, member: Member) -> HeldConfig | None:
        """None if it holds a config of ours."""
        spec, reader, dialect = self._fleets.specs.get(member.fleet), _reader(member), member.dialect
        if not (spec and reader and dialect and member.url):
            raise UnreadableConfig("its admin API is out of reach")
        client = self._connector.client(spec, member.url)
        try:
            if not self._shadow and await reader.holds_ours(client):
                return None
            async with self._reads:
                # Endpoints hold up no takeover, and take a request for each upstream.
                return await reader.read(client, dialect, with_endpoints=self._shadow)
        finally:
            await client.close()

    def _keep(self, member: Member, hash: str, found: HeldConfig | None) -> None:
        if found and (found.is_managed or self._shadow):
            # Most proxies of a fleet hold the same, though KIC gives each a hash of its own.
            same = next((each for _, each in self._held.values() if each.digest == found.digest), found)
            self._held[member] = _Held(hash, same)
        elif hash == member.reported_hash:
            self._drop(member)
            if found:
                self._not_kics[member] = hash
            else:
                self._ours.add(member)
            self._wake_fleet(member)

    async def _decide(self) -> None:
        cases: dict[_Case, dict[Member, _Held]] = {}
        unknown = []
        for member in list(self._undecided):
            held, series = self._held.get(member), self._series_of(member)
            if member.reported_hash is None:
                self._drop(member)
            elif held and series and series.config:
                cases.setdefault((series, held.config.digest), {})[member] = held
            elif member in self._unreadable:
                unknown.append(self._unreadable[member])
            elif self._shadow:
                unknown.append("our own config is not built yet" if held else f"{member.name} is being read")
        self._compared = {case: each for case, each in self._compared.items() if case in cases}

        verdicts, compared, held_back = [], list[str](), len(unknown)
        for case, members in cases.items():
            _, outcomes, result, _ = await self._compare(case, next(iter(members.values())).config)
            if isinstance(result, str):
                unknown.append(result)
            else:
                verdicts.append(judge(result, outcomes, self._scope.is_known_absent, self._newest.options))
                compared += (member.name for member in members)
            is_harmless = not (isinstance(result, str) or verdicts[-1].holds)
            held_back += len(members) * (not is_harmless)
            for member, held in members.items():
                was = self._harmless.pop(member, None)
                if is_harmless and member in self._undecided and not self._shadow:
                    self._harmless[member] = held.hash, case[0]
                    if was != self._harmless[member]:
                        self._wake_fleet(member)
        if self._shadow and not (cases or unknown):
            errors = sorted(f"{each.name}: {each.last_error}" for each in self._members() if each.last_error)
            unknown.append("; ".join(["no proxy that holds a config has been reached", *errors[:3]]))

        before, self.verdict = self.verdict, joined(verdicts, compared, unknown)
        metrics.publish(self.verdict, 0 if self._shadow else held_back, self._shadow)
        if self.verdict != before:
            await exhaust(reporting.log_news(before, self.verdict, self._shadow))

    async def _compare(self, case: _Case, held: HeldConfig) -> _Compared:
        series, clock = case[0], asyncio.get_running_loop().time
        config, last, started = series.config, self._compared.get(case), clock()
        assert config
        if last and (last.version == config.version or started < last.rests_until):
            return last
        translator = self._newest.translators.get(series.dialect)
        outcomes = dict(translator.outcomes) if translator else {}
        services = services_at(self._newest.objects.values()) if self._shadow else {}
        result: Comparison | str
        try:
            await exhaust(held.compare(config.body, series.dialect, services, result := Comparison()))
        except (
            Exception
        ) as error:  # It must neither let a takeover through, nor stop the other proxies' config.
            result = f"cannot compare: {describe_bug(error)}"
        self._compared[case] = _Compared(
            config.version, outcomes, result, clock() + REST * (clock() - started)
        )
        return self._compared[case]

    def _wake_fleet(self, member: Member) -> None:
        if fleet := self._fleets.fleets.get(member.fleet):
            fleet.wake()


def _reader(member: Member) -> ConfigReader | None:
    return driver_of(member.dialect).config_reader if member.dialect else None
