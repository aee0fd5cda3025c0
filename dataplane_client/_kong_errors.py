"""Reads Kong's 400 replies, and leaves behind the secrets that they repeat."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from dataplane_client._masking import MAX_MESSAGE_LENGTH, Mask, known_part
from dataplane_client.errors import BlamedEntity, ConfigRejected, FieldError

REJECTED = "Kong rejected the config"
MAX_UNATTRIBUTED_ERRORS = 5

# All of a credential comes from a secret, even a field called `name`.
_CREDENTIAL = re.compile(r"(_credential|jwt_secret|acl)s?$")


def rejection(reply: Mapping[str, Any], *, verbatim: bool = False) -> ConfigRejected:
    try:
        entities = [_blamed(entry, verbatim) for entry in reply.get("flattened_errors") or ()]
    except (AttributeError, TypeError):
        return ConfigRejected(f"{REJECTED}, and its explanation has an unknown form")
    # Below the collection, a path can hold an API key, so only its first step is kept.
    unattributed = [
        FieldError("".join(path[:1]), known_part(text[:MAX_MESSAGE_LENGTH]))
        for path, text in islice(_messages(reply.get("fields")), MAX_UNATTRIBUTED_ERRORS)
    ]
    if unattributed:
        return ConfigRejected(f"{REJECTED}: {'; '.join(map(str, unattributed))}", entities)
    if entities:
        return ConfigRejected(REJECTED, entities)
    return ConfigRejected(f"{REJECTED} without saying why, as it does for a dangling reference")


def violations(
    reply: Mapping[str, Any], collection: str, entity: Mapping[str, Any], *, verbatim: bool = False
) -> tuple[FieldError, ...]:
    mask = Mask(entity, is_credential=bool(_CREDENTIAL.search(collection)))
    said = ((".".join(path), text) for path, text in _messages(reply.get("fields")))
    return _masked(said, mask, verbatim) or (FieldError("", "Kong rejected it without saying why"),)


def _blamed(entry: Mapping[str, Any], verbatim: bool) -> BlamedEntity:
    entity, type_ = entry.get("entity"), str(entry.get("entity_type") or "entity")
    is_credential = bool(_CREDENTIAL.search(type_))
    mask = Mask(entity if isinstance(entity, dict) else None, is_credential=is_credential)
    said = ((str(each.get("field") or ""), str(each.get("message"))) for each in entry.get("errors") or ())
    return BlamedEntity(
        type=type_,
        id=str(entry.get("entity_id") or ""),
        name="" if is_credential else str(entry.get("entity_name") or ""),
        tags=tuple(map(str, entry.get("entity_tags") or ())),
        errors=_masked(said, mask, verbatim),
    )


def _masked(said: Iterable[tuple[str, str]], mask: Mask, verbatim: bool) -> tuple[FieldError, ...]:
    errors = []
    for field, message in said:
        original = FieldError(field, message[:MAX_MESSAGE_LENGTH])
        safe = mask(original)
        errors.append(FieldError(safe.field, safe.message, original) if verbatim else safe)
    return tuple(errors)


def _messages(fields: Any) -> Iterator[tuple[tuple[str, ...], str]]:
    """In order, and without recursion: the reply decides how deep they lie."""
    pending: list[tuple[tuple[str, ...], bool, Any]] = [((), False, fields)]
    while pending:
        path, is_about_whole, value = pending.pop()
        if isinstance(value, str):
            yield path, value
        elif isinstance(value, list | dict):
            members = sorted(value.items()) if isinstance(value, dict) else list(enumerate(value, 1))
            for step, member in reversed(members):
                ends = is_about_whole or step == "@entity"
                pending.append((path if ends else (*path, str(step)), ends, member))
