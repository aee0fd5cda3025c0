"""The task that brings one proxy to the wanted config, and proves what it holds.

`Member.held` rises only on fresh evidence: an accepted push or a hash just read, and then the beacon.
It may stay during a push only because a later version keeps every present version of an earlier one.
It is withdrawn when contact is lost, the proxy restarts, or its hash changes by another's hand.

A change that would leave a guarded route open for a moment takes two pushes. The first is no version of
anything, so it proves nothing.

A live proxy says itself what its workers serve, and when that changes (`news.py`). It gets a delta in place
of a push wherever it can (`deltas.py`). Of any other, a change since the last poll cannot be known.
"""

import asyncio
import functools
import math
from collections.abc import Sequence

import structlog

from controlplane.building.config import Config
from controlplane.fleet import metrics
from controlplane.fleet.deltas import Deltas, Turn
from controlplane.fleet.failures import Deaths, Failures, ProxyDied
from controlplane.fleet.loaded import SLOW_TO_SERVE, Doubt, Loaded, Stepping
from controlplane.fleet.member import Member, State, WholePushCause
from controlplane.fleet.news import News
from controlplane.fleet.pacing import Pace, PushSlots
from controlplane.fleet.proxy_task import ProxyTask, TaskContext
from controlplane.fleet.steps import Plan, plan_for
from controlplane.model.dialect import Dialect, Listen, SizeLimits
from controlplane.proxies.contents import Contents
from controlplane.proxies.drivers import DRIVERS
from controlplane.proxies.loading import FirstStep, Vitals
from dataplane_client.client import Identity, Payload, ProxyClient
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    ProxyError,
    ProxyIncompatible,
    ProxyUnreachable,
)
from dataplane_client.live import PROTOCOL, LiveState

log = structlog.get_logger()

