"""Carries what a reflector sees into the store."""

from controlplane.kube.client import Manifest
from controlplane.kube.store import ROUTE_KINDS, Observed, Store, observed_of
from controlplane.resources.base import Key, Resource
from controlplane.resources.kinds import Kind, parse


def key_of(kind: Kind, manifest: Manifest) -> Key:
    metadata = manifest["metadata"]
    return Key(kind.kind, metadata.get("namespace", ""), metadata["name"])


class StoreSink:
    """The objects of one kind, in one namespace or in all."""

    def __init__(self, store: Store, kind: Kind) -> None:
        self._store = store
        self._kind = kind
        self._keys: set[Key] = set()
        self._listed: set[Key] = set()
        self._changed: list[tuple[Resource, Observed | None]] = []
        # Until the first list ends the watch has a gap, so no one takes a part of it for the whole.
        self._shows_at_once = kind.kind in ROUTE_KINDS

    def begin_list(self) -> None:
        self._listed, self._changed = set(), []

    def stage(self, manifest: Manifest) -> None:
        resource = parse(self._kind, manifest)
        observed = observed_of(manifest) if self._kind.has_status else None
        key = resource.key
        self._listed.add(key)
        if self._shows_at_once:
            self._keys.add(key)
            self._store.put(resource, observed)
        # Staging only what differs keeps a relist from holding the cluster twice, and the swap short.
        elif self._store.objects.get(key) != resource or self._store.observed.get(key) != observed:
            self._changed.append((resource, observed))

    def commit_list(self) -> None:
        for key in self._keys - self._listed:
            self._store.remove(key)
        for resource, observed in self._changed:
            self._store.put(resource, observed)
        self._keys, self._shows_at_once = self._listed, False
        self.begin_list()

    def update(self, manifest: Manifest) -> None:
        self._keys.add(self._store.ingest(self._kind.kind, manifest))

    def delete(self, manifest: Manifest) -> None:
        key = key_of(self._kind, manifest)
        self._keys.discard(key)
        self._store.remove(key)
