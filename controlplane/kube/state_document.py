"""A text of our own that replicas share, as one key of a ConfigMap."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn, Protocol

from controlplane.kube import answers
from controlplane.kube.client import Api, Manifest
from controlplane.kube.reflector import ObjectWatch
from controlplane.resources.base import Key

MANAGED_LABELS = {"app.kubernetes.io/managed-by": "fleetgate"}


class Stored(NamedTuple):
    text: str | None = None
    version: str = ""  # Empty while the ConfigMap does not exist.


class StateDocument(Protocol):
    """Its calls raise `ApiError` and `ApiUnreachable`."""

    @property
    def key(self) -> Key: ...

    async def read(self) -> Stored: ...

    async def write(self, text: str, version: str) -> str:
        """Fails with a conflict unless it is still at `version`. Returns the new one."""

    async def watch(
        self, on_stored: Callable[[Stored], None], on_gap: Callable[[str | None], None] = ...
    ) -> NoReturn: ...


class ConfigMapDocument:
    def __init__(self, api: Api, key: Key, data_key: str) -> None:
        self.key = key
        self._api = api
        self._data_key = data_key
        self._collection = f"/api/v1/namespaces/{key.namespace}/configmaps"

    async def read(self) -> Stored:
        # A list, since KIC's role may not get.
        selector = {"fieldSelector": f"metadata.name={self.key.name}"}
        reply = await self._api.request("GET", self._collection, params=selector, is_bulky=True)
        found = answers.items_of(reply, answers.ConfigMap)
        return self._stored(found[0] if found else None)

    async def write(self, text: str, version: str) -> str:
        metadata = {"name": self.key.name, "labels": MANAGED_LABELS, "resourceVersion": version}
        method, path = (
            ("PUT", f"{self._collection}/{self.key.name}") if version else ("POST", self._collection)
        )
        body = {"metadata": metadata, "data": {self._data_key: text}}
        reply = await self._api.request(method, path, body=body, is_bulky=True)
        return str(answers.expect(answers.Object, reply)["metadata"]["resourceVersion"])

    async def watch(
        self, on_stored: Callable[[Stored], None], on_gap: Callable[[str | None], None] = lambda _: None
    ) -> NoReturn:
        await ObjectWatch(
            self._api,
            kind="ConfigMap",
            collection=self._collection,
            name=self.key.name,
            shape=answers.ConfigMap,
            on_object=lambda manifest: on_stored(self._stored(manifest)),
            on_gap=on_gap,
        ).run()

    def _stored(self, manifest: Manifest | None) -> Stored:
        if manifest is None:
            return Stored()
        text = (manifest.get("data") or {}).get(self._data_key)
        return Stored(text, manifest["metadata"]["resourceVersion"])
