"""What replicas share in ConfigMaps, with the lag and the lost replies of the API server."""

import asyncio

from controlplane.kube.errors import ApiError, ApiUnreachable
from controlplane.kube.state_document import Stored
from controlplane.release import state
from controlplane.resources.base import Key
from tests.simulation.proxies import markers_in


class Lagging:
    def __init__(self, random):
        self._random = random

    async def _lag(self):
        await asyncio.sleep(self._random.choice([0.001, 0.001, 0.01, 0.1]))


class Document(Lagging):
    def __init__(self, name, random):
        super().__init__(random)
        self.key = Key("ConfigMap", "sim", name)
        self.texts = [(0.0, None)]  # Each that there has been, and since when.
        self.lost_replies = 0.03  # Of writes.
        self._watchers = []

    async def watch(self, on_stored, on_gap=None):
        changes = asyncio.Queue()
        self._watchers.append(changes)
        try:
            on_stored(self._stored)
            while True:
                await changes.get()
                # A standby's watch can be silent for longer than a failover takes.
                await asyncio.sleep(self._random.choice([0.001, 0.2, 5]))
                on_stored(self._stored)
        finally:
            self._watchers.remove(changes)

    async def read(self):
        await self._lag()
        found = self._stored
        await self._lag()
        return found

    async def write(self, text, version):
        await self._lag()
        if version != self._stored.version:
            raise ApiError(409, "the object has been modified")
        self.texts.append((asyncio.get_running_loop().time(), text))
        for changes in self._watchers:
            changes.put_nowait(None)
        version = self._stored.version
        await self._lag()
        if self._random.random() < self.lost_replies:
            raise ApiUnreachable("the reply was lost")
        return version

    @property
    def _stored(self):
        return Stored(self.texts[-1][1], str(len(self.texts) - 1 or ""))


class ReleaseState(Document):
    @property
    def records(self):
        """Each that there has been, and since when."""
        return [(time, state.decode(text) if text else state.NOTHING) for time, text in self.texts]

    @property
    def record(self):
        return state.decode(self.texts[-1][1]) if self.texts[1:] else state.NOTHING


class RevisionCopies(Lagging):
    def __init__(self, random):
        super().__init__(random)
        self.packed = {}
        self.markers = {}  # Of every revision that was ever saved.

    async def save(self, snapshot):
        await self._lag()
        self.packed[snapshot.id] = state.pack(snapshot)
        self.markers[snapshot.id] = markers_in(b"".join(each.text for each in snapshot.objects.values()))

    async def load(self, id):
        await self._lag()
        if id not in self.packed:
            raise state.Unreadable("it is missing")
        return state.unpack(self.packed[id], id)

    async def keep_only(self, ids):
        self.packed = {id: packed for id, packed in self.packed.items() if id in ids}
