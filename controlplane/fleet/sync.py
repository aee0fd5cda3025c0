"""The task that brings one proxy to the wanted config, and proves what it holds.

`Member.held` rises only on fresh evidence: an accepted push or a hash just read, and then the beacon.
It may stay during a push only because a later version keeps every present version of an earlier one.
It is withdrawn when contact is lost, the proxy restarts, or its hash changes by another's hand.

A change that would leave a guarded route open for a moment takes two pushes. The first is no version of
anything, so it proves nothing.

What it cannot know is a change to the proxy since the last poll.
"""

import asyncio
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from controlplane.building.config import Config, ConfigVersion
from controlplane.fleet import metrics
from controlplane.fleet.failures import Deaths, Failures, ProxyDied
from controlplane.fleet.member import Member, State
from controlplane.fleet.pacing import Pace, PushSlots
from controlplane.fleet.proxy_task import ProxyTask, TaskContext
from controlplane.fleet.steps import Plan, plan_for
from controlplane.model.dialect import Dialect, Listen, SizeLimits
from controlplane.proxies.contents import Contents
from controlplane.proxies.drivers import DRIVERS
from controlplane.proxies.loading import FirstStep, Vitals
from dataplane_client.client import Identity, ProxyClient
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    ProxyError,
    ProxyIncompatible,
    ProxyUnreachable,
)

log = structlog.get_logger()

# How long a push that got no reply is given to land, once the proxy answers again.
MIN_DOUBT, MAX_DOUBT, POLL_IN_DOUBT = 1.0, 10.0, 0.2
# How long a newer config waits for the last push to be confirmed. Without it churn would starve status.
MIN_PATIENCE, PATIENCE_IN_LOAD_TIMES, MAX_PATIENCE_DOUBLINGS = 1.0, 3, 3
# The beacon is asked again after this share of the time that it has taken so far.
ASK_AGAIN_AFTER, MIN_ASK_INTERVAL = 0.1, 0.005
SLOW_TO_SERVE = 10.0
# A first step waits this much longer for a beacon that answers, since going on early could open a route.
STEP_PATIENCE = 30.0
# A step that is ahead also serves what the last was for, which saves a load. But status waits meanwhile.
MOST_STEPS_IN_A_ROW = 3
FIRST_CONTACT_PATIENCE, RECONNECTION_PATIENCE = 1.0, 5.0
DIES = "it dies each time that it loads the config"


@dataclass(slots=True)
class Doubt:
    """A push whose outcome is unknown. No other starts, and no later version is claimed, until it ends."""

    config: Config
    hash: str  # Not the config's, if a first step towards it was sent.
    lasts: float
    until: float | None = None

    @property
    def version(self) -> ConfigVersion:
        return self.config.version


@dataclass(slots=True)
class Loaded:
    """The config that the proxy reports, and how far its serving is proven."""

    hash: str | None
    since: float
    version: ConfigVersion | None = None
    is_served: bool = False
    ask_at: float = -math.inf
    patience_until: float = -math.inf
    cause: str = ""
    contents: Contents | None = None  # If this replica has them.
    step: "Stepping | None" = None

    @property
    def beacon(self) -> str | None:
        return self.step.beacon if self.step else self.version.beacon if self.version else None


@dataclass(slots=True)
class Stepping:
    """The proxy holds a first step."""

    towards: Config | None  # Until a push of it has failed.
    beacon: str | None
    presumed_served_at: float  # Where the beacon cannot tell.
    in_a_row: int


