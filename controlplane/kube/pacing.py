"""How fast the API server is called: a rate limit for writes, and a pause after failures."""

import asyncio
from random import Random

from controlplane.kube.errors import ApiError

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 3.0
LONGEST_RETRY_AFTER = 30.0


class RateLimiter:
    """A token bucket that serves its callers in order of arrival."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval = 1 / qps
        self._credit = (burst - 1) * self._interval
        self._next_turn = float("-inf")

    async def acquire(self) -> None:
        now = asyncio.get_running_loop().time()
        turn = max(self._next_turn, now - self._credit)
        self._next_turn = turn + self._interval
        if turn > now:
            await asyncio.sleep(turn - now)


class Backoff:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._pause = FIRST_PAUSE

    def reset(self) -> None:
        self._pause = FIRST_PAUSE

    async def wait(self, error: Exception | None = None) -> None:
        asked = min(error.retry_after, LONGEST_RETRY_AFTER) if isinstance(error, ApiError) else 0
        pause, self._pause = self._pause, min(self._pause * 2, LONGEST_PAUSE)
        await asyncio.sleep(asked + self._random.uniform(pause / 2, pause))
