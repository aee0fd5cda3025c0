"""The cluster as last seen. Watches write to it; everything else reads it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import orjson

from controlplane.resources.base import Key, Resource
from controlplane.resources.kinds import BY_NAME, parse

# Hardly anything looks these up, so translating each as soon as it is listed wastes no work.
ROUTE_KINDS = frozenset(["Ingress", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"])


class Observed(NamedTuple):
    """An object's status as the API server has it, kept encoded because it is rarely read."""

    resource_version: str
    encoded: bytes

    @property
    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = orjson.loads(self.encoded)
        return status


class Store:
    def __init__(self) -> None:
        self.objects: dict[Key, Resource] = {}
        self.observed: dict[Key, Observed] = {}
        # Why the view is not whole, by watch. Nothing is pushed or written while it has entries.
        self.gaps: dict[str, str] = {}
        self.on_object: list[Callable[[Key], None]] = []
        self.on_status: list[Callable[[Key], None]] = []
        self.on_gaps: list[Callable[[], None]] = []

    @property
    def lacks_only_routes(self) -> bool:
        """A watch's name begins with its kind."""
        return all(watch.partition(" ")[0] in ROUTE_KINDS for watch in self.gaps)

    def ingest(self, kind: str, manifest: Mapping[str, Any]) -> Key:
        resource = parse(BY_NAME[kind], manifest)
        self.put(resource, observed_of(manifest) if BY_NAME[kind].has_status else None)
        return resource.key

    def put(self, resource: Resource, observed: Observed | None = None) -> None:
        key = resource.key
        if self.objects.get(key) != resource:
            self.objects[key] = resource
            for notify in self.on_object:
                notify(key)
        if observed is not None and self.observed.get(key) != observed:
            self.observed[key] = observed
            for notify in self.on_status:
                notify(key)

    def remove(self, key: Key) -> None:
        self.observed.pop(key, None)
        if self.objects.pop(key, None) is not None:
            for notify in self.on_object:
                notify(key)

    def set_gap(self, watch: str, reason: str | None) -> None:
        """Record why `watch` has no complete list yet, or with None that it has one."""
        if self.gaps.get(watch) == reason:
            return
        if reason is None:
            del self.gaps[watch]
        else:
            self.gaps[watch] = reason
        for notify in self.on_gaps:
            notify()


def observed_of(manifest: Mapping[str, Any]) -> Observed:
    # orjson hands back its whole working buffer; a copy is only as large as the text.
    encoded = bytes(memoryview(orjson.dumps(manifest.get("status") or {})))
    return Observed(manifest["metadata"].get("resourceVersion", ""), encoded)
