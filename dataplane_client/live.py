"""Changing a proxy without reloading it, as a Kong with the `fleetgate` plugin allows.

The caller names each config by a hash of 32 hex digits, which the proxy then reports as its own.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import orjson

from dataplane_client.client import Payload

PLUGIN = "fleetgate"
PROTOCOL = 1
MAX_DELTA_ENTITIES = 5000
MAX_WAIT = 60.0


@dataclass(frozen=True, slots=True)
class LiveState:
    live: bool
    cause: str = ""  # Why it is not live. The fields below then say nothing.
    hash: str | None = None  # Of what is stored.
    served: bool = False  # Every worker serves exactly that, in HTTP and in streams.
    lagging: tuple[str, ...] = ()
    revision: str = ""  # Changes with the fields above, and when a worker is replaced.


class LiveClient(Protocol):
    async def read_state(self, *, after: str = "", wait: float = 0.0) -> LiveState:
        """While the revision is `after`, the answer is put off for up to `wait` seconds."""

    async def push_delta(self, delta: bytes) -> LiveState:
        """Stored whole, or not at all. It is safe to repeat. Raises `DeltaRefused`, among others."""

    async def push_named(self, body: bytes | Payload, hash: str, *, force: bool = False) -> None:
        """As `ProxyClient.push`, but the proxy reports this hash, and so can take a delta from it."""


def encode_delta(
    base: str,
    hash: str,
    upserts: Iterable[tuple[tuple[str, str], bytes]],
    deletes: Iterable[tuple[str, str]] = (),
) -> bytes:
    """An entity is named by its section and id. An upsert is its JSON, as in a whole config."""
    entities = defaultdict[str, list[orjson.Fragment]](list)
    ids = defaultdict[str, list[str]](list)
    for (section, _), text in upserts:
        entities[section].append(orjson.Fragment(text))
    for section, id_ in deletes:
        ids[section].append(id_)
    return orjson.dumps(
        {"protocol": PROTOCOL, "base": base, "hash": hash, "upserts": entities, "deletes": ids}
    )
