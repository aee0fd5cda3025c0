"""What `fleetgate status` shows."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.text import Text

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.cli.operator.output import as_json, bar, columns, count, name_of, plain, span, state_of

SHORT_HASH = 8
ROOM_FOR_A_LIST = 5


@dataclass
class Picture:
    overview: pb.Overview = field(default_factory=pb.Overview)
    proxies: list[pb.Proxy] = field(default_factory=list)
    broken: list[pb.Resource] = field(default_factory=list)
    warned: list[pb.Resource] = field(default_factory=list)

    @property
    def is_healthy(self) -> bool:
        overview = self.overview
        synced = all(0 < fleet.proxies == fleet.synced_proxies for fleet in overview.fleets)
        waiting = overview.unready or overview.resources.pending
        losing = overview.deletion_held or any(fleet.routes_lost for fleet in overview.fleets)
        return synced and not (waiting or losing or self.broken) and overview.leader == overview.answered_by

    def as_json(self) -> dict[str, object]:
        return as_json(self.overview) | {
            "proxies": [as_json(proxy) for proxy in self.proxies],
            "broken": [as_json(resource) for resource in self.broken],
            "warned": [as_json(resource) for resource in self.warned],
        }


def status_lines(picture: Picture, *, wide: bool, height: int | None) -> list[Text]:
    """With a `height`, rows are left out so that the summary stays in sight. Trouble comes first."""
    summary = _summary(picture)
    room = None if height is None else max(height - len(summary), 10)
    left = room and room // 2 if picture.proxies else room
    objects = _objects("BROKEN", "red", [(it, it.reasons) for it in picture.broken], left)
    # The summary counts the warnings, so they can give way.
    if left is None or (left := left - len(objects)) >= ROOM_FOR_A_LIST:
        objects += _objects("WARNINGS", "yellow", [(it, it.warnings) for it in picture.warned], left)
    return summary + _proxies(picture, wide, room and room - len(objects)) + objects


def _summary(picture: Picture) -> list[Text]:
    overview, counts = picture.overview, picture.overview.resources
    rows = [("Leader", plain(_pod_of(overview.leader)) if overview.leader else plain("none", "red"))]
    for fleet in overview.fleets:
        if len(overview.fleets) > 1:
            rows.append(("Fleet", plain(fleet.name, "bold")))
        rows.append(("Proxies", _convergence(fleet, picture.proxies)))
        if fleet.live_proxies:
            rows.append(
                ("Live", plain(f"{fleet.live_proxies:,}/{fleet.proxies:,} take changes without a reload"))
            )
        rows += [
            (
                "Revision",
                plain(f"{it.number}  {it.hash[:SHORT_HASH]}  {it.dialect}  {it.size_bytes / 1024:,.0f} KiB"),
            )
            for it in fleet.revisions
        ]
        if fleet.routes or fleet.routes_lost:
            lost = f", {fleet.routes_lost:,} lost" if fleet.routes_lost else ""
            rows.append(("Routes", plain(f"{fleet.routes:,}").append(lost, "red")))
    objects = plain(f"{counts.total:,}")
    for number, word, style in (
        (counts.pending, "pending", "yellow"),
        (counts.broken, "broken", "red"),
        (counts.warned, "with warnings", "yellow"),
    ):
        if number:
            objects.append(", ").append(f"{number:,} {word}", style)
    rows.append(("Objects", objects))
    rows += [("Not ready", plain(reason, "red")) for reason in overview.unready]
    rows += [("Note", plain(notice, "yellow")) for notice in overview.notices]
    return columns((plain(label, "bold"), text) for label, text in rows)


def _pod_of(identity: str) -> str:
    return identity.rpartition("_")[0] or identity


def _convergence(fleet: pb.Fleet, proxies: list[pb.Proxy]) -> Text:
    if not fleet.proxies:
        return plain("none", "red")
    behind = Counter(
        state_of(proxy).plain.partition(",")[0]
        for proxy in proxies
        if proxy.fleet == fleet.name and _is_behind(proxy) and not (proxy.terminating or proxy.excused)
    )
    others = "".join(f", {number:,} {state}" for state, number in behind.most_common())
    return bar(fleet.synced_proxies, fleet.proxies).append(
        f"  {fleet.synced_proxies:,}/{fleet.proxies:,} synced{others}"
    )


def _is_behind(proxy: pb.Proxy) -> bool:
    return proxy.state != pb.PROXY_STATE_SYNCED


def _trouble(proxy: pb.Proxy) -> str:
    return proxy.last_error if _is_behind(proxy) else ""


def _liveness(proxy: pb.Proxy) -> str:
    return "yes" if proxy.live else "aside" if proxy.why_not_live else "no"


def _reload(proxy: pb.Proxy) -> str:
    return proxy.whole_push_cause.replace("_", " ") or "-"


def _proxies(picture: Picture, wide: bool, room: int | None) -> list[Text]:
    # An error is given once, and the rarest first, so that one outage cannot crowd out another fault.
    sharing = Counter(map(_trouble, picture.proxies))
    ordered = sorted(
        picture.proxies,
        key=lambda it: (
            not _trouble(it),
            not _is_behind(it),
            sharing[_trouble(it)],
            _trouble(it),
            it.fleet,
            it.pod,
        ),
    )
    shown = ordered
    if room is not None and len(ordered) + len(sharing.keys() - {""}) > room - 2:
        shown, room = [], room - 3
        for proxy in ordered:
            room -= 1 + bool(_trouble(proxy) and (not shown or _trouble(shown[-1]) != _trouble(proxy)))
            if room < 0:
                break
            shown.append(proxy)
    if not shown:
        return []

    now, shows_liveness = time.time(), any(it.live or it.why_not_live for it in picture.proxies)
    cells: list[dict[str, str | Text]] = [
        {
            "POD": it.pod,
            **({"FLEET": it.fleet} if len(picture.overview.fleets) > 1 else {}),
            "VERSION": it.version or "-",
            "STATE": state_of(it),
            "HOLDS": it.held_hash[:SHORT_HASH] if it.held_hash.strip("0") else "-",
            "LAG": span(it.lag.ToMilliseconds() / 1000) if it.HasField("lag") else "-",
            "PUSHED": f"{span(now - it.last_push_time.ToMilliseconds() / 1000)} ago"
            if it.HasField("last_push_time")
            else "-",
            **({"LIVE": _liveness(it), "LAST RELOAD": _reload(it)} if shows_liveness else {}),
            **(
                {"ADDRESS": it.address, "DIALECT": it.dialect or "-", "READY": str(it.ready).lower()}
                if wide
                else {}
            ),
        }
        for it in shown
    ]
    head, *rows = columns((list(row.values()) for row in cells), head=list(cells[0]))
    lines = [Text(), head]
    for proxy, row in zip(shown, rows, strict=True):
        lines.append(row)
        if (error := _trouble(proxy)) and (number := sharing.pop(error, 0)):
            lines.append(plain(f"  {error}" + f" (and the next {number - 1:,})" * (number > 1), "dim"))
    if hidden := ordered[len(shown) :]:
        behind = sum(map(_is_behind, hidden))
        state = f"{behind:,} of them behind" if behind else "all synced"
        lines.append(plain(f"and {len(hidden):,} more, {state}; `fleetgate status --all` lists them", "dim"))
    return lines


def _objects(
    title: str, style: str, objects: Sequence[tuple[pb.Resource, Sequence[str]]], room: int | None
) -> list[Text]:
    if not objects:
        return []
    lines = [Text(), plain(title, "bold")]
    for index, (resource, causes) in enumerate(objects):
        if room is not None and index and len(lines) + 2 + len(causes) > room:
            more = count(len(objects) - index, "more object")
            return [*lines, plain(f"and {more}; `fleetgate status --all` lists them", "dim")]
        lines.append(plain(name_of(resource.ref), style))
        lines += [plain(f"  {cause}") for cause in causes]
    return lines
