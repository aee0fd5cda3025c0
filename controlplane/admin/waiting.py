"""Follows one object until it is served as it stands in the cluster.

A watch may lag, and the verdict on the version before an edit is often "served". So the object and its
plugins are read from the API server, and no verdict counts until it is about what was read.
"""

import asyncio
import re
from collections.abc import AsyncIterator

from grpc import StatusCode

from controlplane.admin import resources
from controlplane.admin.calls import Refusal
from controlplane.admin.replica import Replica
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.kube.client import ApiError, ApiUnreachable
from controlplane.resources.base import Key, Resource
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.judge import TRANSLATORS

CHECK_INTERVAL = 0.05
REPORT_INTERVAL = 0.25
# While our view differs from what was read, it may be the reading that is out of date.
REREAD_INTERVAL = 1.0

_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


def key_of(replica: Replica, ref: pb.ResourceRef) -> Key:
    kind = resources.kind_named(ref.kind)
    key = Key(kind.kind, ref.namespace if kind.namespaced else "", ref.name)
    if kind.on_demand or kind.kind not in TRANSLATORS:
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"A {kind.kind} has no verdict: wait for what uses it.")
    # They become part of a URL.
    if not _NAME.fullmatch(key.name) or (kind.namespaced and not _NAME.fullmatch(key.namespace)):
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"{str(key)[:600]!r} is not the name of an object.")
    if key.kind in replica.watches.unwatched_kinds:
        raise Refusal(StatusCode.FAILED_PRECONDITION, f"This Fleetgate does not watch the kind {key.kind}.")
    if kind.namespaced and not replica.engine.scope.has_namespace(key.namespace):
        raise Refusal(
            StatusCode.FAILED_PRECONDITION, f"This Fleetgate does not watch the namespace {key.namespace}."
        )
    return key


async def progress(replica: Replica, key: Key) -> AsyncIterator[pb.Resource]:
    engine, loop = replica.engine, asyncio.get_running_loop()
    read: dict[Key, Resource | None] = {}
    read_at, report_at = loop.time(), loop.time() + REPORT_INTERVAL
    while True:
        involved = {
            key,
            *(used for outcome in engine.builder.outcomes(key).values() for used in _plugins(outcome.uses)),
        }
        if unread := sorted(involved - read.keys()):
            read |= {each: await _read(replica, each) for each in unread}
            read_at = loop.time()
            continue
        if (current := read[key]) is None:
            raise Refusal(StatusCode.NOT_FOUND, f"{key} does not exist.")

        unseen = [each for each in sorted(involved) if engine.store.objects.get(each) != read[each]]
        untranslated = [each for each in sorted(involved) if not engine.reconciler.is_translated(each)]
        message = resources.resource(engine, key)
        if unseen or untranslated:
            step = f"seen the latest {unseen[0]}" if unseen else f"translated the latest {untranslated[0]}"
            message = pb.Resource(
                ref=message.ref,
                verdict=pb.VERDICT_PENDING,
                wanted_generation=current.metadata.generation,
                served_generation=message.served_generation,
                reasons=[f"Fleetgate has not yet {step}.", *(f"{lack}." for lack in replica.unready())],
            )
        elif message.verdict == pb.VERDICT_SERVED and message.warnings and engine.builder.awaited:
            # It may be served without the very certificate that is being fetched.
            message.verdict = pb.VERDICT_PENDING
            message.reasons.append(f"Fleetgate is fetching {min(engine.builder.awaited)}.")
        if message.verdict == pb.VERDICT_SERVED:
            yield message
            return
        if loop.time() >= report_at:
            yield message
            report_at = loop.time() + REPORT_INTERVAL
        if unseen and loop.time() > read_at + REREAD_INTERVAL:
            read.clear()
        await asyncio.sleep(CHECK_INTERVAL)


def _plugins(keys: frozenset[Key]) -> list[Key]:
    return [key for key in keys if key.kind in ("KongPlugin", "KongClusterPlugin")]


async def _read(replica: Replica, key: Key) -> Resource | None:
    try:
        await replica.api.limiter.acquire()
        return parse(BY_NAME[key.kind], await replica.api.request("GET", replica.watches.path(key)))
    except (ApiError, ApiUnreachable) as error:
        status = error.status if isinstance(error, ApiError) else None
        if status == 404:
            return None
        code = StatusCode.FAILED_PRECONDITION if status == 403 else StatusCode.UNAVAILABLE
        raise Refusal(code, f"Fleetgate cannot read {key} from the API server: {error}.") from None
