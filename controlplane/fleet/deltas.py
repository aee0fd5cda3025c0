"""Whether a live proxy's next change can go as a delta, and when. If not, why it takes a whole push.

A delta blames no one and bans no config: all that its failure does is to call for a whole push.
"""

import asyncio
import math
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

import structlog

from controlplane.building.config import Config
from controlplane.fleet import metrics
from controlplane.fleet.loaded import Loaded
from controlplane.fleet.member import Member
from controlplane.fleet.member import WholePushCause as Cause
from controlplane.fleet.pacing import Pace
from controlplane.model.dialect import Dialect
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.loading import Vitals
from dataplane_client.errors import DeltaRefused, ProxyBusy, ProxyError, ProxyUnreachable
from dataplane_client.live import LiveClient, LiveState

log = structlog.get_logger()

# A whole push would only keep the workers behind for longer, so they get this long to serve a delta's base.
LAG_PATIENCE = 30.0
BUSY_ANSWERS_BEFORE_A_WHOLE_PUSH = 30
# Configs that were built before a refusal was traced have its fault too. Each would cost a whole push.
TIME_TO_WITHHOLD, REST_AFTER_A_REFUSAL = 1.0, 0.05


@dataclass(frozen=True)
class _Change:
    delta: bytes | None  # None if it is too large.


# Proxies that make the same change share it, for as long as one of their tasks keeps it.
_CHANGES = WeakValueDictionary[tuple[Dialect, str, str], _Change]()


class Turn(NamedTuple):
    at: float
    way: bytes | Cause  # A delta, or why the whole config goes.


class Deltas:
    def __init__(self, member: Member) -> None:
        self.owed: Cause | None = None  # A whole push, because of what became of an earlier one.
        self._member, self._clock = member, asyncio.get_running_loop().time
        self._pace = Pace(0.0)
        self._change: _Change | None = None
        self._refused_hash: str | None = None
        self._busy_answers = 0
        self._busy_until = self._withheld_by = -math.inf
        # The largest config that the proxy has loaded whole, and the smallest that it could not.
        self._loaded_size, self._unloadable_size = 0, math.inf

    def turn(self, vitals: Vitals, loaded: Loaded, config: Config, whole_at: float) -> Turn:
        """`whole_at` is the soonest that a whole push could go."""
        way = self.way(vitals, loaded, config)
        delta_at = max(self._pace.next_push_at, self._busy_until)
        if self.owed is Cause.REFUSED:
            whole_at = max(whole_at, self._withheld_by)
            # While the whole push must wait, a newer config may be rid of the fault.
            if isinstance(way, Cause) or not loaded.is_served or whole_at <= max(delta_at, self._clock()):
                return Turn(whole_at, Cause.REFUSED)
        if isinstance(way, Cause):
            return Turn(whole_at, way)
        if not loaded.is_served:
            return Turn(max(whole_at, loaded.since + LAG_PATIENCE), Cause.LAGGING)
        return Turn(delta_at, way)

    def way(self, vitals: Vitals, loaded: Loaded, config: Config) -> bytes | Cause:
        dialect = self._member.dialect
        if not (dialect and loaded.hash and loaded.contents and config.contents):
            return Cause.UNKNOWN_BASE
        if self.owed and (self.owed is not Cause.REFUSED or config.version.hash == self._refused_hash):
            return self.owed
        if not self._could_load_whole(vitals, config):
            return Cause.SIZE_LIMIT
        change_id = dialect, loaded.hash, config.version.hash
        if (change := _CHANGES.get(change_id)) is None:
            delta = driver_of(dialect).delta(*change_id, config.contents.diff(loaded.contents))
            change = _CHANGES[change_id] = _Change(delta)
        self._change = change
        return change.delta or Cause.LARGE_CHANGE

    async def send(self, client: LiveClient, config: Config, delta: bytes) -> LiveState:
        member, started = self._member, self._clock()
        try:
            state = await client.push_delta(delta)
        except ProxyError as error:
            metrics.sent_delta(member, len(delta), self._clock() - started, error)
            if not isinstance(error, ProxyUnreachable):
                log.info("delta was not taken", fleet=member.fleet, proxy=member.name, cause=str(error))
                self._not_taken(config, error)
            raise
        metrics.sent_delta(member, len(delta), self._clock() - started)
        log.debug("sent a delta", fleet=member.fleet, proxy=member.name, hash=config.version.hash)
        self._pace.record(started, self._clock())
        self.owed, self._busy_answers = None, 0
        return state

    def loaded_whole(self, size: int, *, is_step: bool) -> None:
        self._loaded_size = max(self._loaded_size, size)
        if size >= self._unloadable_size:
            self._unloadable_size = math.inf
        if not is_step:
            self.owed, self._busy_answers, self._change = None, 0, None

    def blamed(self) -> None:
        """The whole push has done its job, and the config without the fault can go as a delta."""
        self.owed, self._withheld_by = None, self._clock() + TIME_TO_WITHHOLD

    def could_not_load(self, vitals: Vitals, config: Config) -> None:
        """It was too large for the proxy, or killed it."""
        if _is_within_stated_limits(vitals, config):
            self._unloadable_size = min(self._unloadable_size, config.size)
            if self._loaded_size >= config.size:
                self._loaded_size = 0

    def _not_taken(self, config: Config, error: ProxyError) -> None:
        if isinstance(error, ProxyBusy):
            self._busy_until, self._busy_answers = self._clock() + error.retry_after, self._busy_answers + 1
            if self._busy_answers >= BUSY_ANSWERS_BEFORE_A_WHOLE_PUSH:
                self.owed = Cause.LAGGING
        elif isinstance(error, DeltaRefused) and error.reason == "size":
            self.owed = Cause.LARGE_CHANGE
        else:
            self.owed, self._refused_hash = Cause.REFUSED, config.version.hash
            # Each newer config is likely to be refused as well, and churn must not make a stream of them.
            self._busy_until = self._clock() + REST_AFTER_A_REFUSAL

    def _could_load_whole(self, vitals: Vitals, config: Config) -> bool:
        """A restart must not find the config too large. Only whole pushes can find an unstated limit."""
        is_untried = self._unloadable_size < math.inf and config.size > self._loaded_size
        return not is_untried and _is_within_stated_limits(vitals, config)


def _is_within_stated_limits(vitals: Vitals, config: Config) -> bool:
    overflows = config.contents and vitals.overflow(config.size, config.contents)
    return not overflows and config.size <= (vitals.size_limits.body or math.inf)
