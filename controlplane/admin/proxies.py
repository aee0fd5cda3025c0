"""Fleets and their members, as messages."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Iterator

from controlplane.admin.replica import Replica
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.building.config import Config
from controlplane.engine.engine import Engine
from controlplane.fleet.fleet import Fleet
from controlplane.fleet.member import Member, State
from controlplane.model.dialect import Dialect

WATCH_INTERVAL = 0.2


def overview(replica: Replica, fleet: str = "") -> pb.Overview:
    engine = replica.engine
    return pb.Overview(
        leader=replica.leader,
        answered_by=replica.identity,
        unready=replica.unready(),
        fleets=[_fleet(engine, each) for each in replica.fleets(fleet)],
        resources=pb.ResourceCounts(
            total=max((len(each.outcomes) for each in engine.builder.translators.values()), default=0),
            pending=len(engine.status.waiting),
            broken=len(engine.status.broken),
            warned=engine.status.warned,
        ),
        notices=list(_notices(replica)),
        deletion_held=engine.deletions.is_holding,
    )


def _notices(replica: Replica) -> Iterator[str]:
    if replica.engine.role.is_shadow:
        yield "This replica is a shadow: it pushes and writes nothing."
    elif not replica.leader:
        yield "No replica leads, so this is a standby's view."
    elif not replica.engine.role.is_leader():
        yield "The leader is not a Fleetgate that standbys can call, so this is a standby's view."
    yield from replica.engine.notices()
    members = [member for fleet in replica.fleets() for member in fleet.members.values()]
    yield from sorted({f"{member.caveat}." for member in members if member.caveat})
    aside = defaultdict[str, list[str]](list)
    for member in members:
        if member.why_not_live:
            aside[member.why_not_live].append(member.name)
    for cause, names in sorted(aside.items()):
        others = f" So it is with {len(names) - 1:,} more." * (len(names) > 1)
        yield f"{min(names)} is not live: {cause.rstrip('.')}.{others}"


def _fleet(engine: Engine, fleet: Fleet) -> pb.Fleet:
    counted = [member for member in fleet.members.values() if member.counts]
    all_series = engine.selector.serving.series_of(fleet.spec.name)
    return pb.Fleet(
        name=fleet.spec.name,
        proxies=len(counted),
        synced_proxies=sum(member.state is State.SYNCED for member in counted),
        live_proxies=sum(member.is_live for member in counted),
        revisions=[revision(series.dialect, series.config) for series in all_series if series.config],
        routes=engine.deletions.falls.routes.get(fleet.spec.name, 0),
        routes_lost=engine.deletions.falls.lost(fleet.spec.name),
    )


def revision(dialect: Dialect, config: Config) -> pb.Revision:
    number, hash = config.version.number, config.version.hash
    return pb.Revision(dialect=dialect.name, number=number, hash=hash, size_bytes=config.size)


def members(replica: Replica, fleet: str = "") -> Iterator[Member]:
    for each in replica.fleets(fleet):
        yield from each.members.values()


def state(member: Member) -> pb.ProxyState.ValueType:
    return pb.ProxyState.Value(f"PROXY_STATE_{member.state.name}")


def proxy(engine: Engine, member: Member) -> pb.Proxy:
    message = pb.Proxy(**_fields(engine, member))  # type: ignore[arg-type]
    now, wall_now = asyncio.get_running_loop().time(), time.time()
    if member.behind_since is not None:
        message.lag.FromMilliseconds(int((now - member.behind_since) * 1000))
        message.behind_since.FromMilliseconds(int((wall_now - now + member.behind_since) * 1000))
    if member.last_push_at is not None:
        message.last_push_time.FromMilliseconds(int((wall_now - now + member.last_push_at) * 1000))
    return message


def _fields(engine: Engine, member: Member) -> dict[str, Hashable]:
    series = engine.selector.series_of(member)
    wanted = engine.director.wanted(member) or (series.config if series else None)
    return {
        "id": member.id,
        "fleet": member.fleet,
        "pod": member.name,
        "address": member.address,
        "version": member.version,
        "dialect": member.dialect.name if member.dialect else "",
        "state": state(member),
        "wanted_hash": wanted.version.hash if wanted else "",
        "held_hash": member.reported_hash or "",
        "last_error": member.last_error,
        "ready": member.ready,
        "terminating": member.terminating,
        "excused": member.excused,
        "hash_only": not member.confirms_serving,
        "live": member.is_live,
        "why_not_live": member.why_not_live,
        "whole_push_cause": member.whole_push_cause.value if member.whole_push_cause else "",
    }


async def changes(replica: Replica, fleet: str) -> AsyncIterator[pb.WatchFleetResponse]:
    """Compares the present with what was last sent, which is all that a reader costs however slow it is."""
    engine = replica.engine
    sent: dict[tuple[str, str], object] = {}
    sent_overview = None
    while True:
        present = {(member.fleet, member.id): member for member in members(replica, fleet)}
        marks: dict[tuple[str, str], object] = {
            id_: (*_fields(engine, member).values(), member.behind_since, member.last_push_at)
            for id_, member in present.items()
        }
        if (now := overview(replica, fleet)) != sent_overview or marks != sent:
            yield pb.WatchFleetResponse(
                overview=now,
                proxies=[proxy(engine, present[id_]) for id_ in sorted(marks) if marks[id_] != sent.get(id_)],
                departed_proxies=[pb.Proxy(fleet=name, id=id_) for name, id_ in sorted(sent.keys() - marks)],
            )
            sent, sent_overview = marks, now
        await asyncio.sleep(WATCH_INTERVAL)
