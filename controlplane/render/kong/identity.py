"""Ids and tags, as Kong Ingress Controller gives them: dashboards and rate-limit counters hang on these."""

import hashlib
import uuid
from collections.abc import Iterable
from functools import cache

from controlplane.model.origin import Origin
from controlplane.resources.base import Key
from controlplane.resources.kinds import KINDS

_ROOT = uuid.UUID("fd02801f-0957-4a15-a55a-c8d9606f30b5")
_KIC_VERSIONS = dict.fromkeys(("TCPRoute", "UDPRoute", "TLSRoute"), "v1alpha2")
_API_TAGS = {
    kind.kind: [f"k8s-group:{kind.group}"] * bool(kind.group)
    + [f"k8s-version:{_KIC_VERSIONS.get(kind.kind, kind.versions[0])}"]
    for kind in KINDS
}


@cache
def _namespace(section: str) -> bytes:
    return uuid.uuid5(_ROOT, section).bytes


def entity_id(section: str, key: str) -> str:
    """A version 5 UUID. The uuid module takes three times as long, which is a fifth of all rendering."""
    text = hashlib.sha1(_namespace(section) + key.encode(), usedforsecurity=False).hexdigest()
    variant = "89ab"[int(text[16], 16) % 4]
    return f"{text[:8]}-{text[8:12]}-5{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:9]


def tags_of(origin: Origin) -> list[str]:
    kind, namespace, name = origin.key
    named = (("name", name), ("namespace", namespace), ("kind", kind), ("uid", origin.uid))
    own = [f"k8s-{label}:{value}" for label, value in named if value]
    return list(dict.fromkeys((*own, *_API_TAGS.get(kind, ()), *origin.tags)))


def tagged_object(tags: Iterable[str]) -> Key | None:
    """The object that an entity belongs to. Users' tags come last, so they cannot pose as another's."""
    found: dict[str, str] = {}
    for tag in tags:
        label, _, value = tag.partition(":")
        found.setdefault(label, value)
        if label == "k8s-kind":
            return Key(value, found.get("k8s-namespace", ""), found.get("k8s-name", ""))
    return None
