"""A revision as manifests that can be applied."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from controlplane.history.versions import Snapshot
from controlplane.resources.base import OUR_ANNOTATIONS, Frozen
from controlplane.resources.gateway import FrontendTls, PolicyTarget, PortTls, Reference
from controlplane.resources.kinds import KINDS
from controlplane.resources.networking import IngressPath, ParametersReference
from controlplane.resources.routes import Filter
from controlplane.translate.core.classes import FORMER_CLASS_ANNOTATION
from controlplane.translate.gateway.classes import HELD_FOR_ANNOTATION
from controlplane.translate.held import GUARDS_ANNOTATION

_KIND_ORDER = {kind.kind: at for at, kind in enumerate(KINDS)}
# A stored object omits defaults, but the API server wants these spelled out.
_REQUIRED: dict[type[Frozen], dict[str, Any]] = {
    IngressPath: {"pathType": "ImplementationSpecific"},
    Reference: {"group": ""},
    PolicyTarget: {"group": ""},
    FrontendTls: {"default": {}},
    PortTls: {"tls": {}},
}
# A held deletion adds these to what it keeps. Applied to the cluster, they would bind the object for good.
_OF_A_HOLD = (GUARDS_ANNOTATION, HELD_FOR_ANNOTATION, FORMER_CLASS_ANNOTATION)
_ALWAYS = (
    "These have only the fields, labels and annotations that Fleetgate reads. Namespaces, Services, Secrets, "
    "ConfigMaps, ReferenceGrants and KongConsumers are no part of a revision."
)


class Export(NamedTuple):
    manifests: list[str]  # As JSON.
    caveats: list[str]


def export(
    snapshot: Snapshot, namespace: str, api_version: Callable[[str], str], result: Export
) -> Iterator[None]:
    """Of one namespace, or of everything for an empty one."""
    result.caveats.append(_ALWAYS)
    keys = [key for key in snapshot.objects if namespace in ("", key.namespace)]
    # Routes last, so that none is served before the plugins that guard it.
    for key in sorted(
        keys, key=lambda key: (key.kind.endswith(("Route", "Ingress")), _KIND_ORDER[key.kind], key)
    ):
        manifest = orjson.loads(snapshot.objects[key].text)
        metadata = manifest["metadata"]
        for field in ("uid", "creationTimestamp"):
            metadata.pop(field, None)
        annotations = metadata.get("annotations", {})
        if key.kind == "Service":
            # Applied without its ports and selector, it would be refused, or would wipe the real one.
            had = f", with the annotations {orjson.dumps(annotations).decode()}" if annotations else ""
            result.caveats.append(f"Routes lead to {key}{had}.")
        else:
            for model, written in _parts(snapshot.objects[key].resource(), manifest):
                written |= _REQUIRED.get(type(model), {}) | written
                if isinstance(model, ParametersReference) and model.namespace:
                    written["scope"] = "Namespace"
                if isinstance(model, Filter) and written.keys() == {"type"}:
                    lack = f"lacks the settings of its {model.type} filter, which Fleetgate does not read"
                    result.caveats.append(f"{key} {lack}. Add them, or it will be refused.")
            for name in _OF_A_HOLD:
                annotations.pop(name, None)
            manifest["apiVersion"] = api_version(key.kind)
            result.manifests.append(orjson.dumps(manifest).decode())
            result.caveats.extend(
                f"{key} has a placeholder for {name}, whose value was never stored."
                for name in annotations
                if not name.startswith(OUR_ANNOTATIONS)
            )
        yield


def _parts(model: object, written: Any) -> Iterator[tuple[Frozen, dict[str, Any]]]:
    """Each model within this one, beside what was written of it."""
    if isinstance(model, tuple):
        for item, each in zip(model, written, strict=True):
            yield from _parts(item, each)
    elif isinstance(model, Frozen):
        for name, field in type(model).model_fields.items():
            if field.alias in written:
                yield from _parts(getattr(model, name), written[field.alias])
        yield model, written
