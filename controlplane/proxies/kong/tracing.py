"""From the entities of Kong's that it objects to, back to the model's. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from controlplane.model.backends import Service, Upstream
from controlplane.model.entity import Entity
from controlplane.model.plugins import Consumer, Vault, consumer_name
from controlplane.model.routes import Route, StreamRoute
from controlplane.model.tls import CaCertificate, Certificate, Sni
from controlplane.proxies.driver import Fault, Served
from controlplane.proxies.kong.causes import PLUGIN_KINDS, Causes
from controlplane.proxies.kong.render import reading
from controlplane.proxies.kong.render.context import Item
from controlplane.proxies.kong.render.identity import tagged_object
from controlplane.proxies.kong.suspects import Suspect
from controlplane.resources.base import Key
from dataplane_client.errors import FieldError

# The consumer is last: leaving it out would take a plugin that it shares with a route off that route.
_PLACES = ("route", "service", "consumer")
_TYPES: dict[str, type] = {
    "services": Service,
    "upstreams": Upstream,
    "consumers": Consumer,
    "certificates": Certificate,
    "ca_certificates": CaCertificate,
    "snis": Sni,
    "vaults": Vault,
}


def faults_of(suspects: Sequence[Suspect], served: Served) -> Iterator[Fault]:
    return _Tracer(served).faults(suspects)


class _Tracer:
    def __init__(self, served: Served) -> None:
        self._served = served
        self._wanted = reading.items_of(served.body)

    def faults(self, suspects: Sequence[Suspect]) -> Iterator[Fault]:
        current = [each for each in suspects if self._is_wanted(each.item)]
        plugins = [each.item for each in current if each.item.section == "plugins"]
        beyond_routes = {_tagged(item) for item in plugins if "route" not in item.fields}
        causes = Causes(self._served.entities)
        for suspect in current:
            item, errors = suspect
            key, detail = _tagged(item), causes.of(suspect)
            if item.section != "plugins":
                yield from self._of_item(item, detail)
            elif holder := self._misplacing(item, errors):
                yield from self._of_item(holder, f"{key} cannot be attached to it: {detail}")
            else:
                yield from self._of_plugin(item, detail, beyond_routes)

    def _is_wanted(self, item: Item) -> bool:
        return item in (self._wanted.get(item.fields["id"]), self._wanted.get(reading.qualified(item)))

    @cached_property
    def _entities(self) -> Mapping[tuple[type, str], list[Entity]]:
        named: dict[tuple[type, str], list[Entity]] = {}
        for each in self._served.entities:
            named.setdefault((Route if isinstance(each, StreamRoute) else type(each), each.name), []).append(
                each
            )
        return named

    def _misplacing(self, item: Item, errors: Sequence[FieldError]) -> Item | None:
        """What a plugin is attached to, if only that is wrong. The plugin may be serving others well."""
        if errors and all(each.field in _PLACES or "uniqueness violation" in each.message for each in errors):
            return next(
                (self._wanted.get(item.fields[each]) for each in _PLACES if each in item.fields), None
            )
        return None

    def _of_plugin(self, item: Item, detail: str, beyond_routes: set[Key | None]) -> Iterator[Fault]:
        key, route = _tagged(item), self._wanted.get(item.fields.get("route", ""))
        # A route's filters take in inherited plugins, which must not be blamed for the route's own text.
        inherited = route is not None and not any(
            plugin.origin.key == key for each in self._routes_in(route) for plugin in each.plugins
        )
        if key and key.kind in PLUGIN_KINDS and (key in beyond_routes or not inherited):
            yield Fault(key, detail)
        elif route:
            yield from self._of_item(route, f"its {item.fields['name']} plugin: {detail}")

    def _of_item(self, item: Item, detail: str) -> Iterator[Fault]:
        section, fields = item
        owner = self._wanted.get(fields.get("upstream") or fields.get("consumer") or "")
        if section == "targets" and owner:
            for upstream in self._entities.get((Upstream, owner.fields["name"]), ()):
                yield Fault(upstream, detail, f"the endpoint {fields['target']}", of_endpoints=True)
        elif owner:
            yield from self._of_item(
                owner, f"the credential in Secret {fields['tags'][-1].partition(':')[2]}: {detail}"
            )
        else:
            name = next(
                fields[each] for each in ("prefix", "name", "username", "custom_id", "id") if each in fields
            )
            known_as = consumer_name(fields.get("username", ""), name) if section == "consumers" else name
            parts = (
                self._routes_in(item)
                if section == "routes"
                else self._entities.get((_TYPES[section], known_as), [])
            )
            subject = f"of {_tagged(item)}" if section.endswith("certificates") else name
            for part in parts:
                yield Fault(part, detail, f"the {section[:-1]} {subject}")

    def _routes_in(self, item: Item) -> list[Route | StreamRoute]:
        named = self._entities.get((Route, reading.model_name(item.fields["name"])), ())
        own = [
            each
            for each in named
            if isinstance(each, Route | StreamRoute) and each.origin.key == _tagged(item)
        ]
        dialect = self._served.dialect
        return [
            each for each in own if isinstance(each, Route) and reading.includes(dialect, item.fields, each)
        ] or own


def _tagged(item: Item) -> Key | None:
    return tagged_object(item.fields.get("tags", ()))
