"""Attaching plugins to routes, services and consumers. What cannot have its plugins is not served."""

from collections.abc import Iterable
from dataclasses import replace

from controlplane.model.plugins import Consumer, Plugin
from controlplane.resources.base import Key, Resource
from controlplane.resources.core import Service
from controlplane.resources.kong import KongClusterPlugin, KongConsumer
from controlplane.translate.classes import CLASS_ANNOTATION, has_our_class
from controlplane.translate.facts import InUse
from controlplane.translate.needs import Needs
from controlplane.translate.outcome import Invalid
from controlplane.translate.plugin_objects import global_faults, usable_plugin
from controlplane.translate.secrets import absence
from controlplane.translate.values import Annotations, items, quoted
from controlplane.translate.view import Index, View

# Kong's own plugins that cannot be limited to a consumer, mostly because they run before it is known.
_NOT_FOR_CONSUMERS = frozenset(
    [
        "acl",
        "acme",
        "ai-request-transformer",
        "basic-auth",
        "bot-detection",
        "cors",
        "hmac-auth",
        "jwt",
        "key-auth",
        "ldap-auth",
        "oauth2",
        "post-function",
        "pre-function",
        "session",
        "standard-webhooks",
    ]
)


def attach_plugins(
    view: View, needs: Needs, resource: Resource, extra: Iterable[str] = ()
) -> tuple[Plugin, ...] | None:
    """The plugins of a route: those annotated, and those named in `extra`. With None it is to be closed."""
    plugins = _for_traffic(view, needs, resource, (*_names(resource), *extra), "")
    faults = view.derive(global_faults)
    for fault in faults:
        needs.close(fault)
    return None if faults else plugins


def attach_service_plugins(view: View, needs: Needs, service: Service) -> tuple[Plugin, ...] | None:
    return _for_traffic(view, needs, service, _names(service), f"{service.key}: ")


def attach_consumer_plugins(view: View, needs: Needs, consumer: KongConsumer) -> tuple[Plugin, ...] | None:
    """Those that hold for the consumer everywhere. One that a route or Service names too is theirs."""
    if (found := _resolve_all(view, needs, consumer, _names(consumer), "")) is None:
        return None
    plugins = []
    for reference, plugin in found.items():
        if plugin.name in _NOT_FOR_CONSUMERS:
            needs.close(f"{plugin.origin.key} cannot be used: {plugin.name} cannot be limited to a consumer")
            return None
        in_use = view.fact(InUse, reference)
        if in_use is None or in_use.kinds <= {"KongConsumer"}:
            plugins.append(plugin)
    return _one_of_each(needs, plugins, "")


def _for_traffic(
    view: View, needs: Needs, resource: Resource, names: tuple[str, ...], subject: str
) -> tuple[Plugin, ...] | None:
    if not names:
        return ()
    if (found := _resolve_all(view, needs, resource, names, subject)) is None:
        return None
    plugins = []
    for reference, plugin in found.items():
        consumers = None if plugin.name in _NOT_FOR_CONSUMERS else view.derive(_consumers_of, reference)
        plugins += [plugin] if consumers is None else [replace(plugin, consumer=name) for name in consumers]
    return _one_of_each(needs, plugins, subject)


def _names(resource: Resource) -> tuple[str, ...]:
    return items(Annotations(resource).text("plugins"))


def _resolve_all(
    view: View, needs: Needs, resource: Resource, names: tuple[str, ...], subject: str
) -> dict[Key, Plugin] | None:
    """Map each reference, which is a KongPlugin's key even if a KongClusterPlugin answers to it."""
    found, usable = {}, True
    for name in names:
        try:
            reference = _reference(view, resource, name)
            needs.uses.add(reference)
            key = view.derive(_answering, reference)
        except Invalid as error:
            needs.close(f"{subject}{error}")
            usable = False
            continue
        part = usable_plugin(view, key)
        needs.uses.add(key)
        needs.versions.append(part.version)
        if part.value:
            found[reference] = part.value
            if part.fault:
                needs.warn(f"{subject}the last accepted version of {key} is served: {part.fault}")
        elif part.fault:
            needs.close(f"{subject}{key} cannot be used: {part.fault}")
            usable = False
    return found if usable else None


def _reference(view: View, resource: Resource, name: str) -> Key:
    # The Gateway API's translators import this module.
    from controlplane.translate.gateway.grants import is_granted

    kind, own_namespace, _ = resource.key
    namespace, _, local_name = (part.strip() for part in name.rpartition(":"))
    key = Key("KongPlugin", namespace or own_namespace, local_name)
    if not local_name or ":" in namespace:
        raise Invalid(f"{quoted(name)} does not name a plugin: write `name` or `namespace:name`")
    if key.namespace != own_namespace and not is_granted(view, kind, own_namespace, *key):
        raise Invalid(f"no ReferenceGrant lets a {kind} in {own_namespace} use {key}")
    return key


def _answering(view: View, reference: Key) -> Key:
    if view.peek(reference) is not None:
        return reference
    key = Key("KongClusterPlugin", "", reference.name)
    shared = view.peek(key)
    if shared is None:
        raise Invalid(f"{absence(view, reference)}, and there is no KongClusterPlugin of that name")
    if isinstance(shared, KongClusterPlugin) and not has_our_class(view, shared):
        raise Invalid(f"{key} lacks the annotation {CLASS_ANNOTATION}: {view.options.ingress_class}")
    return key


def _one_of_each(needs: Needs, plugins: list[Plugin], subject: str) -> tuple[Plugin, ...] | None:
    """Kong runs one plugin of a name in each place, and choosing between two could drop a guard."""
    chosen: dict[tuple[str, str], Plugin] = {}
    for plugin in sorted(plugins, key=lambda each: (not each.enabled, each.origin.key)):
        first = chosen.setdefault((plugin.name, plugin.consumer), plugin)
        if plugin.enabled and first.origin.key != plugin.origin.key:
            needs.close(f"{subject}{first.origin.key} and {plugin.origin.key} are both {plugin.name} plugins")
            return None
    return tuple(chosen[place] for place in sorted(chosen))


def _consumer_references(view: View, consumer: KongConsumer) -> Iterable[Key]:
    for name in _names(consumer) if has_our_class(view, consumer) else ():
        try:
            yield _reference(view, consumer, name)
        except Invalid:
            continue


_CONSUMERS = Index(KongConsumer, _consumer_references)


def _consumers_of(view: View, reference: Key) -> tuple[str, ...] | None:
    """Whom a route's plugin is limited to, or None for everyone.

    A consumer that is not served still limits it, or else its fault would put the plugin on everyone.
    """
    keys = view.keys(_CONSUMERS, reference)
    return tuple(sorted(filter(None, (view.derive(_served_name, key) for key in keys)))) if keys else None


def _served_name(view: View, key: Key) -> str | None:
    # Judging needs every translator, and so this module.
    from controlplane.translate.judge import judge

    outcome = judge(view, key, lambda _entity: None)
    entities = (
        (entity for placement in outcome.placements for entity in placement.entities) if outcome else ()
    )
    return next((entity.name for entity in entities if isinstance(entity, Consumer)), None)
