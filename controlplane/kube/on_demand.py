"""Secrets and ConfigMaps: all are known by their metadata, and only the wanted ones by their content.

The store holds a stub for each. A stub changes only with our own labels and annotations, so edits to
other people's Secrets stop here. Content, once loaded, stays until newer content replaces it.
"""

import asyncio
from collections.abc import Set
from random import Random
from typing import NamedTuple, NoReturn

import structlog

from controlplane.kube import answers, metrics
from controlplane.kube.client import Api, ApiError, ApiUnreachable, Manifest
from controlplane.kube.discovery import collection_path
from controlplane.kube.pacing import Backoff
from controlplane.kube.store import Store
from controlplane.kube.store_sink import key_of
from controlplane.resources.base import OUR_ANNOTATIONS, Key, Resource, read_metadata
from controlplane.resources.key_pairs import with_last_good
from controlplane.resources.kinds import BY_NAME, Kind, parse

log = structlog.get_logger()

# Fetches are bounded by this and not by --apiserver-qps, under which 10,000 credentials would hold up
# the first push for over a minute and a half.
CONCURRENT_FETCHES = 8
# Pydantic would give each stub a set of its own, which is a sixth of its memory.
_STUB_FIELDS = {"metadata"}


class Sighting(NamedTuple):
    stub: Resource
    version: str


def sighting_of(kind: Kind, manifest: Manifest) -> Sighting:
    metadata = manifest["metadata"]
    labels = metadata.get("labels") or {}
    ours = {name: value for name, value in labels.items() if name.startswith(OUR_ANNOTATIONS)}
    kept = read_metadata({**metadata, "labels": ours})
    return Sighting(
        kind.model.model_construct(_STUB_FIELDS, metadata=kept, data={}), metadata["resourceVersion"]
    )


class Contents:
    def __init__(self, api: Api, store: Store, random: Random) -> None:
        self._api = api
        self._store = store
        self._random = random
        self._seen: dict[Key, Sighting] = {}
        self._wanted: frozenset[Key] = frozenset()
        self._loaded: dict[Key, str] = {}  # The resourceVersion of the content in the store.
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._fetching: set[Key] = set()  # Queued or in flight, so that one key's fetches never overlap.

    def want(self, keys: Set[Key]) -> None:
        if keys is self._wanted:
            return
        before, self._wanted = self._wanted, frozenset(keys)
        for key in before ^ self._wanted:
            self._settle(key)

    def see(self, sighting: Sighting) -> None:
        key = sighting.stub.key
        if self._seen.get(key) != sighting:
            self._seen[key] = sighting
            self._settle(key)

    def forget(self, key: Key) -> None:
        self._seen.pop(key, None)
        self._loaded.pop(key, None)
        self._store.remove(key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(CONCURRENT_FETCHES):
                tasks.create_task(self._work(), name="fetch contents")

    def _settle(self, key: Key) -> None:
        if key not in self._seen:
            return
        if key not in self._wanted:
            self._loaded.pop(key, None)
        if key not in self._loaded:
            self._store.put(self._seen[key].stub)
        if self._is_due(key) and key not in self._fetching:
            self._fetching.add(key)
            self._queue.put_nowait(key)

    def _is_due(self, key: Key) -> bool:
        return key in self._wanted and key in self._seen and self._loaded.get(key) != self._seen[key].version

    async def _work(self) -> NoReturn:
        backoff = Backoff(self._random)
        while True:
            key = await self._queue.get()
            asked = self._seen.get(key)
            try:
                if self._is_due(key):
                    await self._fetch(key)
            except (ApiError, ApiUnreachable) as error:
                metrics.WATCH_ERRORS.labels(key.kind).inc()
                log.warning("Cannot fetch a referenced object; retrying", object=str(key), cause=str(error))
                await backoff.wait(error)
                self._queue.put_nowait(key)
                continue
            backoff.reset()
            self._fetching.discard(key)
            if self._seen.get(key) is not asked:
                self._settle(key)

    async def _fetch(self, key: Key) -> None:
        kind, asked = BY_NAME[key.kind], self._seen[key]
        # A list of one, since the role in Kong's chart allows list and watch on Secrets but not get.
        reply = await self._api.request(
            "GET",
            collection_path(kind, kind.versions[0], key.namespace),
            params={
                "fieldSelector": f"metadata.name={key.name}",
                "resourceVersion": asked.version,
                "resourceVersionMatch": "NotOlderThan",
            },
        )
        if not (found := answers.items_of(reply)):
            if self._seen.get(key) is asked:
                self.forget(key)
        elif key in self._seen and key in self._wanted:
            manifest = found[0]
            self._loaded[key] = manifest["metadata"]["resourceVersion"]
            fetched = parse(kind, {**manifest, "loadedVersion": self._loaded[key]})
            self._store.put(with_last_good(fetched, self._store.objects.get(key)))


class StubSink:
    """The metadata of one kind, in one namespace or in all."""

    def __init__(self, contents: Contents, kind: Kind) -> None:
        self._contents = contents
        self._kind = kind
        self._keys: set[Key] = set()
        self._listed: dict[Key, Sighting] = {}

    def begin_list(self) -> None:
        self._listed = {}

    def stage(self, manifest: Manifest) -> None:
        sighting = sighting_of(self._kind, manifest)
        self._listed[sighting.stub.key] = sighting

    def commit_list(self) -> None:
        for key in self._keys - self._listed.keys():
            self._contents.forget(key)
        for sighting in self._listed.values():
            self._contents.see(sighting)
        self._keys = set(self._listed)
        self.begin_list()

    def update(self, manifest: Manifest) -> None:
        sighting = sighting_of(self._kind, manifest)
        self._keys.add(sighting.stub.key)
        self._contents.see(sighting)

    def delete(self, manifest: Manifest) -> None:
        key = key_of(self._kind, manifest)
        self._keys.discard(key)
        self._contents.forget(key)
