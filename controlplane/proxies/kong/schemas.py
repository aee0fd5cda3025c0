"""Asks a live Kong what only it can judge, a plugin's config above all. Nothing is loaded."""

from collections.abc import Collection

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.proxies.driver import SchemaCheck
from controlplane.proxies.kong.causes import Causes
from controlplane.proxies.kong.render import renderer
from controlplane.proxies.kong.render.reading import items_of
from controlplane.proxies.kong.suspects import found_by_validating
from controlplane.resources.base import Key
from dataplane_client.client import ProxyClient

SECTIONS = frozenset({"plugins", "routes", "consumers", "vaults"})
MOST_ROUTES = 100


def schema_check(dialect: Dialect, key: Key, entities: Collection[Entity]) -> SchemaCheck | None:
    """Of the entities, those that are the object's own. A plugin that it attaches is not."""
    config = renderer(dialect)
    config.update((), entities)
    items = {
        id_: item
        for id_, item in items_of(config.render().body).items()
        if item.section in SECTIONS and f"k8s-kind:{key.kind}" in item.fields.get("tags", ())
    }
    # Each costs a request, and an object's routes are much alike.
    for id_ in [id_ for id_, item in items.items() if item.section == "routes"][MOST_ROUTES:]:
        del items[id_]
    if not items:
        return None
    causes = Causes(entities)

    async def check(client: ProxyClient) -> list[str]:
        suspects = await found_by_validating(client, items, {})
        return sorted({f"Kong refuses it: {causes.of(each)}" for each in suspects})

    return check
