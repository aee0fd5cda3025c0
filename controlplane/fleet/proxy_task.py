"""What the two kinds of sync task share: sleeping, publishing a member's state, and excusing it."""

import abc
import asyncio
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from controlplane.fleet.member import Director, Member, State
from controlplane.fleet.options import FleetOptions
from controlplane.fleet.pacing import Slots
from controlplane.util.bugs import describe_bug
from dataplane_client.errors import ProxyError, ProxyIncompatible, ProxyUnreachable

log = structlog.get_logger()

JITTER = 0.2
# Polls start, and waits end, on common ticks: a batch costs far less CPU than as many separate wakings.
LONGEST_TICK, TICKS_IN_A_WAIT = 0.1, 50
FIRST_RETRY = 0.05
# A timer this late means that we are short of CPU. Polls would then time out through no fault of the
# proxies, and each would cost a new TLS handshake, which keeps us short.
OVERLOADED = 0.2
PAUSE_AFTER_A_BUG = 5.0


@dataclass(frozen=True, slots=True)
class TaskContext:
    options: FleetOptions
    director: Director
    poll_interval: Callable[[], float]
    longest_wait: Callable[[], float]  # For news from a live proxy.
    random: random.Random
    # Apart, so that dead proxies do not keep new ones waiting.
    first_contacts: Slots
    reconnections: Slots


class ProxyTask(abc.ABC):
    """Keeps one Member true, for as long as it is at one address."""

    def __init__(self, member: Member, surroundings: TaskContext) -> None:
        self.member = member
        self._surroundings = surroundings
        self._options, self._director = surroundings.options, surroundings.director
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._poll_at = -math.inf
        self._failed_contacts = 0
        self._excuse: asyncio.TimerHandle | None = None
        self._published = self._snapshot()
        self._last_served = ""
        member.behind_since = self._loop.time()

    async def run(self) -> None:
        try:
            while True:
                self._woken.clear()
                try:
                    await self._step()
                except ProxyError as error:
                    self._lose_contact(error)
                except AssertionError:
                    raise  # With an invariant broken, nothing that this replica says can be trusted.
                except Exception as error:
                    self._lose_contact(ProxyUnreachable(describe_bug(error)))
                    await asyncio.sleep(PAUSE_AFTER_A_BUG)
                await self._sleep_until(self._next_step_at())
        finally:
            self.stop()
            await self._close()

    def stop(self) -> None:
        if self._excuse:
            self._excuse.cancel()

    def wake(self) -> None:
        """What it should hold, or who may push, has changed."""
        self._woken.set()

    def recheck(self) -> None:
        """Ask the proxy now."""
        self._poll_at = -math.inf
        self.wake()

    def resync(self) -> None:
        self.recheck()

    def publish(self) -> None:
        self._review_excuse()
        if (snapshot := self._snapshot()) != self._published:
            self._published = snapshot
            self._director.changed(self.member)

    @abc.abstractmethod
    async def _step(self) -> None: ...

    @abc.abstractmethod
    async def _close(self) -> None: ...

    def _next_step_at(self) -> float:
        return self._poll_at

    def _lose_contact(self, error: ProxyError) -> None:
        # It may have restarted empty, so nothing stands proven.
        self.member.held = self.member.reported_hash = None
        self._poll_within(FIRST_RETRY * 2 ** min(self._failed_contacts, 16))
        self._failed_contacts += 1
        if isinstance(error, ProxyIncompatible):
            self.member.dialect = None
            self._enter(State.INCOMPATIBLE, str(error))
        else:
            self._enter(State.UNREACHABLE, str(error))

    def _enter(self, state: State, cause: str = "") -> None:
        member = self.member
        if cause and cause != member.last_error:
            log.warning(
                "proxy is behind", fleet=member.fleet, proxy=member.name, state=state.value, cause=cause
            )
        elif member.last_error and state is State.SYNCED:
            log.info("proxy has caught up", fleet=member.fleet, proxy=member.name)
        member.state, member.last_error = state, cause
        served_before = self._last_served
        self._last_served = member.held.hash if member.held else served_before
        if state is State.SYNCED:
            member.behind_since = None
        # Under unbroken churn a sound proxy is never synced, so each newer config that it serves counts.
        elif member.behind_since is None or self._last_served != served_before:
            member.behind_since = self._loop.time()
        self.publish()

    def _poll_within(self, limit: float = math.inf) -> None:
        interval = min(self._surroundings.poll_interval(), limit)
        when = self._loop.time() + self._jittered(interval)
        self._poll_at = when - when % min(interval / 10, LONGEST_TICK)

    def _wait_within(self, limit: float) -> float:
        longest = min(self._surroundings.longest_wait(), limit)
        seconds = self._jittered(longest)
        return seconds - (self._loop.time() + seconds) % (longest / TICKS_IN_A_WAIT)

    def _jittered(self, seconds: float) -> float:
        return seconds * (1 - JITTER * self._surroundings.random.random())

    async def _sleep_until(self, when: float) -> None:
        if when == math.inf:
            await self._woken.wait()
            return
        timer = self._loop.call_at(max(when, self._loop.time()), self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()
        if when == self._poll_at > -math.inf and self._loop.time() - timer.when() > OVERLOADED:
            self._poll_within()

    def _is_due(self, when: float) -> bool:
        # A timer may fire a clock tick early.
        return when <= self._loop.time() + 0.001

    def _snapshot(self) -> tuple[object, ...]:
        member = self.member
        return member.state, member.dialect, member.counts, member.held, member.last_error

    def _review_excuse(self) -> None:
        wait = self._options.excuse_unready_after
        if wait and self.member.state is State.UNREACHABLE and not self.member.ready:
            self._excuse = self._excuse or self._loop.call_later(wait, self._grant_excuse)
        else:
            self.stop()
            self._excuse, self.member.excused = None, False

    def _grant_excuse(self) -> None:
        log.warning("no longer waiting for proxy", fleet=self.member.fleet, proxy=self.member.name)
        self.member.excused = True
        self.publish()
