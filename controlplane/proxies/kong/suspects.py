"""Which entities of a config Kong objects to. Nothing here pushes: an accepted half would go live."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from controlplane.proxies.driver import Refusal
from controlplane.proxies.kong.render.context import Item
from controlplane.proxies.kong.render.reading import items_of
from dataplane_client.client import ProxyClient
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    FieldError,
    ProxyIncompatible,
    ProxyServerError,
)

# The likeliest first, since each entity costs a request. Those not listed are credentials.
_ORDER = ("plugins", "vaults", None, "consumers", "upstreams", "certificates", "ca_certificates", "snis")
_LAST = ("routes", "services", "targets")
_REFERENCES = ("route", "service", "consumer", "upstream", "certificate", "client_certificate")
_SOUND_SERVICE = {"host": "fleetgate.invalid"}
_CRASH = (FieldError("", "Kong's validator fails on it with an internal error"),)


class Suspect(NamedTuple):
    item: Item
    errors: tuple[FieldError, ...]


async def suspects_of(client: ProxyClient, refusal: Refusal) -> list[Suspect]:
    items = items_of(refusal.refused)
    if suspects := named_by(refusal.error, items):
        return suspects
    if refusal.wanted:
        wanted = items_of(refusal.wanted)
        items = {id_: item for id_, item in items.items() if wanted.get(id_) == item}
    try:
        return await found_by_validating(
            client, items, items_of(refusal.accepted) if refusal.accepted else {}
        )
    except (ProxyServerError, ProxyIncompatible):
        return []


def named_by(error: Exception, items: Mapping[str, Item]) -> list[Suspect]:
    """The entities that Kong's reply names, by id or else by name and tags."""
    suspects = []
    for blamed in error.entities if isinstance(error, ConfigRejected) else ():
        if blamed.id in items:
            found = [items[blamed.id]]
        else:
            found = [
                item
                for item in items.values()
                if blamed.tags and set(item.fields.get("tags", ())) == set(blamed.tags)
                if item.section == f"{blamed.type}s" and item.fields.get("name", "") == blamed.name
            ]
        suspects += [Suspect(item, blamed.errors) for item in found]
    return suspects


async def found_by_validating(
    client: ProxyClient, items: Mapping[str, Item], accepted: Mapping[str, Item]
) -> list[Suspect]:
    """Ask about each entity that is not in the `accepted` config, up to the first kind with a fault."""
    changed: dict[str, list[Item]] = {}
    for id_, item in items.items():
        if accepted.get(id_) != item:
            changed.setdefault(item.section, []).append(item)
    order = (*_ORDER, *_LAST)
    for section in sorted(changed, key=lambda each: order.index(each if each in order else None)):
        answers: dict[bytes, tuple[FieldError, ...]] = {}
        suspects = []
        for item in changed[section]:
            question = orjson.dumps(_question(item))
            if question not in answers:
                answers[question] = await _validate(client, item)
            if answers[question]:
                suspects.append(Suspect(item, answers[question]))
        if suspects:
            return suspects
    return []


def _question(item: Item) -> object:
    """A plugin gets one answer, however many routes it is attached to."""
    if item.section != "plugins":
        return item.fields["id"]
    return [item.fields.get(name) for name in ("name", "config", "protocols")], sorted(item.fields)


async def _validate(client: ProxyClient, item: Item) -> tuple[FieldError, ...]:
    entity: dict[str, Any] = {
        name: {"id": value} if name in _REFERENCES else value for name, value in item.fields.items()
    }
    try:
        return await client.validate(item.section, entity)
    except ConfigTooLarge:
        return ()
    except ProxyServerError:
        # A Kong that fails on everything raises here, and blames no one.
        await client.validate("services", _SOUND_SERVICE)
    try:
        return await client.validate(item.section, entity)
    except ProxyServerError:
        return _CRASH
