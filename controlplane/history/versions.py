"""What a revision is made of, and how it gets its id.

An id is a digest of the revision's content, so it means the same in every process. It is derived from a sum
of the versions' digests, so one change costs one subtraction and one addition.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import orjson

from controlplane.resources.base import Key, Metadata, Resource, read_metadata
from controlplane.resources.core import Service
from controlplane.resources.kinds import BY_NAME, manifest_of, parse

# Part of a revision while they are ours.
SERVED_KINDS = frozenset(
    [
        *("Ingress", "TCPIngress", "UDPIngress"),
        *("Gateway", "ListenerSet", "BackendTLSPolicy"),
        *("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"),
        *("KongPlugin", "KongClusterPlugin", "KongUpstreamPolicy", "KongVault"),
    ]
)
# These decide what is ours, so all of them are.
CLASS_KINDS = frozenset(["IngressClass", "GatewayClass", "IngressClassParameters"])
# Of the Services that routes lead to, only the annotations are: their ports must fit today's endpoints.
ROUTING_KINDS = SERVED_KINDS | CLASS_KINDS | {"Service"}

_MODULUS = 2**128


class StoredObject(NamedTuple):
    digest: str
    text: bytes  # A manifest, as JSON.

    @classmethod
    def of_text(cls, text: bytes) -> "StoredObject":
        return cls(hashlib.sha256(text).hexdigest()[:32], text)

    def key(self) -> Key:
        """Raises ValueError unless `resource` can read it, as for a kind that a later release stored."""
        match orjson.loads(self.text):
            case {"kind": str(kind), "metadata": fields} if kind in ROUTING_KINDS:
                metadata = read_metadata(fields)
                return Key(kind, metadata.namespace, metadata.name)
        raise ValueError("it is no object that this release stores")

    def resource(self) -> Resource:
        manifest = orjson.loads(self.text)
        return parse(BY_NAME[manifest["kind"]], manifest)


Objects = Mapping[Key, StoredObject]


class Change(NamedTuple):
    before: StoredObject | None
    after: StoredObject | None


def version_of(resource: Resource) -> StoredObject:
    kind, namespace, name = resource.key
    if kind not in ROUTING_KINDS:
        raise ValueError(f"{resource.key} is never stored")
    if kind == "Service":
        metadata = Metadata(name=name, namespace=namespace, annotations=resource.metadata.annotations)
        resource = Service(metadata=metadata)
    return StoredObject.of_text(text_of(resource))


def text_of(resource: Resource) -> bytes:
    manifest = manifest_of(resource)
    metadata = manifest["metadata"]
    # Without these, undoing an edit gives the earlier id again, and a chart's new labels give no new one.
    metadata.pop("generation", None)
    if "global" in (labels := metadata.pop("labels", {})):
        metadata["labels"] = {"global": labels["global"]}
    # orjson hands back its whole working buffer; a copy is only as large as the text.
    return bytes(memoryview(orjson.dumps(manifest, option=orjson.OPT_SORT_KEYS)))


class Snapshot:
    """A set of objects that knows its id."""

    def __init__(self) -> None:
        self.objects: dict[Key, StoredObject] = {}
        self._sum = 0

    @classmethod
    def of(cls, objects: Objects) -> "Snapshot":
        snapshot = cls()
        snapshot.objects = dict(objects)
        snapshot._sum = sum(map(_number, objects.values())) % _MODULUS
        return snapshot

    @property
    def id(self) -> str:
        return hashlib.sha256(self._sum.to_bytes(16)).hexdigest()[:12]

    def put(self, key: Key, version: StoredObject | None) -> StoredObject | None:
        """Returns the version that it had."""
        before = self.objects.pop(key, None)
        if version:
            self.objects[key] = version
        self._sum = (self._sum + _number(version) - _number(before)) % _MODULUS
        return before

    def copy(self) -> "Snapshot":
        snapshot = Snapshot()
        snapshot.objects, snapshot._sum = self.objects.copy(), self._sum
        return snapshot


def changes_between(before: Objects, after: Objects) -> dict[Key, Change]:
    changes = {key: Change(before.get(key), new) for key, new in after.items() if before.get(key) != new}
    return changes | {key: Change(old, None) for key, old in before.items() if key not in after}


def _number(version: StoredObject | None) -> int:
    return int(version.digest, 16) if version else 0
