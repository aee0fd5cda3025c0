"""Judges a rollout by its query, counting only what proxies did while they had the change."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress

from controlplane.fleet.member import Member
from controlplane.release.options import Query
from controlplane.release.prometheus import Breach, NoAnswer, reach

# Says how the query is out of its bounds for these pods, if it is. Raises `NoAnswer`.
Ask = Callable[[Query, Collection[str]], Awaitable[str | None]]

# Kong's workers add up their counters once a second, so a sample can hold requests from a little before it.
COUNTING_LAG = 2.0
# Proxies with the change must be this much nearer the bounds than those without, lest noise pass for a cure.
CLEARLY_BETTER = 0.5


class QueryJudge:
    """Of one revision, through all its steps."""

    def __init__(self, query: Query, ask: Ask, began: float) -> None:
        self._query, self._ask, self._began = query, ask, began
        self._wait = window + COUNTING_LAG if (window := reach(query.text)) else 0.0
        self._holding_since: dict[str, float] = {}
        self._control: tuple[int, Breach] | None = None  # How many pods without the change fared how badly.

    def note_holders(self, ids: Collection[str], now: float) -> None:
        for id in ids:
            self._holding_since.setdefault(id, now)

    def covers_from(self, members: Sequence[Member]) -> float:
        """When the query stops seeing what any of these holders did before."""
        return max(self._holding_since[each.id] for each in members) + self._wait

    async def failure(self, chosen: Sequence[Member], others: Sequence[Member], now: float) -> str:
        """`others` serve the last good revision. Raises `NoAnswer`."""
        pods = [each.name for each in chosen if self.covers_from([each]) <= now]
        # A query that names no pods sees them all.
        if not pods or ("$pods" not in self._query.text and len(pods) < len(chosen)):
            return ""
        if not (breach := await self._ask(self._query, pods)):
            return ""
        if "$pods" in self._query.text and now >= self._began + self._wait:
            with suppress(NoAnswer):
                if await self._is_improvement(pods, [each.name for each in others]):
                    return ""
        return breach

    async def _is_improvement(self, pods: list[str], others: list[str]) -> bool:
        """Compares equal numbers of pods, as the query may be a sum. The last step goes by an earlier one."""
        if size := min(len(pods), len(others)):
            self._control = None
            if isinstance(without := await self._ask(self._query, others[:size]), Breach):
                self._control = size, without
        if not self._control or len(pods) < self._control[0]:
            return False
        size, without = self._control
        for start in range(0, len(pods), size):
            ours = await self._ask(self._query, pods[min(start, len(pods) - size) :][:size])
            if isinstance(ours, Breach) and not ours.excess < without.excess * CLEARLY_BETTER:
                return False
        return True
