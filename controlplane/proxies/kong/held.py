"""The routes of a config that this replica did not build, read back from the Kong that holds it."""

from typing import Any, NamedTuple

import orjson

from controlplane.proxies.contents import Contents, Diff, EntityId
from controlplane.proxies.kong.listing import listing
from dataplane_client.kong import KongClient

Fields = dict[str, Any]

_REFERENCES = ("route", "service", "consumer", "upstream", "client_certificate")
_BEACON = "fleetgate-beacon~"


class Held(NamedTuple):
    contents: Contents
    is_foreign: bool


async def read_held(client: KongClient, wanted: Contents) -> Held:
    """Its routes and plugins, with all else as `wanted` has it, or as Kong does where only they need it.

    Kong's own dump of a config is YAML, which takes both sides many times as long.
    """
    routes = await _listed(client, "routes")
    own = [route for route in routes if not route.get("name", "").startswith(_BEACON)]
    found = {EntityId("routes", route["id"]): route for route in own}
    in_use = {route.get("service") for route in own}
    for service in await _listed(client, "services"):
        ours = wanted.entity(id_ := EntityId("services", service["id"]))
        if id_.id in in_use and (not ours or backend_of(orjson.loads(ours)) != backend_of(service)):
            found[id_] = service
    found |= await _backing(
        client, [each for id_, each in found.items() if id_.section == "services"], wanted
    )
    rest = Contents(
        {name: each for name, each in wanted.sections.items() if name not in ("routes", "plugins")}
    )
    for plugin in await _listed(client, "plugins"):
        places = [EntityId(f"{name}s", plugin[name]) for name in _REFERENCES if name in plugin]
        if all(place in found or rest.entity(place) for place in places):
            found[EntityId("plugins", plugin["id"])] = plugin
    contents = rest.apply(Diff({id_: orjson.dumps(fields) for id_, fields in found.items()}))
    return Held(contents, is_foreign=len(own) == len(routes))


def backend_of(service: Fields) -> tuple[str, int, str]:
    return service["host"], service.get("port", 80), service.get("path", "/")


async def _backing(client: KongClient, services: list[Fields], wanted: Contents) -> dict[EntityId, Fields]:
    """The upstreams, targets and certificates of services that are on their way out."""
    found: dict[EntityId, Fields] = {}
    hosts = {service["host"] for service in services}
    for bucket in wanted.buckets("upstreams") if hosts else ():
        hosts -= {orjson.loads(text)["name"] for text in bucket.fragments().values()}
    for upstream in await _listed(client, "upstreams") if hosts else ():
        if upstream["name"] in hosts:
            found[EntityId("upstreams", upstream["id"])] = upstream
            targets = await _listed(client, f"upstreams/{upstream['id']}/targets")
            found |= {EntityId("targets", target["id"]): target for target in targets}
    for service in services:
        ids = [EntityId("ca_certificates", each) for each in service.get("ca_certificates", ())]
        if certificate := service.get("client_certificate"):
            ids.append(EntityId("certificates", certificate))
        for id_ in ids:
            if id_ not in found and not wanted.entity(id_):
                found[id_] = _declared(await client.get(f"/{id_.section}/{id_.id}") | {"snis": None})
    return found


async def _listed(client: KongClient, path: str) -> list[Fields]:
    return [_declared(each) for each in await listing(client, path)]


def _declared(listed: Fields) -> Fields:
    """As we would write it: with no nulls or times, and with a reference as the bare id."""
    fields = {
        name: value["id"] if name in _REFERENCES and isinstance(value, dict) else value
        for name, value in listed.items()
        if value is not None and name not in ("created_at", "updated_at")
    }
    if "destinations" in fields:
        fields["destinations"] = [_declared(each) for each in fields["destinations"]]
    if "tags" in fields:
        # Kong may list them in any order, and an object's name is read up to its kind.
        fields["tags"] = sorted(fields["tags"], key=lambda tag: tag.startswith("k8s-kind:"))
    return fields
