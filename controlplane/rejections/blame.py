"""From what a proxy objects to, to the objects at fault. No I/O.

A rejection is about a config that may be out of date by now. Only what is still wanted is blamed: if the
rest is at fault too, the next config will be refused in its turn.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from controlplane.building.config import ConfigVersion
from controlplane.building.conflicts import Claim
from controlplane.building.series import ConfigSeries
from controlplane.model.backends import Service
from controlplane.model.plugins import Consumer, Vault, consumer_name
from controlplane.model.routes import Route, StreamRoute
from controlplane.model.tls import CaCertificate, Certificate, Sni
from controlplane.proxies.kong.render import reading
from controlplane.proxies.kong.render.context import Item
from controlplane.proxies.kong.render.identity import tagged_object
from controlplane.rejections.suspects import Suspect
from controlplane.resources.base import Key
from controlplane.resources.kong import PluginResource
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.core.refusals import filed_under, mark_of
from controlplane.translate.core.values import PREFIX
from controlplane.translate.translator import Translator
from dataplane_client.errors import FieldError

MAX_CAUSE = 500
_PLUGIN_KINDS = ("KongPlugin", "KongClusterPlugin")
# The consumer is last: leaving it out would take a plugin that it shares with a route off that route.
_PLACES = ("route", "service", "consumer")
_TYPES: dict[str, type] = {
    "services": Service,
    "upstreams": UpstreamRef,
    "consumers": Consumer,
    "certificates": Certificate,
    "ca_certificates": CaCertificate,
    "snis": Sni,
    "vaults": Vault,
}


class RefusedVersion(NamedTuple):
    """Of a plugin or policy, which is served as part of other objects."""

    key: Key
    version: str
    cause: str


class RefusedPart(NamedTuple):
    key: Key
    mark: str
    cause: str


class RefusedFallback(NamedTuple):
    """The object's last accepted version is accepted no longer."""

    key: Key


Verdict = RefusedVersion | RefusedPart | RefusedFallback


