"""Objects and their verdicts, as messages."""

import asyncio
from collections.abc import Iterable, Iterator

from grpc import StatusCode

from controlplane.admin import paging, proxies
from controlplane.admin.calls import Refusal
from controlplane.admin.explain import reference
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.engine.engine import Engine
from controlplane.resources.base import Key
from controlplane.resources.kinds import KINDS, Kind
from controlplane.status.object_status import ObjectStatus, lagging_in
from controlplane.status.programmed import describe_faults, pending
from controlplane.translate.core.outcome import Effect
from controlplane.translate.core.reports import GatewayReport, PolicyReport, RouteReport

NAMED_LAGGING = 10
# A long list gives way to pushes after this many objects.
BATCH = 50

_SHORT_NAMES = {
    "ing": "Ingress",
    "svc": "Service",
    "gtw": "Gateway",
    "gc": "GatewayClass",
    "kp": "KongPlugin",
    "kcp": "KongClusterPlugin",
    "kc": "KongConsumer",
    "kup": "KongUpstreamPolicy",
    "kv": "KongVault",
}


def kind_named(text: str) -> Kind:
    """As kubectl takes it: in any case, plural or short, with or without its group."""
    word, _, group = text.lower().partition(".")
    word = _SHORT_NAMES.get(word, word).lower()
    for kind in KINDS:
        groups = ("", kind.group, *(f"{version}.{kind.group}" for version in kind.versions))
        if word in (kind.kind.lower(), kind.plural) and group in groups:
            return kind
    raise Refusal(StatusCode.INVALID_ARGUMENT, f"{text[:100]!r} is not a kind that Fleetgate reads.")


def verdict_of(object_status: ObjectStatus | None) -> pb.Verdict.ValueType:
    if object_status is None:
        return pb.VERDICT_UNUSED
    if object_status.outcome.faults:
        return pb.VERDICT_BROKEN
    return (
        pb.VERDICT_SERVED
        if object_status.served
        else pb.VERDICT_PENDING
        if object_status.waiting
        else pb.VERDICT_UNUSED
    )


def resource(engine: Engine, key: Key, only_fleet: str = "") -> pb.Resource:
    object_status = engine.status.object_status(key)
    message = pb.Resource(ref=reference(key), verdict=verdict_of(object_status))
    if object_status is None:
        message.reasons.append("It is not of this Fleetgate's class or Gateways, or nothing uses it.")
        return message

    outcome = object_status.outcome
    fleets = {
        name: each for name, each in object_status.fleets.items() if each.placed and only_fleet in ("", name)
    }
    behind = [
        member
        for name, each in fleets.items()
        if not each.served
        for member in lagging_in(engine.sources, name, key)
    ]
    message.wanted_generation = outcome.resource.metadata.generation
    message.served_generation = _served_generation(engine, object_status)
    message.proxies = sum(member.counts for name in fleets for member in engine.fleets.members(name))
    message.lagging_proxies = len(behind)
    message.lagging.extend(proxies.proxy(engine, member) for member in behind[:NAMED_LAGGING])
    message.warnings.extend(
        problem.message for problem in object_status.problems if problem.effect is Effect.WARNING
    )
    if message.verdict == pb.VERDICT_BROKEN:
        message.reasons.append(describe_faults(outcome))
    elif message.verdict == pb.VERDICT_PENDING:
        message.reasons.append((engine.selector.held_back(key) or pending(behind)).message)
    elif message.verdict == pb.VERDICT_UNUSED:
        message.reasons.extend(list(_refusals(object_status)) or ["It gives the proxies nothing to serve."])
    return message


def _served_generation(engine: Engine, object_status: ObjectStatus) -> int:
    outcome = object_status.outcome
    if object_status.served:
        return outcome.resource.metadata.generation
    if outcome.faults:
        held = all(each.served for each in object_status.fleets.values() if each.placed)
        return outcome.fallback.metadata.generation if outcome.fallback and held else 0
    return engine.status.served_generation.get(outcome.resource.key, 0) if object_status.waiting else 0


def _refusals(object_status: ObjectStatus) -> Iterator[str]:
    match object_status.outcome.report:
        case RouteReport(parents=parents) | PolicyReport(ancestors=parents):
            conditions = [condition for parent in parents for condition in parent.conditions]
        case GatewayReport():
            conditions = list(object_status.outcome.report.conditions)
        case _:
            conditions = []
    for condition in dict.fromkeys(conditions):
        if condition.type == "Accepted" and not condition.status:
            yield f"It is not accepted ({condition.reason}). {condition.message}".strip()


async def list_resources(engine: Engine, request: pb.ListResourcesRequest) -> pb.ListResourcesResponse:
    start, size = paging.start_of(request), paging.size_of(request)
    kind = kind_named(request.kind).kind if request.kind else ""
    keys = sorted(
        key
        for key in _candidates(engine, request)
        if key > start
        and kind in ("", key.kind)
        and request.namespace in ("", key.namespace)
        and request.name in ("", key.name)
    )
    reply = pb.ListResourcesResponse()
    for index, key in enumerate(keys, start=1):
        object_status = engine.status.object_status(key)
        if object_status and (not request.verdicts or verdict_of(object_status) in request.verdicts):
            if len(reply.resources) == size:
                last = reply.resources[-1].ref
                reply.next_page_token = paging.token_after((last.kind, last.namespace, last.name))
                break
            reply.resources.append(resource(engine, key))
        if index % BATCH == 0:
            await asyncio.sleep(0)
    return reply


def _candidates(engine: Engine, request: pb.ListResourcesRequest) -> Iterable[Key]:
    if request.warned:
        return engine.status.troubled.keys() - engine.status.broken
    return engine.status.broken if set(request.verdicts) == {pb.VERDICT_BROKEN} else engine.builder.keys()
