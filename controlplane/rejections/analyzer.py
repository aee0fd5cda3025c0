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
from controlplane.proxies.driver import Objections, Refusal
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.renderer import Payload
from controlplane.rejections import metrics
from controlplane.rejections.blame import Blame, Verdict
from dataplane_client.client import ProxyClient
from dataplane_client.errors import ConfigRejected

log = structlog.get_logger()


class _Finding(NamedTuple):
    objections: Objections | None
    message: str
    refused: ConfigVersion
    held: ConfigVersion | None


class _State:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.accepted: bytes | Payload | None = None  # A config that a proxy has taken.
        self.finding: _Finding | None = None


class RejectionAnalyzer:
    def __init__(self) -> None:
        self._states = WeakKeyDictionary[ConfigSeries, _State]()

    def accepted(self, series: ConfigSeries, version: ConfigVersion) -> None:
        if series.config and series.config.version.hash == version.hash:
            self._states.setdefault(series, _State()).accepted = series.config.payload

    async def trace(self, member: Member, config: Config, client: ProxyClient, error: Exception) -> None:
        series = config.version.series
        assert isinstance(series, ConfigSeries)
        state = self._states.setdefault(series, _State())
        async with state.lock:
            objections = await _objections(state, series, config, client, error)
        # Server errors that no entity brings on are the proxy's own.
        if objections or isinstance(error, ConfigRejected):
            held = member.held if member.held and member.held.series is series else None
            state.finding = _Finding(objections, str(error), config.version, held)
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
            if finding.objections:
                verdicts = set(blame.of_objections(finding.objections))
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


async def _objections(
    state: _State, series: ConfigSeries, config: Config, client: ProxyClient, error: Exception
) -> Objections | None:
    # Another proxy may have refused these bytes first, or the config may have moved on from the fault.
    if state.finding and state.finding.refused.hash == config.version.hash:
        return state.finding.objections
    newest = series.config
    wanted = newest.body if newest and newest.version.hash != config.version.hash else None
    accepted = bytes(state.accepted) if state.accepted else None
    return await driver_of(series.dialect).trace(client, Refusal(error, config.body, wanted, accepted))
