"""Objects as the API server has them just now, to tell whether a watch has caught up."""

import asyncio
import re
from collections.abc import Iterable

from grpc import StatusCode

from controlplane.admin.calls import Refusal
from controlplane.admin.replica import Replica
from controlplane.kube import answers
from controlplane.kube.client import JSON, ApiError, ApiUnreachable
from controlplane.kube.on_demand import Sighting, sighting_of
from controlplane.resources.base import Key, OnDemand, Resource
from controlplane.resources.kinds import BY_NAME, parse

READS_AT_ONCE = 8
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


def is_name(key: Key) -> bool:
    """Only such a key may become part of a URL."""
    return bool(
        _NAME.fullmatch(key.name) and (not BY_NAME[key.kind].namespaced or _NAME.fullmatch(key.namespace))
    )


def why_unwatched(replica: Replica, key: Key) -> str:
    if key.kind in replica.watches.unwatched_kinds:
        return f"This Fleetgate does not watch the kind {key.kind}."
    if key.namespace and not replica.engine.scope.has_namespace(key.namespace):
        return f"This Fleetgate does not watch the namespace {key.namespace}."
    return ""


class Readings:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.found: dict[Key, Resource | Sighting | None] = {}

    async def read(self, keys: Iterable[Key]) -> None:
        keys = sorted(keys)
        for start in range(0, len(keys), READS_AT_ONCE):
            batch = keys[start : start + READS_AT_ONCE]
            self.found.update(zip(batch, await asyncio.gather(*map(self._read, batch)), strict=True))

    def agree(self, key: Key, held: Resource | None) -> bool:
        found = self.found[key]
        if not isinstance(found, Sighting):
            return held == found
        if isinstance(held, OnDemand) and held.loaded_version:
            return held.loaded_version == found.version
        return held is not None and (held == found.stub or not isinstance(held, OnDemand))

    async def _read(self, key: Key) -> Resource | Sighting | None:
        kind, api, watches = BY_NAME[key.kind], self._replica.api, self._replica.watches
        try:
            await api.limiter.acquire()
            if kind.has_status:
                return parse(kind, await api.request("GET", watches.path(key)))
            # A list of one, as the role has no `get` on these. No Secret's value is asked for.
            reply = await api.request(
                "GET",
                watches.path(key).rpartition("/")[0],
                params={"fieldSelector": f"metadata.name={key.name}", **watches.selectors(key.kind)},
                accept=_METADATA_ONLY if kind.on_demand else JSON,
            )
            read = sighting_of if kind.on_demand else parse
            return next((read(kind, each) for each in answers.items_of(reply)), None)
        except (ApiError, ApiUnreachable) as error:
            status = error.status if isinstance(error, ApiError) else None
            if status == 404:
                return None
            code = StatusCode.FAILED_PRECONDITION if status == 403 else StatusCode.UNAVAILABLE
            raise Refusal(code, f"Fleetgate cannot read {key} from the API server: {error}.") from None
