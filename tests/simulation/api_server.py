"""An API server in memory: versions, conflicts, and watches that lag by kind."""

import asyncio
import itertools
from collections import defaultdict

from controlplane.kube.client import ApiError, ApiUnreachable, RateLimiter
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME


def key_of(manifest):
    return Key(manifest["kind"], manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])


class ApiServer:
    def __init__(self):
        self.objects = {}
        self.watchers = []
        self.status_writes = 0
        self.events = []
        self._versions = itertools.count(1)

    def apply(self, manifest):
        key = key_of(manifest)
        old = self.objects.get(key)
        number = next(self._versions)
        fresh = {"uid": f"uid-{number}", "generation": 0, "creationTimestamp": f"{number:08}"}
        metadata = {name: (old["metadata"] if old else fresh)[name] for name in fresh}
        metadata["generation"] += old is None or old.get("spec") != manifest.get("spec")
        status = {"status": old["status"]} if old and "status" in old else {}
        self._store(key, status | manifest | {"metadata": manifest["metadata"] | metadata})

    def delete(self, key):
        if self.objects.pop(key, None):
            for notify in self.watchers:
                notify(key, None)

    def write_status(self, key, body):
        old = self.objects.get(key)
        if old is None:
            raise ApiError(404, "not found")
        if old["metadata"]["resourceVersion"] != body["metadata"]["resourceVersion"]:
            raise ApiError(409, "the object has been modified")
        self.status_writes += 1
        return self._store(key, old | {"status": body["status"]})

    def _store(self, key, manifest):
        metadata = manifest["metadata"] | {"resourceVersion": str(next(self._versions))}
        stored = self.objects[key] = manifest | {"metadata": metadata}
        for notify in self.watchers:
            notify(key, stored)
        return stored


class Connection:
    """One replica's client and watches. `inspect` sees each status when sent, `landed` when stored."""

    unwatched_kinds = frozenset()

    def __init__(self, server, store, random, inspect, landed):
        self.limiter = RateLimiter(100, 300)
        self._server, self._store, self._random = server, store, random
        self._inspect, self._landed = inspect, landed
        self._events = defaultdict(asyncio.Queue)
        self._kinds = sorted({"HTTPRoute", "Ingress", *(key.kind for key in server.objects)})
        for kind in self._kinds:
            store.set_gap(kind, "not listed yet")

    def path(self, key):
        return "/".join(key)

    def api_version(self, kind):
        return BY_NAME[kind].api_version

    def want(self, keys):
        """A Secret's content arrives only when a test applies it."""

    async def request(self, method, path, *, body):
        if path.endswith("/events"):
            await self._lag()
            self._server.events.append(body)
            return body
        key = Key(*path.split("/")[:3])
        self._inspect(key, body)
        await self._lag()
        before = self._server.objects.get(key)
        reply = self._server.write_status(key, body)
        self._landed(key, before, reply)
        await self._lag()
        if self._random.random() < 0.03:
            raise ApiUnreachable("the reply was lost")
        return reply

    async def run(self):
        self._server.watchers.append(self._queue)
        try:
            await asyncio.gather(*map(self._watch, self._kinds))
        finally:
            self._server.watchers.remove(self._queue)

    def _queue(self, key, manifest):
        self._events[key.kind].put_nowait((key, manifest))

    async def _watch(self, kind):
        await self._lag()
        self._events.pop(kind, None)
        for key, manifest in self._server.objects.items():
            if key.kind == kind:
                self._store.ingest(kind, manifest)
        self._store.set_gap(kind, None)
        while True:
            key, manifest = await self._events[kind].get()
            await self._lag()
            if manifest is None:
                self._store.remove(key)
            else:
                self._store.ingest(kind, manifest)

    async def _lag(self):
        await asyncio.sleep(self._random.choice([0.001, 0.001, 0.01, 0.2]))
