"""Plugin entities.

Kong runs one instance of a plugin for a request, the most specific. One that we generate for a route would
therefore switch off the user's own on that route, its service or everywhere, so it takes theirs in.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from controlplane.model.backends import Service
from controlplane.model.ids import entity_id
from controlplane.model.origin import Origin
from controlplane.model.plugins import Consumer, Plugin
from controlplane.proxies.kong.render.context import Context, Item
from controlplane.proxies.kong.render.filters import Config, combined
from controlplane.proxies.kong.render.identity import short_digest, tags_of

# Their configs are lists of steps, which can be joined.
COMBINABLE = frozenset({"request-transformer", "response-transformer", "pre-function", "post-function"})

Scope = dict[str, str]  # Names by service, route and consumer, in that order.


def plugin_items(context: Context, plugins: Sequence[Plugin], scope: Scope) -> Iterator[Item]:
    for plugin in plugins:
        if _has_its_consumer(context, plugin):
            yield _users_item(plugin, scope, orjson.Fragment(_config_text(context, plugin)))


def route_plugin_items(
    context: Context,
    route: str,
    origin: Origin,
    own: Sequence[Plugin],
    service: Service | None,
    generated: Mapping[str, Config],
) -> Iterator[Item]:
    scope = {"route": route}
    yield from plugin_items(context, [plugin for plugin in own if plugin.name not in generated], scope)
    for name, config in generated.items():
        theirs = _in_force(context, name, own, service) if name in COMBINABLE else {}
        for plugin in theirs.values():
            yield _users_item(plugin, scope, _taken_in(context, plugin, config))
        if "" not in theirs:
            yield generated_item(name, scope, origin, config)


def backend_plugin_items(
    context: Context, route: str, own: Sequence[Plugin], service: Service, generated: Mapping[str, Config]
) -> Iterator[Item]:
    """For one of several services of a route. An instance for both of them beats the route's."""
    scope = {"service": service.name, "route": route}
    for name, config in generated.items():
        if name in COMBINABLE and any(plugin.name == name for plugin in service.plugins):
            for plugin in _in_force(context, name, own, service).values():
                yield _users_item(plugin, scope, _taken_in(context, plugin, config))


def generated_item(name: str, scope: Scope, origin: Origin, config: Any) -> Item:
    key = name + "".join(f":{kind}/{owner}" for kind, owner in scope.items())
    fields: dict[str, Any] = {"id": entity_id("plugins", key), "name": name}
    fields |= {kind: entity_id(f"{kind}s", owner) for kind, owner in scope.items()}
    return Item("plugins", fields | {"config": config, "tags": tags_of(origin)})


def _taken_in(context: Context, plugin: Plugin, generated: Config) -> Any:
    """A header that a filter sets is not also added, or Kong would keep the first value, or either."""
    theirs = orjson.loads(_config_text(context, plugin))
    match theirs, generated:
        case {"add": {"headers": list(added)}}, {"replace": {"headers": list(replaced)}}:
            names = set(map(_header_name, replaced))
            theirs["add"]["headers"] = [each for each in added if _header_name(each) not in names]
    return combined(theirs, generated)


def _header_name(step: object) -> str:
    return str(step).partition(":")[0].lower()


def _in_force(
    context: Context, name: str, own: Sequence[Plugin], service: Service | None
) -> dict[str, Plugin]:
    """The user's instances that would run on a route, by the consumer that they are limited to."""
    candidates = (context.find(Plugin, name), *(service.plugins if service else ()), *own)
    return {
        plugin.consumer: plugin
        for plugin in candidates
        if plugin and plugin.name == name and plugin.enabled and _runs_on_http(plugin)
        if _has_its_consumer(context, plugin)
    }


def _has_its_consumer(context: Context, plugin: Plugin) -> bool:
    """Kong fails on a plugin for a consumer that it does not have."""
    return not plugin.consumer or context.find(Consumer, plugin.consumer) is not None


def _runs_on_http(plugin: Plugin) -> bool:
    return not plugin.protocols or any(each.startswith(("http", "grpc")) for each in plugin.protocols)


def _users_item(plugin: Plugin, scope: Scope, config: Any) -> Item:
    if plugin.consumer:
        scope = scope | {"consumer": plugin.consumer}
    item = generated_item(plugin.name, scope, plugin.origin, config)
    if plugin.instance_name:
        # It must be unique, and one KongPlugin can be attached in many places.
        place = "".join(f"_{kind}-{owner}" for kind, owner in scope.items())
        item.fields["instance_name"] = plugin.instance_name + (f"-{short_digest(place)}" if place else "")
    if plugin.protocols:
        item.fields["protocols"] = plugin.protocols
    if not plugin.enabled:
        item.fields["enabled"] = False
    return item


def _config_text(context: Context, plugin: Plugin) -> str:
    return (plugin.public_config if context.redact else plugin.config.value) or "{}"
