"""All pages of one of the Admin API's listings."""

from typing import Any
from urllib.parse import quote

from dataplane_client.errors import ProxyIncompatible
from dataplane_client.kong import KongClient


async def listing(client: KongClient, path: str) -> list[dict[str, Any]]:
    """All of it or none: raises `ProxyError`."""
    entities: list[dict[str, Any]] = []
    offsets = [""]
    while True:
        page = await client.get(f"/{path}?size=1000{offsets[-1]}")
        # Lua has one empty table.
        data = [] if page.get("data") == {} else page.get("data")
        if not isinstance(data, list) or not all(isinstance(each, dict) for each in data):
            raise ProxyIncompatible(f"a page of /{path} has no list as its data")
        entities += data
        if not page.get("offset"):
            return entities
        if (offset := f"&offset={quote(str(page['offset']), safe='')}") in offsets:
            raise ProxyIncompatible(f"the pages of /{path} go round in a circle")
        offsets.append(offset)
