"""Asks a live Kong what only it can judge, a plugin's config above all. Nothing is loaded."""

import contextlib
import random
from collections.abc import Collection

from controlplane.admission.findings import Findings
from controlplane.fleet.connector import Connector
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import State
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.plugins import Plugin
from controlplane.proxies.drivers import renderer
from controlplane.proxies.kong.render.reading import items_of
from controlplane.rejections.suspects import Suspect, found_by_validating
from controlplane.resources.base import Key
from dataplane_client.errors import FieldError, ProxyError

SECTIONS = frozenset({"plugins", "routes", "consumers", "vaults"})
PROXIES_TRIED = 2
NOT_ASKED = "no Kong could be asked, so it is not checked against Kong's schemas"


class Schemas:
    def __init__(self, fleet_manager: FleetManager, connector: Connector) -> None:
        self._fleet_manager, self._connector = fleet_manager, connector

    async def check(self, key: Key, entities: Collection[Entity], dialect: Dialect) -> Findings:
        """Of the entities, those that are the object's own. A plugin that it attaches is not."""
        if dialect.proxy != "kong" or not entities:
            return Findings()
        config = renderer(dialect)
        config.update((), entities)
        items = {
            id_: item
            for id_, item in items_of(config.render().body).items()
            if item.section in SECTIONS and f"k8s-kind:{key.kind}" in item.fields.get("tags", ())
        }
        if not items:
            return Findings()
        proxies = [
            (self._fleet_manager.specs[name], member.url)
            for name, fleet in self._fleet_manager.fleets.items()
            for member in fleet.members.values()
            if member.dialect == dialect and member.state is not State.UNREACHABLE
            if not (member.terminating or member.beacon_only)
        ]
        from_secret = any(
            isinstance(each, Plugin) and each.origin.key == key and each.config.value != each.public_config
            for each in entities
        )
        for spec, url in random.sample(proxies, min(len(proxies), PROXIES_TRIED)):
            client = self._connector.client(spec, url)
            try:
                with contextlib.suppress(ProxyError):
                    suspects = await found_by_validating(client, items, {})
                    return Findings(sorted({_cause(each, from_secret) for each in suspects}))
            finally:
                await client.close()
        return Findings(warnings=[NOT_ASKED])


def _cause(suspect: Suspect, from_secret: bool) -> str:
    # The client masks values. The names of fields can be a Secret's text too.
    errors = (
        FieldError(each.field.partition(".")[0], each.message) if from_secret else each
        for each in suspect.errors
    )
    return f"Kong refuses it: {'; '.join(sorted(map(str, errors)))}"
