"""Manifests from files, folders and standard input, as the API server would hold them."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from controlplane.resources.base import Key, Metadata, Resource, Unreadable, read_metadata
from controlplane.resources.core import Namespace
from controlplane.resources.documents import Malformed, load_documents
from controlplane.resources.kinds import BY_NAME, KINDS, Kind, describe, parse

MAX_FILE_BYTES = 64 * 2**20
# As JSON. An API server takes no longer request.
MAX_OBJECT_BYTES = 3 * 2**20
MAX_FAULTS = 100
SUFFIXES = (".yaml", ".yml", ".json")
STDIN = "-"
# An object that has not been created is newer than any that has.
NOT_YET_CREATED = "9999-12-31T23:59:59Z"

_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_NAME_LABEL = "kubernetes.io/metadata.name"
_OUR_GROUPS = {kind.group for kind in KINDS} | {"extensions"}
_BY_LOWER_NAME = {name.lower(): kind for name, kind in BY_NAME.items()}


class ManifestError(Exception):
    """Its arguments are one sentence for each file or document that could not be read."""

    def __str__(self) -> str:
        return "\n".join(self.args)


@dataclass
class Manifests:
    resources: dict[Key, Resource] = field(default_factory=dict)
    files: dict[Key, str] = field(default_factory=dict)
    # Objects of Kong's API groups whose kind we do not know, with their files.
    unknown: dict[Key, str] = field(default_factory=dict)

    def with_namespaces(self) -> list[Resource]:
        """The resources, and the Namespaces that they are in, which a cluster would have."""
        names = sorted({key.namespace for key in self.resources} - {""})
        implied = (Namespace(metadata=Metadata(name=name, labels={_NAME_LABEL: name})) for name in names)
        return [*(each for each in implied if each.key not in self.resources), *self.resources.values()]


def read_manifests(paths: Iterable[str], namespace: str = "default") -> Manifests:
    """Raises `ManifestError`. An object that does not fit its kind comes back as `Unreadable`."""
    manifests, faults = Manifests(), []
    for path in dict.fromkeys(paths):
        documents = 0
        for file in _files(path):
            name = "standard input" if file == STDIN else file
            try:
                found = [each for each in load_documents(_read(file)) if each is not None]
            except (Malformed, OSError) as error:
                faults.append(f"{name}: {error.strerror if isinstance(error, OSError) else error}")
                documents += 1
                continue
            documents += len(found)
            for number, manifest in enumerate(_flatten(found), start=1):
                try:
                    _add(manifests, name, manifest, namespace)
                except Malformed as error:
                    faults.append(f"{name}: {_describe(manifest, number)}: {error}")
                    if len(faults) >= MAX_FAULTS:
                        raise ManifestError(*faults, "The rest was not read.") from None
        if not documents:
            faults.append(f"{'standard input' if path == STDIN else path}: it holds no manifests")
    if faults:
        raise ManifestError(*faults)
    return manifests


def resource_of(manifest: Any, namespace: str = "default") -> Resource | None:
    """None for a kind that we do not read. Raises `Malformed` for what names no object."""
    kind = _kind_of(manifest)
    if kind is None:
        return None
    if refusal := _refusal(kind, manifest):
        manifest = {"metadata": manifest.get("metadata")}
    manifest = _without_nulls(manifest)
    metadata = manifest.get("metadata")
    if not isinstance(metadata, dict) or not metadata.get("name"):
        raise Malformed("it has no metadata.name")
    metadata["namespace"] = (metadata.get("namespace") or namespace) if kind.namespaced else ""
    for part in ("name", "namespace"):
        if metadata[part] and not _NAME.fullmatch(str(metadata[part])):
            raise Malformed(f"metadata.{part} must be lower-case letters, digits, hyphens and dots")
    metadata.setdefault("creationTimestamp", NOT_YET_CREATED)
    try:
        if refusal:
            return Unreadable(metadata=read_metadata(metadata), kind=kind.kind, cause=refusal)
        _apply_defaults(kind, manifest)
        return parse(kind, manifest)
    except ValidationError as error:
        raise Malformed(f"metadata.{describe(error)}") from None


def _files(path: str) -> list[str]:
    if path == STDIN or not Path(path).is_dir():
        return [path]
    return [
        str(file)
        for file in sorted(Path(path).rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    ]


def _read(file: str) -> bytes:
    if file == STDIN:
        text = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    else:
        with Path(file).open("rb") as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
    if len(text) > MAX_FILE_BYTES:
        raise Malformed(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return text


def _flatten(documents: list[Any]) -> Iterator[Any]:
    for document in documents:
        if isinstance(document, list):
            yield from _flatten(document)
        elif (
            isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document
        ):
            # The API server leaves the kind out of the items of, say, an IngressList.
            shared = {"apiVersion": document.get("apiVersion"), "kind": document["kind"].removesuffix("List")}
            items = _flatten([document["items"] or []])
            yield from (shared | item if isinstance(item, dict) else item for item in items)
        else:
            yield document


def _add(manifests: Manifests, file: str, manifest: Any, namespace: str) -> None:
    resource = resource_of(manifest, namespace)
    if resource is None:
        if _group_of(manifest).endswith(".konghq.com") and isinstance(
            metadata := manifest.get("metadata"), dict
        ):
            key = Key(manifest["kind"], str(metadata.get("namespace") or ""), str(metadata.get("name")))
            manifests.unknown[key] = file
    elif manifests.resources.setdefault(resource.key, resource) != resource:
        raise Malformed(f"it is also in {manifests.files[resource.key]}, with other content")
    else:
        manifests.files.setdefault(resource.key, file)


def _describe(manifest: Any, number: int) -> str:
    match manifest:
        case {"kind": str(kind), "metadata": {"name": str(name)}}:
            return f"{kind} {name}" if f"{kind}{name}".isprintable() else f"object {number}"
    return f"object {number}"


def _group_of(manifest: dict[str, Any]) -> str:
    return str(manifest["apiVersion"]).rpartition("/")[0]


def _kind_of(manifest: Any) -> Kind | None:
    match manifest:
        case {"apiVersion": str(api_version), "kind": str(name)} if api_version and name:
            kind = _BY_LOWER_NAME.get(name.lower())
        case _:
            raise Malformed("it is not a Kubernetes object: it needs an apiVersion and a kind")
    # Other groups have kinds of our names, such as Istio's Gateway and Knative's Service.
    return kind if _group_of(manifest) in _OUR_GROUPS else None


def _refusal(kind: Kind, manifest: dict[str, Any]) -> str | None:
    """Why an API server would not take it, whatever its fields are."""
    group, _, version = manifest["apiVersion"].rpartition("/")
    if (manifest["kind"], group) != (kind.kind, kind.group) or version not in kind.versions:
        return (
            "its apiVersion and kind are not served: "
            f"write it as kind {kind.kind} of apiVersion {kind.api_version}"
        )
    if (size := len(orjson.dumps(manifest, default=bytes.hex))) > MAX_OBJECT_BYTES:
        return f"it is {size:,} bytes as JSON, and an API server takes up to {MAX_OBJECT_BYTES // 2**20} MiB"
    return None


def _without_nulls(value: Any) -> Any:
    """The API server takes a null for an absent field, except in a config, where it means one."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    present = ((name, item) for name, item in value.items() if item is not None)
    return {name: item if name == "config" else _without_nulls(item) for name, item in present}


def _apply_defaults(kind: Kind, manifest: dict[str, Any]) -> None:
    """Those that the models leave to the API server."""
    match kind.kind, manifest:
        case "Secret", {"stringData": dict(texts)} if isinstance(manifest.setdefault("data", {}), dict):
            for name, text in texts.items():
                manifest["data"][name] = text.encode() if isinstance(text, str) else text
        case "Service", {"spec": {"ports": list(ports)}}:
            for port in ports:
                if isinstance(port, dict) and "port" in port:
                    port.setdefault("targetPort", port["port"])
        case "Namespace", {"metadata": metadata} if isinstance(metadata.setdefault("labels", {}), dict):
            metadata["labels"][_NAME_LABEL] = metadata["name"]
