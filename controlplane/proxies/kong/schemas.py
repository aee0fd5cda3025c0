"""Asks a live Kong what only it can judge, a plugin's config above all. Nothing is loaded."""

from collections.abc import Collection

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.plugins import Plugin
from controlplane.proxies.driver import SchemaCheck
from controlplane.proxies.kong.render import renderer
from controlplane.proxies.kong.render.reading import items_of
from controlplane.proxies.kong.suspects import Suspect, found_by_validating
from controlplane.resources.base import Key
from dataplane_client.client import ProxyClient
from dataplane_client.errors import FieldError

SECTIONS = frozenset({"plugins", "routes", "consumers", "vaults"})


def schema_check(dialect: Dialect, key: Key, entities: Collection[Entity]) -> SchemaCheck | None:
    """Of the entities, those that are the object's own. A plugin that it attaches is not."""
    config = renderer(dialect)
    config.update((), entities)
    items = {
        id_: item
        for id_, item in items_of(config.render().body).items()
        if item.section in SECTIONS and f"k8s-kind:{key.kind}" in item.fields.get("tags", ())
    }
    if not items:
        return None
    from_secret = any(
        isinstance(each, Plugin) and each.origin.key == key and each.config.value != each.public_config
        for each in entities
    )

    async def check(client: ProxyClient) -> list[str]:
        return sorted({_cause(each, from_secret) for each in await found_by_validating(client, items, {})})

    return check


def _cause(suspect: Suspect, from_secret: bool) -> str:
    # The client masks values. The names of fields can be a Secret's text too.
    errors = (
        FieldError(each.field.partition(".")[0], each.message) if from_secret else each
        for each in suspect.errors
    )
    return f"Kong refuses it: {'; '.join(sorted(map(str, errors)))}"