# How long a push that got no reply is given to land, once the proxy answers again.
MIN_DOUBT, MAX_DOUBT, POLL_IN_DOUBT = 1.0, 10.0, 0.2
# How long a newer config waits for the last push to be confirmed. Without it churn would starve status.
MIN_PATIENCE, PATIENCE_IN_LOAD_TIMES, MAX_PATIENCE_DOUBLINGS = 1.0, 3, 3
# The beacon is asked again after this share of the time that it has taken so far.
ASK_AGAIN_AFTER, MIN_ASK_INTERVAL = 0.1, 0.005
# A first step waits this much longer for a beacon that answers, since going on early could open a route.
STEP_PATIENCE = 30.0
# A step that is ahead also serves what the last was for, which saves a load. But status waits meanwhile.
MOST_STEPS_IN_A_ROW = 3
MOST_POLLS_PUT_OFF = 2
FIRST_CONTACT_PATIENCE, RECONNECTION_PATIENCE = 1.0, 5.0
DIES = "it dies each time that it loads the config"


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
        self._polls_to_spare = 0
        self._repair: str | None = None
        self._failures = Failures()
        self._deaths, self._vitals = Deaths(), Vitals()
        self._plan = Plan()  # Kept for the proxies that have yet to make the same change.
        self._news, self._deltas = News(client, self.wake), Deltas(member)
        self._before_silence: Loaded | None = None  # If it still holds that, a delta can start from it.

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
        self._let_pushes_go_first()
        # A new leader does not know what the old one pushed since the last poll.
        was_elected = self._read_as_standby and self._director.may_push()
        if self._is_due(self._poll_at) or was_elected or self._has_gained_a_revision():
            await self._read()
        if heard := self._news.take():
            await self._read(heard)
        if (config := self._due_config()) and self._is_due((turn := self._turn(config)).at):
            await (
                self._push_delta(config, turn.way) if isinstance(turn.way, bytes) else self._push(turn.way)
            )
        if self._is_due(self._ask_at()):
            await self._ask_beacon()
        self._settle()
        if self._loaded and self.member.is_live and not self._doubt:
            self._listen(self._loaded)

    def _next_step_at(self) -> float:
        return min(self._poll_at, self._push_at(), self._ask_at())

    async def _close(self) -> None:
        self._news.stop()
        await self.client.close()

    def _lose_contact(self, error: ProxyError) -> None:
        self._news.stop()
        if self._loaded:
            self._before_silence, self._loaded = self._loaded if self.member.is_live else None, None
        super()._lose_contact(error)

    def _settle(self) -> None:
        if not (loaded := self._loaded):
            return
        wanted = self._director.wanted(self.member)
        goal = wanted.version if wanted else next(iter(self._director.recent(self.member)), None)
        if wanted and wanted.version.hash == loaded.hash:
            loaded.contents = wanted.contents
        if goal and goal.hash == loaded.hash and loaded.is_served and not self._doubt:
            self._repair = self._deltas.owed = None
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

    def _listen(self, loaded: Loaded) -> None:
        self._news.listen(self._wait_within(math.inf if loaded.is_served else SLOW_TO_SERVE))
        if self._poll_at > -math.inf:
            self._poll_at = math.inf

    def _let_pushes_go_first(self) -> None:
        """The first poll after a push needs a handshake, which would delay the proxies that await theirs."""
        if self._polls_to_spare and self._poll_at > -math.inf and self._is_due(self._poll_at):
            self._polls_to_spare -= 1
            if self._slots.is_full or self._surroundings.first_contacts.is_full:
                self._poll_within()

    async def _read(self, heard: LiveState | None = None) -> None:
        self._poll_within(POLL_IN_DOUBT if self._doubt else math.inf)
        self._read_as_standby, self._polls_to_spare = not self._director.may_push(), 0
        identity, reported, state = await self._news.read(heard)
        workers = self._vitals.workers
        if self._doubt or identity != self.identity:
            self._vitals = await DRIVERS[identity.proxy].vitals(self.client, afresh=bool(self._doubt))
        restarted = self._accept_identity(identity, state)
        now, doubt = self._loop.time(), self._doubt
        landed = doubt is not None and doubt.hash == reported
        # A proxy that has no instance id shows a restart only by coming back empty.
        is_emptied = reported is None and (self._last_hash is not None or self._failed_contacts > 1)
        died = restarted or workers != self._vitals.workers or (is_emptied and not identity.instance)
        if doubt:
            doubt.until = doubt.until or now + doubt.lasts
            if landed or died or now >= doubt.until:
                self._doubt = None
                self._deltas.owed = None if landed else WholePushCause.DOUBT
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
            if self.member.is_live:
                self._loaded.contents = self._contents_of(reported, doubt)
        self.member.reported_hash = self._last_hash = reported
        self._failed_contacts, self._before_silence = 0, None
        if state and state.live:
            self._note_serving(self._loaded, state)
        self._claim()
        last = self._deaths.last_load(now, has_restarted=restarted)
        fatal = doubt.config if doubt and died and not landed else last
        if fatal and fatal.version.hash != reported and self._deaths.record(fatal.version.hash, now):
            await self._report_rejection(fatal, ProxyDied(DIES))

    def _contents_of(self, hash: str | None, doubt: Doubt | None) -> Contents | None:
        """Where this task has them. Those of a config that is not live lack the beacon, so are no base."""
        if doubt and doubt.version.hash == hash and doubt.version.series.dialect.is_live:
            return doubt.config.contents
        earlier = self._before_silence
        return earlier.contents if earlier and earlier.hash == hash else None

    def _accept_identity(self, identity: Identity, state: LiveState | None) -> bool:
        """Returns whether the proxy has restarted, or reloaded with other settings."""
        is_live, why_not = (state.live, state.cause) if state else (False, "")
        if why_not and why_not != self.member.why_not_live:
            log.warning("proxy is not live", fleet=self.member.fleet, proxy=self.member.name, cause=why_not)
        self.member.why_not_live = why_not
        has_switched = self.member.dialect is not None and is_live != self.member.is_live
        changed = self.identity is not None and (identity != self.identity or has_switched)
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
                dialect_of(identity, self._vitals.size_limits, is_live=is_live),
                None,
            )
            member.caveat = identity.caveat
            if identity.caveat:
                log.warning(identity.caveat, fleet=member.fleet, proxy=member.name)
            can_confirm = self._options.confirm_serving and identity.beacon is not None
            member.confirms_serving = is_live or can_confirm or not identity.serves_late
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
        if version and self.member.is_live:
            loaded.contents = loaded.contents or version.series.contents_of(version.hash)
        elif version and not self._needs_beacon(version.beacon):
            loaded.is_served = True
        if version and loaded.is_served:
            self._deaths.serves(loaded.hash)
        if version and loaded.is_served and (not self._doubt or version.precedes(self._doubt.version)):
            self.member.held = version

    # Confirming

    def _note_serving(self, loaded: Loaded, state: LiveState) -> None:
        now = self._loop.time()
        if state.served and loaded.patience_until > -math.inf:
            self._unconfirmed_pushes = 0
            metrics.confirmed(self.member, now - loaded.since)
        loaded.note(state, now)

    def _needs_beacon(self, beacon: str | None) -> bool:
        serves_late = self.identity is not None and self.identity.serves_late and not self.member.is_live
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
        return self._turn(config).at if (config := self._due_config()) else math.inf

    def _turn(self, config: Config) -> Turn:
        loaded = self._loaded
        assert loaded
        retry_at = max(self._failures.retry_at(config.version.hash), self._deaths.rest_until)
        at = max(self._pace.next_push_at, retry_at, -math.inf if loaded.is_served else loaded.patience_until)
        if not self.member.is_live:
            return Turn(at, WholePushCause.NOT_LIVE)
        if self._is_forced:
            return Turn(at, WholePushCause.RESYNC)
        at, way = self._deltas.turn(self._vitals, loaded, config, at)
        if way is WholePushCause.UNKNOWN_BASE and self._repair:
            way = WholePushCause(self._repair)
        return Turn(max(at, retry_at), way)

    async def _push_delta(self, config: Config, delta: bytes) -> bool:
        """Returns False if the proxy did not take it."""
        client, base, hash = self._news.live_client, self._last_hash, config.version.hash
        assert client
        if not self._begin_push(config, None):
            return True
        started = self.member.last_push_at = self._loop.time()
        try:
            state = await self._deltas.send(client, config, delta)
        except ProxyUnreachable as error:
            if error.maybe_delivered:
                self._doubt = Doubt(config, hash, min(max(MIN_DOUBT, self._loop.time() - started), MAX_DOUBT))
            raise
        except ProxyError:
            await self._read()
            if self._last_hash != base:
                self._deltas.owed = None  # That was the cause, and what it holds now may be known too.
            return False
        self._record_load(
            config, Loaded(hash, self._loop.time(), config.version, contents=config.contents), state
        )
        return True

    async def _push(self, cause: WholePushCause) -> None:
        self._settle()
        async with self._slots.hold(self.member.url):
            # While it waited for a slot, another proxy's refusal may have been traced.
            if cause is WholePushCause.REFUSED and await self._tried_a_newer_delta():
                return
            if not (config := self._due_config()):
                return
            config, steps = await self._way_to(config)
            force, self._is_forced = self._is_forced, False
            for step in list[FirstStep | None](steps) or [None]:
                if not self._begin_push(config, step):
                    self._is_forced |= force
                    return
                sent, hash = (step.config, step.config.hash) if step else (config, config.version.hash)
                size = len(sent.payload)
                if sent.contents and not force and (overflow := self._vitals.overflow(size, sent.contents)):
                    failure: ProxyError = ConfigTooLarge(overflow)
                    started = self._loop.time()
                    continue
                started = self.member.last_push_at = self._loop.time()
                self.member.whole_push_cause = cause
                try:
                    with metrics.pushing(self.member, size, self._loop.time):
                        await self._send(sent.payload, hash, force=force)
                except ProxyError as error:
                    failure = error
                else:
                    self._record_success(config, step, started)
                    return
                # A step that is ahead has only the config's entities, so the next would be refused too.
                is_proven = step and step.is_ahead and cause is WholePushCause.REFUSED
                if not isinstance(failure, ConfigTooLarge if is_proven else ConfigRejected | ConfigTooLarge):
                    break
        try:
            await self._record_failure(config, step, started, failure)
        finally:
            del failure  # Its traceback holds this frame, and that cycle would hold the whole config.

    async def _tried_a_newer_delta(self) -> bool:
        loaded, config = self._loaded, self._due_config()
        if not (loaded and self.member.is_live and config and loaded.is_served) or self._is_forced:
            return False
        way = self._deltas.way(self._vitals, loaded, config)
        return isinstance(way, bytes) and await self._push_delta(config, way)

    async def _send(self, body: bytes | Payload, hash: str, *, force: bool) -> None:
        if self.member.is_live and (client := self._news.live_client):
            self._news.knows("")
            await client.push_named(body, hash, force=force)
        else:
            await (self.client.push(body, force=True) if force else self.client.push(body))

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
            **(
                {"whole_because": member.whole_push_cause.value}
                if member.is_live and member.whole_push_cause
                else {}
            ),
            seconds=round(now - started, 3),
        )
        self._deltas.loaded_whole(len((step.config if step else config).payload), is_step=step is not None)
        self._pace.record(started, now)
        self._slots.record(now - started)
        self._polls_to_spare = MOST_POLLS_PUT_OFF
        patience = max(MIN_PATIENCE, PATIENCE_IN_LOAD_TIMES * self._pace.load_time)
        patience *= 2 ** min(self._unconfirmed_pushes, MAX_PATIENCE_DOUBLINGS)
        self._unconfirmed_pushes += 1
        # A beacon that could not be reached before is not waited for.
        cause = self._loaded.cause if self._loaded and not member.is_live else ""
        if step:
            metrics.FIRST_STEPS.labels(member.fleet).inc()
            sent, beacon = step.config, step.config.beacon
            is_asked = member.is_live or (self._needs_beacon(beacon) and not cause)
            earlier = self._loaded.step.in_a_row if self._loaded and self._loaded.step else 0
            stepping = Stepping(config, beacon, now + patience, earlier + 1)
            loaded = Loaded(sent.hash, now, contents=sent.contents, step=stepping)
            loaded.patience_until = now + patience + STEP_PATIENCE * is_asked
        else:
            loaded = Loaded(version.hash, now, version, contents=config.contents)
            loaded.patience_until = now if cause else now + patience
            self._plan = Plan() if self._plan.steps else self._plan  # Its steps are whole configs.
        loaded.cause = cause
        self._record_load(config, loaded)

    def _record_load(self, config: Config, loaded: Loaded, state: LiveState | None = None) -> None:
        if self._repair:
            metrics.repaired(self.member, self._repair)
        self._repair, self._failures, self._loaded = None, Failures(), loaded
        self._deaths.loaded(config, loaded.since)  # A first step may have all of its routes.
        self.member.reported_hash = self._last_hash = loaded.hash
        self._poll_within()
        # Another hand may have changed it while it waited for its workers.
        is_current = state is not None and state.hash == loaded.hash
        self._news.knows(state.revision if state and is_current else "")
        if state and is_current:
            self._note_serving(loaded, state)
        self._claim()

    async def _record_failure(
        self, config: Config, step: FirstStep | None, started: float, error: ProxyError
    ) -> None:
        now, identity, dialect = self._loop.time(), self.identity, self.member.dialect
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
        if (self.identity, self.member.dialect) == (identity, dialect) and self._failures.blame_the_config:
            await self._report_rejection(config, error)

    async def _report_rejection(self, config: Config, error: ProxyError) -> None:
        self._settle()
        if isinstance(error, ConfigTooLarge | ProxyDied):
            self._deltas.could_not_load(self._vitals, config)
        try:
            await self._director.rejected(self.member, config, self.client, error)
            self._deltas.blamed()
        except ProxyError:
            self._failures.is_final = False
            raise


def dialect_of(identity: Identity, size_limits: SizeLimits, *, is_live: bool = False) -> Dialect:
    listens = None if identity.listeners is None else tuple(Listen(*each) for each in identity.listeners)
    dialect = Dialect(
        identity.proxy,
        identity.router,
        identity.release,
        identity.plugins,
        listens,
        runs_lua=identity.runs_lua,
        size_limits=size_limits,
        live_protocol=PROTOCOL if is_live else None,
        knows_queries=identity.knows_queries,
    )
    return _shared(dialect)


@functools.lru_cache(maxsize=16)
def _shared(dialect: Dialect) -> Dialect:
    """One copy for a whole fleet, which can then be told apart from others without comparing fields."""
    return dialect
