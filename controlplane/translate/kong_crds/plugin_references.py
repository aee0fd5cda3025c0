"""From the names in a plugins annotation to plugins."""

from controlplane.model.plugins import Plugin
from controlplane.resources.base import Key, Resource
from controlplane.resources.kong import KongClusterPlugin, KongConsumer
from controlplane.translate.backends.grants import is_granted
from controlplane.translate.backends.secrets import absence
from controlplane.translate.core.classes import CLASS_ANNOTATION, has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.facts import InUse
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.values import Annotations, items, quoted
from controlplane.translate.core.view import View
from controlplane.translate.kong_crds.plugin_objects import usable_plugin

# Kong's own plugins that cannot be limited to a consumer, mostly because they run before it is known.
NOT_FOR_CONSUMERS = frozenset(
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


def attach_consumer_plugins(
    view: View, draft: OutcomeDraft, consumer: KongConsumer
) -> tuple[Plugin, ...] | None:
    """Those that hold for the consumer everywhere. One that a route or Service names too is theirs."""
    if (found := resolve_all(view, draft, consumer, plugin_names(consumer), "")) is None:
        return None
    plugins = []
    for reference, plugin in found.items():
        if plugin.name in NOT_FOR_CONSUMERS:
            draft.close(f"{plugin.origin.key} cannot be used: {plugin.name} cannot be limited to a consumer")
            return None
        in_use = view.fact(InUse, reference)
        if in_use is None or in_use.kinds <= {"KongConsumer"}:
            plugins.append(plugin)
    return one_of_each(draft, plugins, "")


def plugin_names(resource: Resource) -> tuple[str, ...]:
    return items(Annotations(resource).text("plugins")) if resource.metadata.annotations else ()


def resolve_all(
    view: View, draft: OutcomeDraft, resource: Resource, names: tuple[str, ...], subject: str
) -> dict[Key, Plugin] | None:
    """Map each reference, which is a KongPlugin's key even if a KongClusterPlugin answers to it."""
    found, usable = {}, True
    for name in names:
        try:
            reference = plugin_reference(view, resource, name)
            draft.uses.add(reference)
            key = view.derive(_answering, reference)
        except Invalid as error:
            draft.close(f"{subject}{error}")
            usable = False
            continue
        part = usable_plugin(view, key)
        draft.uses.add(key)
        draft.versions.append(part.version)
        if part.value:
            found[reference] = part.value
            if part.fault:
                draft.warn(f"{subject}the last accepted version of {key} is served: {part.fault}")
        elif part.fault:
            draft.close(f"{subject}{key} cannot be used: {part.fault}")
            usable = False
    return found if usable else None


def plugin_reference(view: View, resource: Resource, name: str) -> Key:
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


def one_of_each(draft: OutcomeDraft, plugins: list[Plugin], subject: str) -> tuple[Plugin, ...] | None:
    """Kong runs one plugin of a name in each place, and choosing between two could drop a guard."""
    chosen: dict[tuple[str, str], Plugin] = {}
    for plugin in sorted(plugins, key=lambda each: (not each.enabled, each.origin.key)):
        first = chosen.setdefault((plugin.name, plugin.consumer), plugin)
        if plugin.enabled and first.origin.key != plugin.origin.key:
            draft.close(f"{subject}{first.origin.key} and {plugin.origin.key} are both {plugin.name} plugins")
            return None
    return tuple(chosen[place] for place in sorted(chosen))
