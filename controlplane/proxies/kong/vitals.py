"""What Kong says of its size limits and its workers."""

import re
from functools import partial
from typing import Any

from controlplane.model.dialect import SizeLimits
from controlplane.proxies.contents import Contents
from controlplane.proxies.loading import Vitals

# LMDB keeps each entity with its defaults and under several keys, and frees a config two loads later.
COPIES, LEAST_PER_ENTITY = 3, 1300
STORED_PER_BYTE_SENT = 40  # On the high side, for configs of ordinary routes.
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def vitals_of(root: dict[str, Any]) -> Vitals:
    """From the answer to `GET /`."""
    settings, pids = _table(root.get("configuration")), _table(root.get("pids"))
    # Kong does not see a body that nginx has moved from its buffer to a file.
    body = [_bytes(settings.get(f"nginx_admin_client_{name}_size")) for name in ("max_body", "body_buffer")]
    store = _bytes(settings.get("lmdb_map_size"))
    workers = pids.get("workers")
    return Vitals(
        SizeLimits(min(filter(None, body), default=0), store // STORED_PER_BYTE_SENT),
        frozenset(map(str, workers if isinstance(workers, list) else _table(workers).values())),
        partial(_overflow, store),
    )


def _overflow(store: int, size: int, contents: Contents) -> str | None:
    """Kong would take one config that all but fills its store, and then refuse even small ones."""
    if store and COPIES * (size + LEAST_PER_ENTITY * contents.count) > store:
        return f"the config's {size:,} bytes would fill Kong's store: raise lmdb_map_size"
    return None


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _bytes(size: object) -> int:
    found = re.fullmatch(r"([0-9]{1,15})([kmg]?)", str(size).strip().lower())
    return int(found[1]) * _UNITS[found[2]] if found else 0
