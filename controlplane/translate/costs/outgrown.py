"""For an object that a plugin's edit takes past a limit: it keeps the plugin's last accepted config.

The plugin's other users get the edit, so that no team's object can hold back another's guard.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.origin import Sensitive
from controlplane.model.plugins import Consumer, Plugin
from controlplane.model.routes import Route, StreamRoute
from controlplane.resources.base import Key
from controlplane.resources.kong import PluginResource
from controlplane.translate.core.facts import LastAccepted
from controlplane.translate.core.outcome import Effect, Invalid, Outcome, Problem
from controlplane.translate.core.view import Steps, View
from controlplane.translate.kong_crds.plugin_configs import config_of

PLUGIN_KINDS = ("KongPlugin", "KongClusterPlugin")
Configs = Mapping[Key, tuple[Sensitive, str]]  # Whole and masked, by plugin.


@dataclass(frozen=True, slots=True)
class Outgrown:
    """A fact about a plugin: so many objects keep its last accepted config."""

    users: int


def earlier_configs(view: View, outcome: Outcome) -> Configs:
    """Of those of its plugins that have an edit that is yet to be accepted."""
    configs = {}
    for key in (each for each in outcome.uses if each.kind in PLUGIN_KINDS):
        now, accepted = view.peek(key), view.fact(LastAccepted, key)
        before = accepted.resource if accepted else None
        if not (isinstance(now, PluginResource) and isinstance(before, PluginResource)) or now == before:
            continue
        if (now.metadata.uid, now.plugin) == (before.metadata.uid, before.plugin):
            try:
                configs[key] = config_of(view, before, [])
            except Invalid:
                continue
    return configs


def with_configs(outcome: Outcome | None, configs: Configs) -> Steps[Outcome | None]:
    if outcome is None:
        return None
    known: dict[int, tuple[Plugin, ...]] = {}  # Routes share theirs.

    def earlier(plugin: Plugin) -> Plugin:
        found = configs.get(plugin.origin.key)
        return replace(plugin, config=found[0], public_config=found[1]) if found else plugin

    placements = []
    for placement in outcome.placements:
        entities: list[Entity] = []
        for each in placement.entities:
            if isinstance(each, Route | StreamRoute | Service | Consumer):
                if id(each.plugins) not in known:
                    known[id(each.plugins)] = tuple(map(earlier, each.plugins))
                entities.append(replace(each, plugins=known[id(each.plugins)]))
            else:
                entities.append(each)
            yield
        placements.append(replace(placement, entities=tuple(entities)))
    return replace(outcome, placements=tuple(placements))


def told_if_outgrown(view: View, plugin: Outcome) -> Outcome:
    """While it has a fault its edit is not taken as accepted, so the earlier config is kept."""
    if (outgrown := view.fact(Outgrown, plugin.resource.key)) is None:
        return plugin
    cause = (
        f"its config takes {outgrown.users:,} of the objects that use it past a limit, "
        "and they keep the last accepted one: their own Events have the figures"
    )
    return replace(plugin, problems=(*plugin.problems, Problem(Effect.BROKEN, cause)))
