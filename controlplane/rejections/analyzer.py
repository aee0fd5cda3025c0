"""Finds what a refused config is at fault for, once for all the proxies that refuse it."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import structlog

from controlplane.building.builder import Builder
from controlplane.building.config import Config, ConfigVersion
from controlplane.building.series import ConfigSeries
from controlplane.fleet.member import Member
from controlplane.proxies.kong.render.reading import items_of
from controlplane.rejections import metrics
from controlplane.rejections.blame import Blame, Verdict
from controlplane.rejections.suspects import Suspect, found_by_validating, named_by
from dataplane_client.client import ProxyClient
from dataplane_client.errors import ConfigRejected, ProxyIncompatible, ProxyServerError

log = structlog.get_logger()


class _Finding(NamedTuple):
    suspects: list[Suspect]
    message: str
    refused: ConfigVersion
    held: ConfigVersion | None


class _State:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.accepted: bytes | None = None  # A config that a proxy has taken.
        self.finding: _Finding | None = None


class RejectionAnalyzer:
    def __init__(self) -> None:
        self._states = WeakKeyDictionary[ConfigSeries, _State]()

    def accepted(self, series: ConfigSeries, version: ConfigVersion) -> None:
        if series.config and series.config.version.hash == version.hash:
            self._states.setdefault(series, _State()).accepted = series.config.body

    async def trace(self, member: Member, config: Config, client: ProxyClient, error: Exception) -> None:
        series = config.version.series
        assert isinstance(series, ConfigSeries)
        state = self._states.setdefault(series, _State())
        async with state.lock:
            suspects = await _suspects(state, config, client, error) if series.dialect.proxy == "kong" else []
        # Server errors that no entity brings on are the proxy's own.
        if suspects or isinstance(error, ConfigRejected):
            held = member.held if member.held and member.held.series is series else None
            state.finding = _Finding(suspects, str(error), config.version, held)
        else:
            metrics.REJECTIONS.labels("false").inc()

    def verdicts(self, builder: Builder) -> Iterator[tuple[ConfigSeries, Verdict]]:
        """Of the rejections traced since the last call, which is to come right after a build."""
        for series in builder.all_series.values():
            state = self._states.get(series)
            if state is None or (finding := state.finding) is None:
                continue
            state.finding = None
            blame = Blame(series, builder.translators[series.dialect])
            if finding.suspects:
                verdicts = set(blame.of_suspects(finding.suspects))
            else:
                verdicts = set(blame.of_message(finding.message, finding.refused, finding.held))
            if verdicts:
                metrics.REJECTIONS.labels("true").inc()
            elif series.config and series.config.version.hash == finding.refused.hash:
                metrics.REJECTIONS.labels("false").inc()
                log.error(
                    "No object can be blamed for a refused config", fleet=series.fleet, cause=finding.message
                )
            yield from ((series, verdict) for verdict in sorted(verdicts))


async def _suspects(state: _State, config: Config, client: ProxyClient, error: Exception) -> list[Suspect]:
    series = config.version.series
    # Another proxy may have refused these bytes first, or the config may have moved on from the fault.
    if state.finding and state.finding.refused.hash == config.version.hash:
        return state.finding.suspects
    items = items_of(config.body)
    if suspects := named_by(error, items):
        return suspects
    if (
        isinstance(series, ConfigSeries)
        and series.config
        and series.config.version.hash != config.version.hash
    ):
        wanted = items_of(series.config.body)
        items = {id_: item for id_, item in items.items() if wanted.get(id_) == item}
    try:
        return await found_by_validating(client, items, items_of(state.accepted) if state.accepted else {})
    except (ProxyServerError, ProxyIncompatible):
        return []