class Blame:
    """To be used between builds, when the series and the translator agree."""

    def __init__(self, series: ConfigSeries, translator: Translator) -> None:
        self._series = series
        self._translator = translator
        self._outcomes = translator.outcomes

    def of_suspects(self, suspects: Sequence[Suspect]) -> Iterator[Verdict]:
        current = [each for each in suspects if self._wanted.get(each.item.fields["id"]) == each.item]
        plugins = [each.item for each in current if each.item.section == "plugins"]
        beyond_routes = {_tagged(item) for item in plugins if "route" not in item.fields}
        for item, errors in current:
            shown = map(_without_names, errors) if self._has_secret_config(item) else errors
            detail = "; ".join(map(str, shown))[:MAX_CAUSE]
            if item.section == "plugins" and (holder := self._misplacing(item, errors)):
                yield from self._of_item(holder, f"{_tagged(item)} cannot be attached to it: {detail}")
            elif item.section == "plugins":
                yield from self._of_plugin(item, detail, beyond_routes)
            elif item.section == "upstreams" and (policy := self._policy_of(item)):
                yield from self._of_version(policy, f"Kong rejected it: {detail}")
            else:
                yield from self._of_item(item, detail)

    def of_message(
        self, message: str, refused: ConfigVersion, held: ConfigVersion | None
    ) -> Iterator[Verdict]:
        """For a reply that names no entity: what it quotes, else the one object that is new to the proxy."""
        news = {
            key: since
            for key, outcome in self._outcomes.items()
            if (since := self._series.since(key, outcome.version)) and (not held or since > held.number)
            if any(self._parts_of(outcome))
        }
        sent = [self._outcomes[key] for key, since in news.items() if since <= refused.number]
        message = message[:MAX_CAUSE]
        quoted = {part for each in sent for part in self._parts_of(each) if _is_quoted(part, message)}
        if quoted:
            for part in quoted:
                yield from self._of_part(part, message)
        elif held and len(sent) == len(news) == 1:
            yield from self._of_whole(sent[0], message)

    @cached_property
    def _wanted(self) -> Mapping[str, Item]:
        assert self._series.config
        return reading.items_of(self._series.config.body)

    @cached_property
    def _parts(self) -> Mapping[tuple[type, str], list[Claim]]:
        parts: dict[tuple[type, str], list[Claim]] = {}
        served = set(self._series.entities())
        for part in self._series.conflicts.items():
            if part in served or (
                isinstance(part, UpstreamRef) and self._translator.upstreams[part] in served
            ):
                parts.setdefault(
                    (Route if isinstance(part, StreamRoute) else type(part), part.name), []
                ).append(part)
        return parts

    def _has_secret_config(self, item: Item) -> bool:
        key = _tagged(item)
        plugin = self._translator.view.peek(key) if key else None
        if key and (outcome := self._outcomes.get(key)) and outcome.fallback:
            plugin = outcome.fallback
        return isinstance(plugin, PluginResource) and bool(plugin.config_from or plugin.config_patches)

    def _misplacing(self, item: Item, errors: Sequence[FieldError]) -> Item | None:
        """What a plugin is attached to, if only that is wrong. The plugin may be serving others well."""
        if errors and all(each.field in _PLACES or "uniqueness violation" in each.message for each in errors):
            return next(
                (self._wanted.get(item.fields[each]) for each in _PLACES if each in item.fields), None
            )
        return None

    def _of_plugin(self, item: Item, detail: str, beyond_routes: set[Key | None]) -> Iterator[Verdict]:
        key, route = _tagged(item), self._wanted.get(item.fields.get("route", ""))
        # A route's filters take in inherited plugins, which must not be blamed for the route's own text.
        inherited = route is not None and not any(
            plugin.origin.key == key for each in self._routes_in(route) for plugin in each.plugins
        )
        if key and key.kind in _PLUGIN_KINDS and (key in beyond_routes or not inherited):
            yield from self._of_version(key, f"Kong rejected it: {detail}")
        elif route:
            yield from self._of_item(route, f"its {item.fields['name']} plugin: {detail}")

    def _of_item(self, item: Item, detail: str) -> Iterator[Verdict]:
        section, fields = item
        owner = self._wanted.get(fields.get("upstream") or fields.get("consumer") or "")
        if section == "targets" and owner:
            for ref in self._parts.get((UpstreamRef, owner.fields["name"]), ()):
                assert isinstance(ref, UpstreamRef)
                cause = f"Kong rejected the endpoint {fields['target']}: {detail}"
                yield from self._of_part(ref, cause, self._translator.upstreams[ref])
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
                else self._parts.get((_TYPES[section], known_as), [])
            )
            subject = f"of {_tagged(item)}" if section.endswith("certificates") else name
            for part in parts:
                yield from self._of_part(part, f"Kong rejected the {section[:-1]} {subject}: {detail}")

    def _routes_in(self, item: Item) -> list[Route | StreamRoute]:
        named = self._parts.get((Route, reading.model_name(item.fields["name"])), ())
        own = [
            each
            for each in named
            if isinstance(each, Route | StreamRoute) and each.origin.key == _tagged(item)
        ]
        dialect = self._series.dialect
        return [
            each for each in own if isinstance(each, Route) and reading.includes(dialect, item.fields, each)
        ] or own

    def _policy_of(self, item: Item) -> Key | None:
        """Translation checks the rest of an upstream, so a policy is at fault wherever there is one."""
        for ref in self._parts.get((UpstreamRef, item.fields["name"]), ()):
            for backend in ref.backends if isinstance(ref, UpstreamRef) and ref.balancing else ():
                service = self._translator.view.peek(Key("Service", backend.namespace, backend.service))
                name = service.metadata.annotations.get(f"{PREFIX}upstream-policy", "") if service else ""
                if (key := Key("KongUpstreamPolicy", backend.namespace, name.strip())) in self._outcomes:
                    return key
        return None

    def _of_version(self, key: Key, cause: str) -> Iterator[Verdict]:
        if outcome := self._outcomes.get(key):
            yield RefusedFallback(key) if outcome.fallback else RefusedVersion(key, outcome.version, cause)

    def _of_part(self, part: Claim, cause: str, content: object = None) -> Iterator[Verdict]:
        for owner in self._series.conflicts.owners(part):
            outcome = self._outcomes[owner]
            mark = mark_of(content or part, outcome.version)
            yield RefusedFallback(owner) if outcome.fallback else _refused(filed_under(part), mark, cause)

    def _of_whole(self, outcome: Outcome, cause: str) -> Iterator[Verdict]:
        key = outcome.resource.key
        if outcome.fallback:
            yield RefusedFallback(key)
        elif outcome.faults:  # Its placements are no longer those that translation yields.
            for part in self._parts_of(outcome):
                if isinstance(part, Route):
                    yield from self._of_part(part, cause)
        else:
            yield _refused(key, mark_of(outcome.placements), cause)

    def _parts_of(self, outcome: Outcome) -> Iterator[Claim]:
        for placement in outcome.placements:
            yield from placement.entities
            yield from placement.upstreams


def _refused(key: Key, mark: str, cause: str) -> RefusedPart:
    """With its mark, a cause is unique, so the problems that objects have show which refusals still apply."""
    return RefusedPart(key, mark, f"{cause} [{mark}]")


def _without_names(error: FieldError) -> FieldError:
    """Keep only as much of the path as comes from the plugin's schema. The rest is a Secret's text."""
    steps = error.field.split(".")
    known = steps[:-1] if "unknown field" in error.message else steps
    return FieldError(".".join(known[:2]), error.message)


def _tagged(item: Item) -> Key | None:
    return tagged_object(item.fields.get("tags", ()))


def _is_quoted(part: Claim, message: str) -> bool:
    if isinstance(part, Certificate | CaCertificate):
        return part.name in message
    if not isinstance(part, Route):
        return False
    match = part.match
    patterns = [value for field in (*match.headers, *match.query) if field.regex for value in field.values]
    patterns += [match.path.value] if match.path.type == "regex" else []
    # A shorter text could be there by chance.
    return any(len(pattern) >= 8 and pattern in message for pattern in patterns)
