"""KongPlugin and KongClusterPlugin in themselves: what each yields, and which are global."""

import re
from dataclasses import replace

from controlplane.model.fleets import EVERY_FLEET
from controlplane.model.plugins import OWN_PLUGIN, Plugin
from controlplane.resources.base import Key
from controlplane.resources.kong import KongClusterPlugin, PluginResource
from controlplane.translate.core.accepted import Part, accepted_part, check_lists
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.facts import InUse
from controlplane.translate.core.origins import check_tags, origin_of
from controlplane.translate.core.outcome import Invalid, Outcome, Placement, version_of
from controlplane.translate.core.reports import ProgrammedReport
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import Index, View
from controlplane.translate.kong_crds.plugin_configs import config_of

_NAME = re.compile(r"[A-Za-z0-9._~\x80-\U0010ffff-]+")


def usable_plugin(view: View, key: Key) -> Part[Plugin]:
    """With neither a value nor a fault, the plugin is disabled and there is nothing to load."""
    return view.derive(_usable, key)


def _usable(view: View, key: Key) -> Part[Plugin]:
    part = accepted_part(view, PluginResource, key, _build)
    resource = view.peek(key)
    if part.value is None and isinstance(resource, PluginResource) and resource.disabled:
        return Part(part.version, None)
    return part


def _build(view: View, resource: PluginResource) -> Part[Plugin]:
    versions = ["global"] if _is_labelled_global(resource) else []
    try:
        check_lists(view, resource)
        _check(view, resource)
        config, public_config = config_of(view, resource, versions)
    except Invalid as error:
        return Part(version_of(resource, versions), None, str(error))
    plugin = Plugin(
        resource.plugin,
        origin_of(resource),
        config,
        public_config,
        tuple(sorted(set(resource.protocols))),
        enabled=not resource.disabled,
        instance_name=resource.instance_name,
    )
    return Part(version_of(resource, versions), plugin)


def _check(view: View, resource: PluginResource) -> None:
    name, installed = resource.plugin, view.dialect.plugins
    if not _NAME.fullmatch(name):
        raise Invalid(f"{quoted(name)} is not the name of a plugin")
    if name == OWN_PLUGIN:
        raise Invalid(f"plugin {name} is Fleetgate's own, and cannot be configured")
    if name in view.options.denied_plugins:
        raise Invalid(f"the operator has denied plugin {name}")
    if not view.capabilities.runs_plugins:
        raise Invalid(f"plugin {name} needs Kong, and the proxy is {view.capabilities.title}")
    if installed is not None and name not in installed:
        raise Invalid(f"plugin {name} is not installed on the proxy")
    if resource.ordering:
        raise Invalid("ordering needs Kong Enterprise")
    if resource.instance_name and not _NAME.fullmatch(resource.instance_name):
        raise Invalid("instance_name may hold only letters, digits and . - _ ~")


def translate_plugin(view: View, resource: PluginResource) -> Outcome | None:
    """A plugin is ours while it is global, or something of ours attaches it.

    An attached one is served inside its routes, in the same revisions, so it adds no entity itself.
    """
    # `resource` may be the last accepted version, whereas a change of label or class counts at once.
    current = view.peek(resource.key)
    is_global = isinstance(current, KongClusterPlugin) and _is_global(view, current)
    in_use = view.fact(InUse, resource.key)
    if not (is_global or in_use):
        return None
    draft, part = OutcomeDraft(), _build(view, resource)
    check_tags(draft, resource)
    if part.fault:
        draft.broken(part.fault)
    if _is_labelled_global(resource) and not isinstance(resource, KongClusterPlugin):
        draft.warn("the label `global` has no effect: only a KongClusterPlugin can be global")
    placements = [Placement(fleet) for fleet in sorted(in_use.fleets)] if in_use else []
    if is_global:
        winner = view.derive(_global_winners).get(resource.plugin, resource.key)
        if winner == resource.key:
            placements = [Placement(EVERY_FLEET, (_as_global(part.value),) if part.value else ())]
        else:
            draft.close(f"{winner} is the global {resource.plugin} plugin: the oldest enabled one wins")
            placements = placements or [Placement(EVERY_FLEET)]
    return Outcome(part.version, resource, tuple(placements), tuple(draft.problems), ProgrammedReport())


def _as_global(plugin: Plugin) -> Plugin:
    """KIC's default protocols. By Kong's, an ip-restriction meant for HTTP would turn streams away too."""
    return plugin if plugin.protocols else replace(plugin, protocols=("http", "https"))


def global_faults(view: View) -> tuple[str, ...]:
    """Why every route must be closed: a global plugin has no version that can be served."""
    parts = ((key, usable_plugin(view, key)) for key in view.derive(_global_winners).values())
    return tuple(
        f"global {key} cannot be used: {part.fault}" for key, part in parts if part.fault and not part.value
    )


def global_plugins(view: View) -> list[Plugin]:
    parts = (usable_plugin(view, key) for key in view.derive(_global_winners).values())
    return [part.value for part in parts if part.value]


def _is_labelled_global(resource: PluginResource) -> bool:
    return resource.metadata.labels.get("global") == "true"


def _is_global(view: View, resource: KongClusterPlugin) -> bool:
    return _is_labelled_global(resource) and has_our_class(view, resource)


_GLOBAL = Index(KongClusterPlugin, lambda view, each: (_is_global(view, each),))


def _global_winners(view: View) -> dict[str, Key]:
    """For each plugin the oldest global object, though a disabled one gives way."""
    winners: dict[str, Key] = {}
    for resource in sorted(view.select(_GLOBAL, True), key=lambda each: each.disabled):
        winners.setdefault(resource.plugin, resource.key)
    return winners
