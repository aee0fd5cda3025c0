"""A takeover's verdict, in the log and in `fleetgate status`."""

from collections import Counter
from collections.abc import Iterator

import structlog

from controlplane.release.takeover.verdict import Verdict

log = structlog.get_logger()

MOST_NAMED = 10


def notices(verdict: Verdict, is_shadow: bool) -> list[str]:
    harms = []
    if verdict.losses:
        harms.append(f"stop serving {_named({each.object for each in verdict.losses})}.")
    if holding := verdict.holding:
        change, cure = holding[0]
        objects = _named({each.change.source or each.change.heir or "a route" for each in holding})
        example = f", such as {change.request}" if change.request else ""
        harms.append(f"take a guard or TLS from requests for {objects}{example}. {cure}")
    lead = (
        "A takeover would"
        if is_shadow
        else "Proxies keep KIC's config until --allow-lossy-takeover, as we would"
    )
    found = [f"{lead} {harm}" for harm in harms]
    if verdict.unknown:
        lead = (
            "What a takeover would change is unknown"
            if is_shadow
            else "Proxies keep their config until --allow-lossy-takeover"
        )
        found.append(f"{lead}: {'; '.join(verdict.unknown[:MOST_NAMED])}.")
    if verdict.holds or (verdict.findings and is_shadow):
        found.append("`fleetgate compare` lists the requests whose answers would change.")
    return found


def log_news(before: Verdict, now: Verdict, is_shadow: bool) -> Iterator[None]:
    for difference in sorted(set(now.differences) - set(before.differences)) if is_shadow else ():
        log.info("The proxies' config would differ", **difference._asdict())
        yield
    known = set(before.findings)
    for change, cure in (each for each in now.findings if each not in known):
        fields = {"aspect": change.aspect, "request": str(change.request or ""), "now": change.now}
        fields |= {"then": change.then, "objects": ", ".join(map(str, change.objects))}
        if cure:
            log.warning("A request would lose a guard or TLS", **fields, cure=cure)
        elif is_shadow:
            log.info("An answer would change", **fields)
        yield
    for key, what, cause in sorted(set(now.losses) - set(before.losses)):
        log.warning("A takeover would stop serving this", object=str(key), what=what, cause=cause)
        yield
    for cause in sorted(set(now.unknown) - set(before.unknown)):
        log.warning("What a takeover would change is unknown", cause=cause)
    if is_shadow and not now.unknown:
        counts = Counter(difference.change for difference in now.differences)
        lost = len(now.holding_objects)
        log.info("Compared with the proxies", lost_objects=lost, changed_answers=len(now.findings), **counts)
    elif not is_shadow and now.holds and (now.losses, now.holding) != (before.losses, before.holding):
        log.error(
            "Proxies keep KIC's config: fix these objects, or pass --allow-lossy-takeover",
            objects=", ".join(map(str, now.holding_objects)),
            **({"cure": now.holding[0].cure} if now.holding else {}),
        )


def _named(objects: set[object]) -> str:
    names = sorted(map(str, objects))
    return ", ".join(names[:MOST_NAMED]) + (
        f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    )
