"""Keeps of Kong's errors only what is known not to come from the config.

Kong quotes values whole, in part and escaped, so no search for them can find every fragment.
"""

import re
from collections.abc import Mapping
from typing import Any

from dataplane_client.errors import FieldError

MASK = "***"
MAX_MESSAGE_LENGTH = 1000
UNKNOWN_FIELD = "unknown field"

# The fields of an entity that a message may quote. Any other might have come from a secret.
_PUBLIC_FIELDS = frozenset(
    {"id", "name", "instance_name", "tags", "route", "service", "consumer", "upstream", "protocols"}
    | {"expression", "hosts", "paths", "methods", "headers", "snis", "host", "path", "protocol", "target"}
    | {"priority", "regex_priority", "created_at", "https_redirect_status_code", "path_handling"}
    | {"port", "weight", "retries", "connect_timeout", "read_timeout", "write_timeout"}
)
_FIELD_NAME = re.compile(r"[a-z0-9_]*")
_NUMBER = r"-?[\d.]+"
_NAMES = r"'[\w.]+'(?:, '[\w.]+')*"
# How Kong's messages begin. What these patterns leave open is filled from a schema, never from a value.
_KNOWN_OPENINGS = (
    UNKNOWN_FIELD,
    "required field missing",
    "field required for entity check",
    r"expected an? (?:array|set|map|record|string|number|boolean|integer|valid timestamp|valid UUID)",
    r"expected one of: [\w./-]+(?:, [\w./-]+)*$",
    rf"value (?:should be between {_NUMBER} and|must be greater than) {_NUMBER}$",
    r"length must be (?:at least |at most )?\d+$",
    rf"(?:at least one|exactly one|all or none|only one or none|values) of these fields must be "
    rf"(?:non-empty|set|distinct): {_NAMES}$",
    r"at least one of these fields must be true",
    r"failed conditional validation given value of field '[\w.]+'$",
    "these sets are mutually exclusive",
    "uniqueness violation",
    "invalid reference",
    r"invalid (?:value|certificate|key|hostname|port number|ip or cidr range|ipv4 cidr range)",
    r"invalid (?:url-encoded value|utf-8 character sequence)",
    r"not (?:a valid regex|an ip address)",
    r"(?:alternative )?certificate (?:does not match key|does not appear to be a CA|expired)",
    "please submit only one certificate at a time",
    r"missing (?:host|scheme) in url",
    r"could not parse url|cannot parse|error parsing|bad header name",
    r"should start with|must not be an IP|must not have a port",
    r"(?:message|echo) cannot be used with content_type (?:or|and) body|content_type requires a body",
    "sync_rate can only be used with the redis policy",
)
_KNOWN_OPENING = re.compile("|".join(_KNOWN_OPENINGS))
# For messages that have a value at their start or in their middle.
_KNOWN_INSIDE = re.compile(
    r"is not (?:a valid header|a valid regex|in supported format)|has no value|cannot be lower than the limit"
)


class Mask:
    """For the errors of one entity, which is None if it is not known."""

    def __init__(self, entity: Mapping[str, Any] | None, *, is_credential: bool = False) -> None:
        self._entity = entity
        self._public = frozenset() if entity is None or is_credential else _PUBLIC_FIELDS
        self._is_all_public = entity is not None and all(
            name in self._public or value is None or isinstance(value, bool) for name, value in entity.items()
        )

    def __call__(self, error: FieldError) -> FieldError:
        if self._is_all_public or error.field.partition(".")[0] in self._public:
            return error
        return FieldError(self._path(error), known_part(error.message))

    def _path(self, error: FieldError) -> str:
        """Two steps come from the schema, and a list's positions from Kong. Any other may be a secret."""
        steps, value = error.field.split("."), self._entity
        # An unknown name may have dots of its own.
        from_schema = 1 if UNKNOWN_FIELD in error.message else 2
        for depth, step in enumerate(steps):
            if isinstance(value, list) and step.isdecimal():
                value = None
            elif depth < from_schema and _FIELD_NAME.fullmatch(step):
                value = value.get(step) if isinstance(value, Mapping) else None
            else:
                return ".".join([*steps[:depth], MASK])
        return error.field


def known_part(message: str) -> str:
    if opening := _KNOWN_OPENING.match(message):
        rest = message[opening.end() :]
        if not rest:
            return message
        return f"{opening[0]}: '{MASK}'" if rest.startswith(": '") else f"{opening[0]}: {MASK}"
    inside = _KNOWN_INSIDE.search(message)
    return f"{MASK} {inside[0]}" if inside else "invalid (Kong's own words could quote a secret)"
