"""Finds what a refused config is at fault for, once for all the proxies that refuse it."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import structlog

from controlplane.fleet.member import Config, Member, Revision
from controlplane.render.kong.reading import items_of
from controlplane.runtime.broken import metrics
from controlplane.runtime.broken.blame import Blame, Verdict
from controlplane.runtime.broken.suspects import Suspect, found_by_validating, named_by
from controlplane.runtime.builder import Builder
from controlplane.runtime.track import Track
from dataplane_client.client import ProxyClient
from dataplane_client.errors import ConfigRejected, ProxyIncompatible, ProxyServerError

log = structlog.get_logger()


class _Finding(NamedTuple):
    suspects: list[Suspect]
    message: str
    refused: Revision
    held: Revision | None


class _State:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.accepted: bytes | None = None  # A config that a proxy has taken.
        self.finding: _Finding | None = None


class Tracer:
    def __init__(self) -> None:
        self._states = WeakKeyDictionary[Track, _State]()

    def accepted(self, track: Track, revision: Revision) -> None:
        if track.config and track.config.revision.hash == revision.hash:
            self._states.setdefault(track, _State()).accepted = track.config.body

    async def trace(self, member: Member, config: Config, client: ProxyClient, error: Exception) -> None:
        track = config.revision.series
        assert isinstance(track, Track)
        state = self._states.setdefault(track, _State())
        async with state.lock:
            suspects = await _suspects(state, config, client, error) if track.dialect.proxy == "kong" else []
        # Server errors that no entity brings on are the proxy's own.
        if suspects or isinstance(error, ConfigRejected):
            held = member.held if member.held and member.held.series is track else None
            state.finding = _Finding(suspects, str(error), config.revision, held)
        else:
            metrics.REJECTIONS.labels("false").inc()

    def verdicts(self, builder: Builder) -> Iterator[tuple[Track, Verdict]]:
        """Of the rejections traced since the last call, which is to come right after a build."""
        for track in builder.tracks.values():
            state = self._states.get(track)
            if state is None or (finding := state.finding) is None:
                continue
            state.finding = None
            blame = Blame(track, builder.translators[track.dialect])
            if finding.suspects:
                verdicts = set(blame.of_suspects(finding.suspects))
            else:
                verdicts = set(blame.of_message(finding.message, finding.refused, finding.held))
            if verdicts:
                metrics.REJECTIONS.labels("true").inc()
            elif track.config and track.config.revision.hash == finding.refused.hash:
                metrics.REJECTIONS.labels("false").inc()
                log.error(
                    "No object can be blamed for a refused config", fleet=track.fleet, cause=finding.message
                )
            yield from ((track, verdict) for verdict in sorted(verdicts))


async def _suspects(state: _State, config: Config, client: ProxyClient, error: Exception) -> list[Suspect]:
    track = config.revision.series
    # Another proxy may have refused these bytes first, or the config may have moved on from the fault.
    if state.finding and state.finding.refused.hash == config.revision.hash:
        return state.finding.suspects
    items = items_of(config.body)
    if suspects := named_by(error, items):
        return suspects
    if isinstance(track, Track) and track.config and track.config.revision.hash != config.revision.hash:
        wanted = items_of(track.config.body)
        items = {id_: item for id_, item in items.items() if wanted.get(id_) == item}
    try:
        return await found_by_validating(client, items, items_of(state.accepted) if state.accepted else {})
    except (ProxyServerError, ProxyIncompatible):
        return []
