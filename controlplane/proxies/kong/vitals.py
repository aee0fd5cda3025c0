"""What Kong says of its size limits and its workers."""

from functools import partial

from controlplane.model.dialect import SizeLimits
from controlplane.proxies.contents import Contents
from controlplane.proxies.loading import Vitals
from dataplane_client.client import Capacity

# LMDB keeps each entity with its defaults and under several keys, and frees a config two loads later.
COPIES, LEAST_PER_ENTITY = 3, 1300
STORED_PER_BYTE_SENT = 40  # On the high side, for configs of ordinary routes.


def vitals_of(capacity: Capacity) -> Vitals:
    return Vitals(
        SizeLimits(capacity.body, capacity.store // STORED_PER_BYTE_SENT),
        capacity.worker_ids,
        partial(_overflow, capacity.store),
    )


def _overflow(store: int, size: int, contents: Contents) -> str | None:
    """Kong would take one config that all but fills its store, and then refuse even small ones."""
    if store and COPIES * (size + LEAST_PER_ENTITY * contents.count) > store:
        return f"the config's {size:,} bytes would fill Kong's store: raise lmdb_map_size"
    return None
