"""A plugin's config, with what its Secrets add."""

import copy
from typing import Any

import jsonpatch
import orjson
from jsonpointer import JsonPointer, JsonPointerException

from controlplane.model.origin import Sensitive
from controlplane.resources.documents import Malformed, is_deeper_than, load_documents
from controlplane.resources.kong import ConfigSource, PluginResource
from controlplane.translate.backends.secrets import content_version, require_secret, value_of
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import View

MAX_BYTES = 2**20
MAX_DEPTH = 32
MASK = "[redacted]"


def config_of(view: View, plugin: PluginResource, versions: list[str]) -> tuple[Sensitive, str]:
    """The config as JSON, whole and masked. The versions of the Secrets read are added to `versions`."""
    if plugin.config_from:
        if plugin.config or plugin.config_patches:
            raise Invalid("configFrom cannot be combined with config or configPatches")
        text, subject = _read(view, plugin, plugin.config_from, versions)
        # Even the names of the fields are the Secret's text.
        return Sensitive(encode(_whole_config(text, subject))), encode({"configFrom": MASK})

    public = encode(plugin.config or {})
    if not plugin.config_patches:
        return Sensitive(public), public
    config, masked = copy.deepcopy(plugin.config or {}), copy.deepcopy(plugin.config or {})
    for patch in plugin.config_patches:
        text, subject = _read(view, plugin, patch.value_from, versions)
        try:
            config = _add(config, patch.path, orjson.loads(text))
        except orjson.JSONDecodeError:
            raise Invalid(f"{subject} is not JSON (text needs double quotes around it)") from None
        except _MISFITS:
            raise Invalid(f"the path {quoted(patch.path)} of a patch does not fit the config") from None
        try:
            masked = _add(masked, patch.path or "/configPatches", MASK)
        except _MISFITS:
            continue  # It lies inside what an earlier patch has masked.
    if not isinstance(config, dict):
        raise Invalid("the patched config is not a mapping")
    return Sensitive(encode(config)), encode(masked)


def encode(config: dict[str, Any]) -> str:
    if is_deeper_than(config, MAX_DEPTH):
        raise Invalid(f"the config is nested more than {MAX_DEPTH} deep")
    try:
        encoded = orjson.dumps(config, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid("the config holds a value that JSON cannot carry") from None
    if len(encoded) > MAX_BYTES:
        raise Invalid(f"the config is larger than {MAX_BYTES // 2**20} MiB")
    return encoded.decode()


def _read(view: View, plugin: PluginResource, source: ConfigSource, versions: list[str]) -> tuple[bytes, str]:
    ref = source.secret_key_ref
    secret = require_secret(view, plugin.metadata.namespace or ref.namespace, ref.name)
    versions.append(content_version(secret))
    return value_of(secret, ref.key), f"key {ref.key!r} of {secret.key}"


def _whole_config(text: bytes, subject: str) -> dict[str, Any]:
    try:
        documents = [document for document in load_documents(text) if document is not None]
    except Malformed as error:
        raise Invalid(f"{subject} cannot be read: {error}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise Invalid(f"{subject} does not hold one YAML or JSON mapping")
    return documents[0]


_MISFITS = (jsonpatch.JsonPatchException, JsonPointerException, TypeError)


def _add(config: Any, path: str, value: Any) -> Any:
    """JSON Patch's `add`, after making the parents that are missing, as KIC does."""
    pointer = JsonPointer(path)
    parent = config
    for part, following in zip(pointer.parts, pointer.parts[1:], strict=False):
        empty: Any = [] if following in ("-", "0") else {}
        if isinstance(parent, dict):
            parent = parent.setdefault(part, empty)
        elif isinstance(parent, list) and part == str(len(parent)):
            parent.append(empty)
            parent = empty
        else:
            parent = pointer.walk(parent, part)
    if not path:
        return value
    return jsonpatch.apply_patch(config, [{"op": "add", "path": path, "value": value}], in_place=True)