class ProxySync(ProxyTask):
    def __init__(
        self, member: Member, surroundings: TaskContext, client: ProxyClient, slots: PushSlots
    ) -> None:
        super().__init__(member, surroundings)
        self.client = client
        self.identity: Identity | None = None
        self._slots = slots
        self._pace = Pace(self._options.min_push_interval)
        self._loaded: Loaded | None = None  # None while out of contact.
        self._last_hash: str | None = None
        self._doubt: Doubt | None = None
        self._asking: asyncio.Timeout | None = None
        self._unconfirmed_pushes = 0
        self._is_forced = self._read_as_standby = False
        self._repair: str | None = None
        self._failures = Failures()
        self._deaths, self._vitals = Deaths(), Vitals()
        self._plan = Plan()  # Kept for the proxies that have yet to make the same change.

    @property
    def load_time(self) -> float:
        return self._pace.load_time

    def wake(self) -> None:
        super().wake()
        self._limit_asking()

    def resync(self) -> None:
        self._failures = Failures()
        self._deaths.survived()
        self._is_forced = self._director.may_push()
        if self._is_forced:
            self._director.retry(self.member)
        super().resync()

    async def _step(self) -> None:
        if self.member.state is State.JOINING:
            async with self._surroundings.first_contacts.hold(FIRST_CONTACT_PATIENCE):
                await self._read()
        elif self.member.state is State.UNREACHABLE and self._is_due(self._poll_at):
            async with self._surroundings.reconnections.hold(RECONNECTION_PATIENCE):
                await self._read()
        # A new leader does not know what the old one pushed since the last poll.
        was_elected = self._read_as_standby and self._director.may_push()
        if self._is_due(self._poll_at) or was_elected or self._has_gained_a_revision():
            await self._read()
        if self._is_due(self._push_at()):
            await self._push()
        if self._is_due(self._ask_at()):
            await self._ask_beacon()
        self._settle()

    def _next_step_at(self) -> float:
        return min(self._poll_at, self._push_at(), self._ask_at())

    async def _close(self) -> None:
        await self.client.close()

    def _lose_contact(self, error: ProxyError) -> None:
        self._loaded = None
        super()._lose_contact(error)

    def _settle(self) -> None:
        if not (loaded := self._loaded):
            return
        wanted = self._director.wanted(self.member)
        goal = wanted.version if wanted else next(iter(self._director.recent(self.member)), None)
        if wanted and wanted.version.hash == loaded.hash:
            loaded.contents = wanted.contents
        if goal and goal.hash == loaded.hash and loaded.is_served and not self._doubt:
            self._repair = None
            self._failures = Failures()
            self._enter(State.SYNCED)
        elif goal and goal.hash == loaded.hash:
            self._enter(State.CONFIRMING, loaded.cause)
        elif goal and self._failures.refuses(goal.hash):
            self._enter(State.REJECTED, self._failures.cause)
        elif goal and goal.hash == self._deaths.fatal_hash:
            self._enter(State.REJECTED, DIES)
        else:
            self._enter(State.STALE, self._failures.cause or loaded.cause)

    # Reading

    async def _read(self) -> None:
        self._poll_within(POLL_IN_DOUBT if self._doubt else math.inf)
        self._read_as_standby = not self._director.may_push()
        reported = await self.client.read_hash()
        identity, workers = await self.client.identify(), self._vitals.workers
        if self._doubt or identity != self.identity:
            self._vitals = await DRIVERS[identity.proxy].vitals(self.client)
        restarted = self._accept_identity(identity)
        now, doubt = self._loop.time(), self._doubt
        landed = doubt is not None and doubt.hash == reported
        # A proxy that has no instance id shows a restart only by coming back empty.
        is_emptied = reported is None and (self._last_hash is not None or self._failed_contacts > 1)
        died = restarted or workers != self._vitals.workers or (is_emptied and not identity.instance)
        if doubt:
            doubt.until = doubt.until or now + doubt.lasts
            if landed or died or now >= doubt.until:
                self._doubt = None
        if restarted or (reported != self._last_hash and not landed):
            self._failures = Failures()
            if self.member.last_push_at is not None or self._last_hash is not None:
                self._repair = "restarted" if restarted or reported is None else "drifted"
        if reported is None:
            self._repair = self._repair or "new"
            self._deaths.is_empty(now)
        if restarted or self._loaded is None or self._loaded.hash != reported:
            self.member.held = None
            self._loaded = Loaded(
                reported, now, doubt.version if doubt and doubt.version.hash == reported else None
            )
        self.member.reported_hash = self._last_hash = reported
        self._failed_contacts = 0
        self._claim()
        last = self._deaths.last_load(now, has_restarted=restarted)
        fatal = doubt.config if doubt and died and not landed else last
        if fatal and fatal.version.hash != reported and self._deaths.record(fatal.version.hash, now):
            await self._report_rejection(fatal, ProxyDied(DIES))

    def _accept_identity(self, identity: Identity) -> bool:
        """Returns whether the proxy has restarted, or reloaded with other settings."""
        changed = self.identity is not None and identity != self.identity
        if (
            changed
            and self.member.terminating
            and self.identity
            and identity.instance != self.identity.instance
        ):
            # A terminating pod is not restarted, so this is someone else's proxy.
            raise ProxyIncompatible("another proxy has taken its address")
        if changed or self.member.dialect is None:
            member = self.member
            member.version, member.dialect, member.held = (
                identity.version,
                dialect_of(identity, self._vitals.size_limits),
                None,
            )
            member.caveat = identity.caveat
            if identity.caveat:
                log.warning(identity.caveat, fleet=member.fleet, proxy=member.name)
            can_confirm = self._options.confirm_serving and identity.beacon is not None
            member.confirms_serving = can_confirm or not identity.serves_late
            self.identity, self._loaded = identity, None
            self._enter(State.STALE)  # The director learns of the dialect before it is asked about it.
        return changed

    def _has_gained_a_revision(self) -> bool:
        """Whether a newer version has the bytes that it holds, as after an edit that changed none."""
        loaded = self._loaded
        if not loaded or not loaded.hash:
            return False
        return self._director.recognise(self.member, loaded.hash) not in (None, loaded.version)

    def _claim(self) -> None:
        """To be called right after the proxy has given evidence."""
        loaded = self._loaded
        if not loaded or not loaded.hash:
            return
        version = loaded.version = self._director.recognise(self.member, loaded.hash) or loaded.version
        if version and not self._needs_beacon(version.beacon):
            loaded.is_served = True
        if version and loaded.is_served:
            self._deaths.serves(loaded.hash)
        if version and loaded.is_served and (not self._doubt or version.precedes(self._doubt.version)):
            self.member.held = version

    # Confirming

    def _needs_beacon(self, beacon: str | None) -> bool:
        serves_late = self.identity is not None and self.identity.serves_late
        return serves_late and self.member.confirms_serving and beacon is not None

    def _ask_at(self) -> float:
        loaded = self._loaded
        return (
            loaded.ask_at
            if loaded and not loaded.is_served and self._needs_beacon(loaded.beacon)
            else math.inf
        )

    async def _ask_beacon(self) -> None:
        loaded = self._loaded
        assert loaded and loaded.beacon
        self._settle()
        try:
            async with asyncio.timeout(None) as self._asking:
                self._limit_asking()
                loaded.is_served = await self.client.confirm(loaded.beacon)
        except TimeoutError:
            return
        except ProxyError as error:
            # Whether the proxy is still there at all is for its admin API to say.
            if not loaded.cause:
                self._poll_at = -math.inf
            self.member.held, loaded.cause = None, str(error)
            loaded.patience_until = loaded.step.presumed_served_at if loaded.step else -math.inf
        finally:
            self._asking = None
        waited = self._loop.time() - loaded.since
        if loaded.is_served:
            loaded.cause, self._unconfirmed_pushes = "", 0
            metrics.confirmed(self.member, waited)
            self._claim()
            return
        pause = min(max(waited * ASK_AGAIN_AFTER, MIN_ASK_INTERVAL), self._surroundings.poll_interval())
        loaded.ask_at = self._loop.time() + pause
        if waited > SLOW_TO_SERVE and not loaded.cause:
            loaded.cause = "it reports the config but does not route by it"

    def _limit_asking(self) -> None:
        """A silent proxy port must not hold up the next push."""
        if self._asking and not self._asking.expired():
            push_at = self._push_at()
            self._asking.reschedule(None if push_at == math.inf else max(push_at, self._loop.time()))

    # Pushing

    def _due_config(self) -> Config | None:
        if not self._loaded or self._doubt or not self._director.may_push():
            return None
        config = self._director.wanted(self.member)
        if not config or (config.version.hash == self._loaded.hash and not self._is_forced):
            return None
        hash = config.version.hash
        return None if self._failures.refuses(hash) or hash == self._deaths.fatal_hash else config

    def _push_at(self) -> float:
        if not self._loaded or not (config := self._due_config()):
            return math.inf
        patience_until = -math.inf if self._loaded.is_served else self._loaded.patience_until
        retry_at = max(self._failures.retry_at(config.version.hash), self._deaths.rest_until)
        return max(self._pace.next_push_at, retry_at, patience_until)

    async def _push(self) -> None:
        self._settle()
        async with self._slots.hold(self.member.url):
            if not (config := self._due_config()):
                return
            config, steps = await self._way_to(config)
            force, self._is_forced = self._is_forced, False
            for step in list[FirstStep | None](steps) or [None]:
                if not self._begin_push(config, step):
                    self._is_forced |= force
                    return
                sent = step.config if step else config
                body = sent.body
                if sent.contents and not force and (cause := self._vitals.overflow(body, sent.contents)):
                    failure: ProxyError = ConfigTooLarge(cause)
                    started = self._loop.time()
                    continue
                started = self.member.last_push_at = self._loop.time()
                try:
                    with metrics.pushing(self.member, len(body), self._loop.time):
                        await (self.client.push(body, force=True) if force else self.client.push(body))
                except ProxyError as error:
                    failure = error
                else:
                    self._record_success(config, step, started)
                    return
                if not isinstance(failure, ConfigRejected | ConfigTooLarge):
                    break
        try:
            await self._record_failure(config, step, started, failure)
        finally:
            del failure  # Its traceback holds this frame, and that cycle would hold the whole config.

    async def _way_to(self, config: Config) -> tuple[Config, Sequence[FirstStep]]:
        """The config to make for, and the first steps to try in turn, if it needs one."""
        loaded, dialect = self._loaded, self.member.dialect
        assert loaded and dialect
        begun = loaded.step.towards if loaded.step else None
        if begun and begun.version.hash == config.version.hash:
            return config, ()
        self._plan = await plan_for(self.client, dialect, loaded.hash, loaded.contents, config)
        if not (steps := self._plan.steps):
            return config, ()
        # Under churn there is always a newer config, which must not keep this one from being finished.
        may_go_on = steps[0].is_ahead and loaded.step and loaded.step.in_a_row < MOST_STEPS_IN_A_ROW
        if begun and begun.version.precedes(config.version) and not may_go_on:
            return begun, ()
        steps = steps[-1:] if self._failures.suspect_the_step else steps
        return config, () if steps[0].config.hash in (loaded.hash, config.version.hash) else steps

    def _begin_push(self, config: Config, step: FirstStep | None) -> bool:
        wanted, held = self._director.wanted(self.member), self.member.held
        if not wanted or not config.version.precedes(wanted.version):
            return False
        stays = held and held.precedes(config.version) and (step is None or step.keeps_serving)
        self.member.held = held if stays else None
        self._enter(State.PUSHING, self.member.last_error)
        return self._director.may_push()

    def _record_success(self, config: Config, step: FirstStep | None, started: float) -> None:
        member, version, now = self.member, config.version, self._loop.time()
        step = step if step and step.config.hash != version.hash else None
        log.info(
            "pushed the guards ahead of their routes" if step else "pushed config",
            fleet=member.fleet,
            proxy=member.name,
            hash=version.hash,
            cause=self._repair or "changed",
            seconds=round(now - started, 3),
        )
        if self._repair:
            metrics.repaired(member, self._repair)
        self._repair = None
        self._failures = Failures()
        self._pace.record(started, now)
        self._slots.record(now - started)
        patience = max(MIN_PATIENCE, PATIENCE_IN_LOAD_TIMES * self._pace.load_time)
        patience *= 2 ** min(self._unconfirmed_pushes, MAX_PATIENCE_DOUBLINGS)
        self._unconfirmed_pushes += 1
        # A beacon that could not be reached before is not waited for.
        cause = self._loaded.cause if self._loaded else ""
        if step:
            metrics.FIRST_STEPS.labels(member.fleet).inc()
            sent, beacon = step.config, step.config.beacon
            is_asked = self._needs_beacon(beacon) and not cause
            earlier = self._loaded.step.in_a_row if self._loaded and self._loaded.step else 0
            stepping = Stepping(config, beacon, now + patience, earlier + 1)
            loaded = Loaded(sent.hash, now, contents=sent.contents, step=stepping)
            loaded.patience_until = now + patience + STEP_PATIENCE * is_asked
        else:
            loaded = Loaded(version.hash, now, version, contents=config.contents)
            loaded.patience_until = now if cause else now + patience
            self._plan = Plan() if self._plan.steps else self._plan  # Its steps are whole configs.
        self._deaths.loaded(config, now)  # A first step may have all of its routes.
        self._loaded, loaded.cause = loaded, cause
        member.reported_hash = self._last_hash = loaded.hash
        self._poll_within()
        self._claim()

    async def _record_failure(
        self, config: Config, step: FirstStep | None, started: float, error: ProxyError
    ) -> None:
        now, identity = self._loop.time(), self.identity
        if self._loaded and self._loaded.step:
            self._loaded.step.towards = None
        self._failures.record(config.version.hash, error, now)
        if isinstance(error, ProxyUnreachable) and error.maybe_delivered:
            lasts = max(MIN_DOUBT, now - started, 2 * self._pace.load_time)
            self._doubt = Doubt(
                config, step.config.hash if step else config.version.hash, min(lasts, MAX_DOUBT)
            )
        if isinstance(error, ProxyUnreachable | ProxyIncompatible):
            raise error
        self._pace.record(started, now)
        await self._read()
        # A proxy that has restarted was sent the config of what ran there before, which blames no one.
        if self.identity == identity and self._failures.blame_the_config:
            await self._report_rejection(config, error)

    async def _report_rejection(self, config: Config, error: ProxyError) -> None:
        self._settle()
        try:
            await self._director.rejected(self.member, config, self.client, error)
        except ProxyError:
            self._failures.is_final = False
            raise


def dialect_of(identity: Identity, size_limits: SizeLimits) -> Dialect:
    listens = None if identity.listeners is None else tuple(Listen(*each) for each in identity.listeners)
    dialect = Dialect(
        identity.proxy,
        identity.router,
        identity.release,
        identity.plugins,
        listens,
        runs_lua=identity.runs_lua,
        size_limits=size_limits,
    )
    return _shared(dialect)


@functools.lru_cache(maxsize=16)
def _shared(dialect: Dialect) -> Dialect:
    """One copy for a whole fleet, which can then be told apart from others without comparing fields."""
    return dialect
