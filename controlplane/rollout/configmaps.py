"""The record, and the content of the revisions that it names, as ConfigMaps.

With the content in Kubernetes too, a pin needs neither Redis nor any replica's memory.
"""

import asyncio
import hashlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from controlplane.history.versions import Snapshot
from controlplane.kube.client import Api, ApiError
from controlplane.kube.reflector import ObjectWatch
from controlplane.resources.base import Key
from controlplane.rollout import record

RECORD_KEY, PART_KEY = "serving.json", "part"
OWNER_LABEL, REVISION_LABEL = "fleetgate.io/record", "fleetgate.io/revision"
# A ConfigMap holds 1 MiB.
PART_BYTES = 900_000
_MANAGED = {"app.kubernetes.io/managed-by": "fleetgate"}


class ConfigMaps:
    def __init__(self, api: Api, key: Key) -> None:
        self.key = key
        self._api = api
        self._collection = f"/api/v1/namespaces/{key.namespace}/configmaps"
        # A name may be longer than a label's value.
        self._owner = hashlib.sha256(key.name.encode()).hexdigest()[:16]

    async def watch(self, on_version: Callable[[str], None]) -> NoReturn:
        await ObjectWatch(
            self._api,
            kind="ConfigMap",
            collection=self._collection,
            name=self.key.name,
            on_object=lambda found: on_version(found["metadata"]["resourceVersion"] if found else ""),
        ).run()

    async def read(self) -> tuple[str, str]:
        """The record's text and resourceVersion, which is empty if there is none."""
        for found in await self._list(fieldSelector=f"metadata.name={self.key.name}"):
            return (found.get("data") or {}).get(RECORD_KEY, ""), found["metadata"]["resourceVersion"]
        return record.encode(record.NOTHING), ""

    async def write(self, text: str, version: str) -> str:
        """Fails with a conflict unless the record is still at `version`."""
        metadata = {"name": self.key.name, "labels": _MANAGED, "resourceVersion": version}
        method, path = (
            ("PUT", f"{self._collection}/{self.key.name}") if version else ("POST", self._collection)
        )
        written = await self._api.request(
            method, path, body={"metadata": metadata, "data": {RECORD_KEY: text}}
        )
        return str(written["metadata"]["resourceVersion"])

    async def save(self, snapshot: Snapshot) -> None:
        packed = await asyncio.to_thread(record.pack, snapshot)
        labels = _MANAGED | {OWNER_LABEL: self._owner, REVISION_LABEL: snapshot.id}
        for number, start in enumerate(range(0, len(packed), PART_BYTES)):
            name = f"{self.key.name}-{snapshot.id}-{number:03}"
            part = b64encode(packed[start : start + PART_BYTES]).decode()
            body = {"metadata": {"name": name, "labels": labels}, "binaryData": {PART_KEY: part}}
            try:
                await self._api.request("POST", self._collection, body=body)
            except ApiError as error:
                if error.status != 409:
                    raise
                await self._api.request("PUT", f"{self._collection}/{name}", body=body)

    async def load(self, id: str) -> Snapshot:
        found = await self._list(labelSelector=f"{OWNER_LABEL}={self._owner},{REVISION_LABEL}={id}")
        if not found:
            raise record.Unreadable(f"the ConfigMaps {self.key.name}-{id}-* are missing")
        found.sort(key=lambda each: each["metadata"]["name"])
        packed = b"".join(b64decode((each.get("binaryData") or {}).get(PART_KEY, "")) for each in found)
        return await asyncio.to_thread(record.unpack, packed, id)

    async def keep_only(self, ids: Collection[str]) -> None:
        others = "".join(f",{REVISION_LABEL}!={id}" for id in ids)
        for each in await self._list(labelSelector=f"{OWNER_LABEL}={self._owner}{others}"):
            await self._api.request("DELETE", f"{self._collection}/{each['metadata']['name']}")

    async def _list(self, **selectors: str) -> list[dict[str, Any]]:
        return list((await self._api.request("GET", self._collection, params=selectors))["items"] or ())
