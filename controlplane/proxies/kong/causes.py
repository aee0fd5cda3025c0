"""Words Kong's errors for an object's owner: in full, unless the entity may hold a Secret's values."""

from collections.abc import Iterable

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.plugins import Consumer, Plugin
from controlplane.model.routes import Route, StreamRoute
from controlplane.proxies.driver import MAX_CAUSE
from controlplane.proxies.kong.render.context import Item
from controlplane.proxies.kong.render.identity import tagged_object
from controlplane.proxies.kong.suspects import Suspect
from controlplane.resources.base import Key
from dataplane_client.errors import FieldError

PLUGIN_KINDS = ("KongPlugin", "KongClusterPlugin")
MAX_ERRORS = 20
# Not vaults: their config is inline, but it has no other place for its token.
_WITHOUT_SECRETS = frozenset({"routes", "services", "upstreams", "targets", "snis", "consumers"})


class Causes:
    """For suspects that were rendered from these entities."""

    def __init__(self, entities: Iterable[Entity]) -> None:
        self._is_inline: dict[Key, bool] = {}
        for entity in entities:
            attached = entity.plugins if isinstance(entity, Route | StreamRoute | Service | Consumer) else ()
            for plugin in (entity,) if isinstance(entity, Plugin) else attached:
                key, is_inline = plugin.origin.key, plugin.config.value == plugin.public_config
                self._is_inline[key] = is_inline and self._is_inline.get(key, True)

    def of(self, suspect: Suspect) -> str:
        errors = suspect.errors[:MAX_ERRORS]
        if self._holds_no_secret(suspect.item):
            shown = [each.verbatim or each for each in errors]
        else:
            shown = list(map(_without_names, errors))
        return "; ".join(map(str, shown))[:MAX_CAUSE]

    def _holds_no_secret(self, item: Item) -> bool:
        if item.section != "plugins":
            return item.section in _WITHOUT_SECRETS
        # One that we generate is tagged as its route, unless it has taken a user's plugin in.
        key = tagged_object(item.fields.get("tags", ()))
        return key is not None and self._is_inline.get(key, key.kind not in PLUGIN_KINDS)


def _without_names(error: FieldError) -> FieldError:
    """Two steps of a path come from the schema. A list's position, or the client's mask, adds little."""
    return FieldError(".".join(error.field.split(".")[:2]).removesuffix(".***"), error.message)
