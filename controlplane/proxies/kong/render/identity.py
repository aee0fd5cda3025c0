"""Tags, as Kong Ingress Controller gives them: dashboards hang on these."""

import hashlib
from collections.abc import Iterable

from controlplane.model.origin import Origin
from controlplane.resources.base import Key
from controlplane.resources.kinds import KINDS

_KIC_VERSIONS = dict.fromkeys(("TCPRoute", "UDPRoute", "TLSRoute"), "v1alpha2")
_API_TAGS = {
    kind.kind: [f"k8s-group:{kind.group}"] * bool(kind.group)
    + [f"k8s-version:{_KIC_VERSIONS.get(kind.kind, kind.versions[0])}"]
    for kind in KINDS
}


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:9]


def long_digest(text: str) -> str:
    """For where one tenant must be unable to match another's."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def tags_of(origin: Origin) -> list[str]:
    kind, namespace, name = origin.key
    named = (("name", name), ("namespace", namespace), ("kind", kind), ("uid", origin.uid))
    own = [f"k8s-{label}:{value}" for label, value in named if value]
    own += _API_TAGS.get(kind, ())
    return list(dict.fromkeys((*own, *origin.tags))) if origin.tags else own


def tagged_object(tags: Iterable[str]) -> Key | None:
    """The object that an entity belongs to. Users' tags come last, so they cannot pose as another's."""
    found: dict[str, str] = {}
    for tag in tags:
        label, _, value = tag.partition(":")
        found.setdefault(label, value)
        if label == "k8s-kind":
            return Key(value, found.get("k8s-namespace", ""), found.get("k8s-name", ""))
    return None
