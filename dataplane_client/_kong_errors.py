"""Reads Kong's 400 replies, and leaves behind the secrets that they repeat."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import orjson

from dataplane_client._masking import MASK, Mask, values_in
from dataplane_client.errors import BlamedEntity, ConfigRejected, FieldError

REJECTED = "Kong rejected the config"
MAX_UNATTRIBUTED_ERRORS = 5
# The fields of an entity that a message may quote. Any other might have come from a secret.
PUBLIC_FIELDS = frozenset(
    {"id", "name", "instance_name", "tags", "route", "service", "consumer", "upstream", "protocols"}
    | {"expression", "hosts", "paths", "methods", "headers", "snis", "host", "path", "protocol", "target"}
)


def rejection(reply: Mapping[str, Any], sent: bytes) -> ConfigRejected:
    try:
        entities = [_blamed(entry) for entry in reply.get("flattened_errors") or ()]
    except (AttributeError, TypeError):
        return ConfigRejected(f"{REJECTED}, and its explanation has an unknown form")
    unattributed = list(islice(_unattributed(reply.get("fields") or {}, sent), MAX_UNATTRIBUTED_ERRORS))
    if unattributed:
        return ConfigRejected(f"{REJECTED}: {'; '.join(map(str, unattributed))}", entities)
    if entities:
        return ConfigRejected(REJECTED, entities)
    return ConfigRejected(f"{REJECTED} without saying why, as it does for a dangling reference")


def violations(reply: Mapping[str, Any], entity: Mapping[str, Any]) -> tuple[FieldError, ...]:
    mask = Mask(_private_values(entity))
    found = tuple(
        FieldError(_field(".".join(path)), mask(text)) for path, text in _messages(reply.get("fields"))
    )
    return found or (FieldError("", "Kong rejected it without saying why"),)


def _blamed(entry: Mapping[str, Any]) -> BlamedEntity:
    entity = entry.get("entity")
    # Without the entity there is no telling which words are secret.
    mask = Mask(_private_values(entity)) if isinstance(entity, dict) else lambda _: "invalid"
    return BlamedEntity(
        type=str(entry.get("entity_type") or "entity"),
        id=str(entry.get("entity_id") or ""),
        name=str(entry.get("entity_name") or ""),
        tags=tuple(map(str, entry.get("entity_tags") or ())),
        errors=tuple(
            FieldError(_field(str(error.get("field") or "")), mask(str(error.get("message"))))
            for error in entry.get("errors") or ()
        ),
    )


def _field(path: str) -> str:
    """A slip in YAML, such as `password:text`, turns a secret into a field's name."""
    steps: list[str] = []
    for step in path.split("."):
        if not re.fullmatch(r"[a-z0-9_]*", step):
            return ".".join([*steps, MASK])
        steps.append(step)
    return path


def _unattributed(fields: Any, sent: bytes) -> Iterator[FieldError]:
    """Below the collection, a path can hold an API key, so only its first step is kept."""
    if not (messages := list(_messages(fields))):
        return
    try:
        config = dict(orjson.loads(sent))
    except (ValueError, TypeError):
        yield from (FieldError("".join(path[:1]), "invalid") for path, _ in messages)
        return
    collections = (entities for entities in config.values() if isinstance(entities, list))
    mask = Mask(value for entities in collections for entity in entities for value in _private_values(entity))
    yield from (FieldError("".join(path[:1]), mask(text)) for path, text in messages)


def _private_values(entity: Any) -> Iterator[str]:
    if isinstance(entity, Mapping):
        entity = [value for field, value in entity.items() if field not in PUBLIC_FIELDS]
    return values_in(entity)


def _messages(fields: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(fields, str):
        yield path, fields
    elif isinstance(fields, list):
        for position, item in enumerate(fields, 1):
            yield from _messages(item, (*path, str(position)))
    elif isinstance(fields, dict):
        for name, item in sorted(fields.items()):
            if name == "@entity":
                yield from ((path, text) for _, text in _messages(item))
            else:
                yield from _messages(item, (*path, name))
