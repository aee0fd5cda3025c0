"""What a Kong config serves, in the terms that ours and KIC's have in common. It holds no secret."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from controlplane.proxies.kong.render.identity import tagged_object
from controlplane.resources.base import Key
from dataplane_client.errors import ProxyIncompatible
from dataplane_client.kong import KongClient

Sections = Mapping[str, list[dict[str, Any]]]

_SECTIONS = ("routes", "services", "plugins", "consumers", "vaults", "certificates")
_OUR_ROUTES = "fleetgate-"


class Behaviour(NamedTuple):
    """Of a route. How its match is spelled is left out, since that differs without any effect."""

    service: str | None
    plugins: tuple[str, ...]  # With those of its service.
    protocols: tuple[str, ...]
    strip_path: bool
    preserve_host: bool
    https_redirect_status_code: int

    @property
    def is_closed(self) -> bool:
        if self.service is None:
            return "request-termination" in self.plugins
        # A stream is closed by a service with no targets.
        return self.service.endswith(".closed") and not self.protocols[0].startswith(("http", "grpc"))


@dataclass(frozen=True)
class Inventory:
    routes: dict[str, tuple[Key | None, Behaviour]]  # By name.
    # Consumers, plugins, vaults and server names, each with the object that it comes from.
    others: set[tuple[str, Key]]

    @property
    def is_empty(self) -> bool:
        return not self.others and not any(key for key, _ in self.routes.values())


def of_config(body: bytes) -> Inventory:
    sections = orjson.loads(body)
    names: dict[str, list[str]] = {}
    for sni in sections.get("snis", ()):
        names.setdefault(sni["certificate"], []).append(sni["name"])
    for certificate in sections.get("certificates", ()):
        certificate["snis"] = names.get(certificate["id"], [])
    return _inventory(sections)


async def of_proxy(client: KongClient) -> Inventory:
    return _inventory({section: await _listed(client, section) for section in _SECTIONS})


async def has_beacon(client: KongClient) -> bool:
    try:
        await client.get("/routes/fleetgate-beacon~serving")
    except ProxyIncompatible:
        return False
    return True


async def _listed(client: KongClient, section: str) -> list[dict[str, Any]]:
    page = await client.get(f"/{section}?size=1000")
    entities = list(page["data"])
    while offset := page.get("offset"):
        page = await client.get(f"/{section}?size=1000&offset={quote(offset, safe='')}")
        entities += page["data"]
    return entities


def _inventory(sections: Sections) -> Inventory:
    services = {service["id"]: service.get("name") for service in sections.get("services", ())}
    plugins: dict[str | None, set[str]] = {}
    others: set[tuple[str, Key | None]] = set()
    for plugin in sections.get("plugins", ()):
        if plugin.get("enabled", True):
            place = _id(plugin, "route") or _id(plugin, "service") or _id(plugin, "consumer")
            plugins.setdefault(place, set()).add(plugin["name"])
            if (key := _owner(plugin)) and key.kind.endswith("Plugin"):
                others.add((f"{'plugin' if place else 'global plugin'} {plugin['name']}", key))
    for consumer in sections.get("consumers", ()):
        others.add((f"consumer {consumer.get('username') or consumer.get('custom_id')}", _owner(consumer)))
    others |= {(f"vault {vault['prefix']}", _owner(vault)) for vault in sections.get("vaults", ())}
    for certificate in sections.get("certificates", ()):
        others |= {(f"TLS for {name}", _owner(certificate)) for name in certificate.get("snis") or ()}

    routes = {}
    for route in sections.get("routes", ()):
        name, service = route.get("name") or route["id"], _id(route, "service")
        if name.startswith(_OUR_ROUTES) and not route.get("tags"):
            continue
        attached = plugins.get(route["id"], set()) | (plugins.get(service, set()) if service else set())
        routes[name] = (
            _owner(route),
            Behaviour(
                services.get(service),
                tuple(sorted(attached)),
                tuple(sorted(route.get("protocols", ("http", "https")))),
                route.get("strip_path", True),
                route.get("preserve_host", False),
                route.get("https_redirect_status_code", 426),
            ),
        )
    return Inventory(routes, {(what, key) for what, key in others if key})


def _id(entity: dict[str, Any], reference: str) -> str | None:
    """The Admin API gives a reference as an object, and our config as the id."""
    value = entity.get(reference)
    return str(value["id"]) if isinstance(value, dict) else value


def _owner(entity: dict[str, Any]) -> Key | None:
    tags = entity.get("tags") or ()
    # The Admin API may list tags in any order.
    return tagged_object(sorted(tags, key=lambda tag: tag.startswith("k8s-kind:")))
