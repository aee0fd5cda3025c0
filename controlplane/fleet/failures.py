"""What a run of failed pushes to one proxy means for the next."""

import math

from controlplane.building.config import Config
from dataplane_client.errors import ConfigRejected, ConfigTooLarge, ProxyBusy, ProxyError, ProxyServerError

FIRST_RETRY, LAST_RETRY = 0.25, 30.0
# One 500 may be chance. Some invalid plugin configs crash Kong's validator every time.
SERVER_ERRORS_BEFORE_BLAME = 2
# A proxy can die during a push by chance. Soon after it has been blamed on a config, once is enough.
DEATHS_BEFORE_BLAME, WARY_FOR = 3, 60.0
DEATHS_BEFORE_RESTS, LONGEST_REST = 8, 300.0
# Long enough for a pod that keeps crashing to be started again.
TIME_TO_DIE = 360.0


class ProxyDied(ProxyError):
    """The proxy, or one of its workers, keeps dying as it loads a config."""


class Deaths:
    """Unlike `Failures`, they are remembered when the proxy restarts."""

    def __init__(self) -> None:
        self.fatal_hash: str | None = None  # It is not sent again.
        self.rest_until = -math.inf
        self.count = 0  # Since a new config was last served.
        self._unserved: tuple[Config, float] | None = None
        self._blamed_at = -math.inf
        self._first_load_at = math.inf  # Since the last death.

    def loaded(self, config: Config, now: float) -> None:
        """Kong answers a push before it builds its router, which is what takes the memory."""
        # Where the beacon cannot be reached, only time tells one run of deaths from the next.
        if now - self._first_load_at > TIME_TO_DIE:
            self.survived()
        self._unserved, self._first_load_at = (config, now), min(self._first_load_at, now)

    def serves(self, hash: str) -> None:
        if self._unserved and self._unserved[0].version.hash == hash:
            self.survived()

    def last_load(self, now: float, *, has_restarted: bool) -> Config | None:
        """The config that it had only just taken, if it has restarted before serving that."""
        unserved = self._unserved
        if unserved and now - unserved[1] > TIME_TO_DIE:
            self.survived()
        elif unserved and has_restarted:
            self._unserved = None
            return unserved[0]
        return None

    def record(self, hash: str, now: float) -> bool:
        """Returns whether the config is to blame."""
        self.count, self._unserved, self._first_load_at = self.count + 1, None, math.inf
        if self.count >= DEATHS_BEFORE_RESTS:
            self.rest_until = now + min(2 ** min(self.count - DEATHS_BEFORE_RESTS, 16), LONGEST_REST)
        if self.count < DEATHS_BEFORE_BLAME and now >= self._blamed_at + WARY_FOR:
            return False
        self.fatal_hash, self._blamed_at = hash, now
        return True

    def is_empty(self, now: float) -> None:
        """It has nothing to lose, and the fault may have been its own, so in time it gets another try."""
        if now >= self._blamed_at + LONGEST_REST:
            self.fatal_hash = None

    def survived(self) -> None:
        self.count, self.fatal_hash, self.rest_until, self._unserved = 0, None, -math.inf, None
        self._first_load_at = math.inf


class Failures:
    def __init__(self) -> None:
        self.cause = ""
        self.is_final = False  # The same bytes would get the same answer.
        self.blame_the_config = False
        self._hash: str | None = None
        self._count = self._server_errors = 0
        self._same_at = self._other_at = -math.inf

    def record(self, hash: str, error: ProxyError, now: float) -> None:
        self._hash, self.cause = hash, str(error)
        self._server_errors = self._server_errors + 1 if isinstance(error, ProxyServerError) else 0
        self.is_final = isinstance(error, ConfigRejected | ConfigTooLarge)
        self.blame_the_config = self.is_final or self._server_errors >= SERVER_ERRORS_BEFORE_BLAME
        self._same_at = now + min(FIRST_RETRY * 2 ** min(self._count, 16), LAST_RETRY)
        self._count += 1
        if isinstance(error, ProxyBusy):
            self._other_at = now + error.retry_after
        else:
            # Another config may be the fix, so it is spared the backoff.
            self._other_at = now if self.is_final else now + FIRST_RETRY

    @property
    def suspect_the_step(self) -> bool:
        """Whether a first step, which also holds the proxy's old entities, may be what it fails on."""
        return self._server_errors >= SERVER_ERRORS_BEFORE_BLAME

    def refuses(self, hash: str) -> bool:
        return self.is_final and hash == self._hash

    def retry_at(self, hash: str) -> float:
        return max(self._same_at, self._other_at) if hash == self._hash else self._other_at
