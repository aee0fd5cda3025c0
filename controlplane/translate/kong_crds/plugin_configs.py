"""A plugin's config, with what its Secrets add."""

from contextlib import suppress
from typing import Any

import jsonpatch
import orjson
from jsonpointer import JsonPointer, JsonPointerException

from controlplane.model.origin import Sensitive
from controlplane.resources.documents import Malformed, count_yaml_values, load_documents
from controlplane.resources.kong import ConfigSource, PluginResource
from controlplane.translate.backends.secrets import content_version, require_secret, value_of
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import View
from controlplane.translate.costs.limits import KIB, Limits, in_units

MAX_DEPTH = 32
MASK = "[redacted]"
_ALL_MASKED = orjson.dumps({"configFrom": MASK}).decode()


def config_of(view: View, plugin: PluginResource, versions: list[str]) -> tuple[Sensitive, str]:
    """The config as JSON, whole and masked. The versions of the Secrets read are added to `versions`."""
    limits = view.options.limits
    if plugin.config_from:
        if plugin.config or plugin.config_patches:
            raise Invalid("configFrom cannot be combined with config or configPatches")
        text, subject = _read(view, plugin, plugin.config_from, versions)
        _check_size(limits, len(text))
        # Even the names of the fields are the Secret's text.
        return Sensitive(encode(limits, _whole_config(limits, text, subject))), _ALL_MASKED

    public = encode(limits, plugin.config or {})
    view.note_reading(len(public))
    if not plugin.config_patches:
        return Sensitive(public), public
    texts = [_read(view, plugin, patch.value_from, versions) for patch in plugin.config_patches]
    _check_size(limits, len(public) + sum(len(text) for text, _ in texts))
    if any(patch.path.count("/") > MAX_DEPTH for patch in plugin.config_patches):
        raise Invalid(f"the config is nested more than {MAX_DEPTH} deep")
    config, masked = orjson.loads(public), orjson.loads(public)
    for patch, (text, subject) in zip(plugin.config_patches, texts, strict=True):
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
    return Sensitive(encode(limits, config)), encode(limits, masked)


def encode(limits: Limits, config: dict[str, Any]) -> str:
    _check_shape(limits, config)
    try:
        encoded = orjson.dumps(config, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid("the config holds a value that JSON cannot carry") from None
    _check_size(limits, len(encoded))
    return encoded.decode()


def _check_shape(limits: Limits, config: dict[str, Any]) -> None:
    """Each level is counted before it is visited."""
    level: list[Any] = [config]
    count = 0
    for _ in range(MAX_DEPTH):
        count += sum(map(len, level))
        if cause := limits.excess("plugin_values", count, "the config has at least {} values"):
            raise Invalid(cause)
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return
    raise Invalid(f"the config is nested more than {MAX_DEPTH} deep")


def _check_size(limits: Limits, size: int) -> None:
    if cause := limits.excess("plugin_kibibytes", in_units(size, KIB), "the config has {} KiB"):
        raise Invalid(cause)


def _read(view: View, plugin: PluginResource, source: ConfigSource, versions: list[str]) -> tuple[bytes, str]:
    ref = source.secret_key_ref
    secret = require_secret(view, plugin.metadata.namespace or ref.namespace, ref.name)
    versions.append(content_version(secret))
    return value_of(secret, ref.key), f"key {ref.key!r} of {secret.key}"


def _whole_config(limits: Limits, text: bytes, subject: str) -> dict[str, Any]:
    try:
        documents = [document for document in _documents(limits, text, subject) if document is not None]
    except Malformed as error:
        raise Invalid(f"{subject} cannot be read: {error}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise Invalid(f"{subject} does not hold one YAML or JSON mapping")
    return documents[0]


def _documents(limits: Limits, text: bytes, subject: str) -> list[Any]:
    with suppress(orjson.JSONDecodeError):
        return [orjson.loads(text)]
    finding = f"{subject} has at least {{}} values in YAML, which is far slower to read than JSON"
    if cause := limits.excess("list_items", count_yaml_values(text, limits.list_items + 1), finding):
        raise Invalid(cause)
    return load_documents(text)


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
