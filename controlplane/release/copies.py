"""The content of the revisions that the record names, as ConfigMaps.

With the content in Kubernetes too, a pin needs neither Redis nor any replica's memory.
"""

import asyncio
import hashlib
from base64 import b64decode, b64encode
from collections.abc import Collection
from typing import Any, Protocol

from controlplane.history.versions import Snapshot
from controlplane.kube import answers
from controlplane.kube.client import Api, ApiError
from controlplane.kube.state_document import MANAGED_LABELS
from controlplane.release import state
from controlplane.resources.base import Key

PART_KEY = "part"
OWNER_LABEL, REVISION_LABEL = "fleetgate.io/record", "fleetgate.io/revision"
# A ConfigMap holds 1 MiB.
PART_BYTES = 900_000


class RevisionCopies(Protocol):
    async def save(self, snapshot: Snapshot) -> None: ...

    async def load(self, id: str) -> Snapshot: ...

    async def keep_only(self, ids: Collection[str]) -> None: ...


class ConfigMapCopies:
    def __init__(self, api: Api, key: Key) -> None:
        """`key` is the record's."""
        self.key = key
        self._api = api
        self._collection = f"/api/v1/namespaces/{key.namespace}/configmaps"
        # A name may be longer than a label's value.
        self._owner = hashlib.sha256(key.name.encode()).hexdigest()[:16]

    async def save(self, snapshot: Snapshot) -> None:
        await self.put(snapshot.id, await asyncio.to_thread(state.pack, snapshot))

    async def load(self, id: str) -> Snapshot:
        return await asyncio.to_thread(state.unpack, await self.get(id), id)

    async def put(self, id: str, packed: bytes) -> None:
        labels = MANAGED_LABELS | {OWNER_LABEL: self._owner, REVISION_LABEL: id}
        for number, start in enumerate(range(0, len(packed), PART_BYTES)):
            name = f"{self.key.name}-{id}-{number:03}"
            part = b64encode(packed[start : start + PART_BYTES]).decode()
            body = {"metadata": {"name": name, "labels": labels}, "binaryData": {PART_KEY: part}}
            try:
                await self._api.request("POST", self._collection, body=body, is_bulky=True)
            except ApiError as error:
                if error.status != 409:
                    raise
                await self._api.request("PUT", f"{self._collection}/{name}", body=body, is_bulky=True)

    async def get(self, id: str) -> bytes:
        found = await self._list(labelSelector=f"{OWNER_LABEL}={self._owner},{REVISION_LABEL}={id}")
        if not found:
            raise state.Unreadable(f"the ConfigMaps {self.key.name}-{id}-* are missing")
        found.sort(key=lambda each: each["metadata"]["name"])
        try:
            return b"".join(b64decode((each.get("binaryData") or {}).get(PART_KEY, "")) for each in found)
        except ValueError:
            raise state.Unreadable(state.DAMAGED_COPY) from None

    async def keep_only(self, ids: Collection[str]) -> None:
        others = "".join(f",{REVISION_LABEL}!={id}" for id in ids)
        for each in await self._list(labelSelector=f"{OWNER_LABEL}={self._owner}{others}"):
            await self._api.request("DELETE", f"{self._collection}/{each['metadata']['name']}")

    async def _list(self, **selectors: str) -> list[dict[str, Any]]:
        reply = await self._api.request("GET", self._collection, params=selectors, is_bulky=True)
        return answers.items_of(reply, answers.ConfigMap)
