"""Ids that follow from names, as Kong Ingress Controller derives them."""

import hashlib
import uuid
from functools import cache, lru_cache

_ROOT = uuid.UUID("fd02801f-0957-4a15-a55a-c8d9606f30b5")


@cache
def _namespace(section: str) -> bytes:
    return uuid.uuid5(_ROOT, section).bytes


@lru_cache(maxsize=64)  # An entity is named again by those that are rendered with it.
def entity_id(section: str, key: str) -> str:
    """A version 5 UUID. The uuid module takes three times as long, which is a fifth of all rendering."""
    text = hashlib.sha1(_namespace(section) + key.encode(), usedforsecurity=False).hexdigest()
    variant = "89ab"[int(text[16], 16) % 4]
    return f"{text[:8]}-{text[8:12]}-5{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"
