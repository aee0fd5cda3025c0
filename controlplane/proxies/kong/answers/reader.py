"""Reads what a Kong holds, from its Admin API or from a saved config."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import quote

import orjson

from controlplane.model.dialect import Dialect
from controlplane.proxies.comparison import Comparison, ServicesAt, UnreadableConfig
from controlplane.proxies.kong.answers.changes import compare_answers
from controlplane.proxies.kong.answers.config import KongConfig
from controlplane.proxies.kong.answers.gateway import Gateway
from controlplane.proxies.kong.answers.identities import compare_identities
from controlplane.proxies.kong.answers.inventory import compare_entities
from controlplane.proxies.kong.listing import listing
from controlplane.proxies.kong.render.entities import CREDENTIAL_SECTIONS
from controlplane.resources.documents import Malformed, load_documents
from controlplane.util.tasks import exhaust
from dataplane_client.client import ProxyClient
from dataplane_client.errors import ProxyIncompatible
from dataplane_client.kong import KongClient

_BEACON = "fleetgate-beacon~serving"
_SECTIONS = (
    "routes", "services", "plugins", "upstreams", "consumers", "vaults", "certificates", "ca_certificates",
)  # fmt: skip
# Each exists only if Kong has loaded the plugin.
_CREDENTIAL_PATHS = {
    "acl": "acls",
    "basic-auth": "basic-auths",
    "hmac-auth": "hmac-auths",
    "jwt": "jwts",
    "key-auth": "key-auths",
    "oauth2": "oauth2",
}


@dataclass(frozen=True)
class HeldKongConfig:
    config: KongConfig

    @property
    def digest(self) -> str:
        return self.config.digest

    @property
    def is_managed(self) -> bool:
        config = self.config
        tables = (config.routes, config.plugins, config.consumers, config.vaults, config.certificates)
        is_ours = any(each.name == _BEACON for each in config.routes.values())
        return not is_ours and any(entity.owner for table in tables for entity in table.values())

    def compare(
        self, ours: bytes, dialect: Dialect, services_at: ServicesAt, into: Comparison
    ) -> Iterator[None]:
        config = KongConfig()
        yield from config.read(orjson.loads(ours))
        after = Gateway(config, str(dialect.router), services_at)
        before = Gateway(self.config, str(dialect.router), services_at, after)
        yield from after.load()
        yield from before.load()
        yield from compare_answers(before, after, dialect, into)
        yield from compare_identities(before, after, into)
        yield from compare_entities(before, after, into)


class KongReader:
    async def holds_ours(self, client: ProxyClient) -> bool:
        try:
            await cast(KongClient, client).get(f"/routes/{_BEACON}")
        except ProxyIncompatible:  # Not only a 404, so `is_managed` looks again.
            return False
        return True

    async def read(self, client: ProxyClient, dialect: Dialect, *, with_endpoints: bool) -> HeldKongConfig:
        kong = cast(KongClient, client)
        document: dict[str, Any] = {"_format_version": "3.0", "_transform": False}
        for section in _SECTIONS:
            document[section] = await listing(kong, section)
        for plugin, path in _CREDENTIAL_PATHS.items():
            if dialect.has_plugin(plugin):
                document[CREDENTIAL_SECTIONS[plugin]] = await listing(kong, path)
        # Kong lists targets only by upstream, so these take a request each.
        for upstream in document["upstreams"] if with_endpoints else ():
            upstream["targets"] = await listing(
                kong, f"upstreams/{quote(str(upstream.get('id')), safe='')}/targets/all"
            )
        config = KongConfig()
        config.has_endpoints = with_endpoints
        await exhaust(config.read(document))
        return HeldKongConfig(config)

    def load(self, saved: bytes) -> HeldKongConfig:
        document = _document(saved)
        if isinstance(document, dict) and isinstance(document.get("config"), str):
            document = _document(document["config"].encode())
        config = KongConfig()
        for _ in config.read(document):
            pass
        return HeldKongConfig(config)


def _document(text: bytes) -> Any:
    try:
        documents = [each for each in load_documents(text) if each is not None]
    except Malformed as error:
        raise UnreadableConfig(str(error)) from None
    if len(documents) != 1:
        raise UnreadableConfig(f"it holds {len(documents)} documents, and a Kong config is one")
    return documents[0]
