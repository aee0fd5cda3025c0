"""Which plugins run on a route, and when two of them are the same."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from controlplane.model.plugins import HARMLESS_PLUGINS, OWN_PLUGIN
from controlplane.proxies.kong.answers import lua
from controlplane.proxies.kong.answers.config import STREAM_PROTOCOLS, KongConfig, Plugin, Route
from controlplane.proxies.kong.render.plugins import COMBINABLE
from controlplane.resources.base import Key

# Beyond those that log, transform or cache, these answer in a backend's place and guard none.
_NO_GUARDS = HARMLESS_PLUGINS | {"acme", "ai-proxy", "aws-lambda", "azure-functions", "redirect", OWN_PLUGIN}
_ON_STREAMS_BY_DEFAULT = frozenset({"ip-restriction"})


@dataclass(frozen=True, slots=True)
class Applied:
    """A plugin as it acts on a request. Two are equal if they act alike."""

    name: str
    consumer: str = ""  # Whose requests it is limited to.
    config: bytes = field(default=b"", repr=False)  # A digest.
    is_guard: bool = False
    owner: Key | None = field(default=None, compare=False)
    scope: str = field(default="", compare=False)  # Where it is attached. Kong counts for each place.

    def __str__(self) -> str:
        whose = f" for {self.consumer}" if self.consumer else ""
        return f"{self.name}{whose} ({self.owner})" if self.owner else f"{self.name}{whose}"

    @property
    def counts(self) -> bool:
        return "ratelimit" in self.name.replace("-", "")


HTTPS_ONLY = Applied("HTTPS only", is_guard=True)


def is_users(plugin: Plugin) -> bool:
    """As opposed to one that a controller made for a filter, an annotation or a refusal."""
    return plugin.owner is None or plugin.owner.kind.endswith("Plugin")


class Plugins:
    def __init__(self, config: KongConfig, ours: "Plugins | None" = None) -> None:
        """With `ours`, a plugin that is the same object as one of those counts as having that one's config.

        Kong fills in the defaults that we leave out.
        """
        self._config = config
        self._ours = ours
        self._by_place: defaultdict[tuple[str | None, str | None], list[Plugin]] = defaultdict(list)
        self._by_object: dict[tuple[str, Key | None], Plugin] = {}
        self._applied: dict[Plugin, Applied | None] = {}

    def index(self) -> Iterator[None]:
        for plugin in self._config.plugins.values():
            if plugin.enabled:
                # Those of a consumer alone run on every route, and are compared once.
                is_everywhere = plugin.consumer and not (plugin.route or plugin.service)
                self._by_place[("", "") if is_everywhere else (plugin.route, plugin.service)].append(plugin)
                self._by_object[plugin.name, plugin.owner] = plugin
            yield

    def on(self, route: Route, chosen: str | None = None) -> list[Plugin]:
        """Of each name, and for each consumer, the most specific. `chosen` stands in for its service."""
        service = chosen or route.service
        places = ((None, None), (None, service), (route.id, None), (route.id, service))
        attached = (plugin for place in places for plugin in self._by_place.get(place, ()))
        return list({(each.name, each.consumer): each for each in attached if _runs(each, route)}.values())

    def of_consumers(self) -> set[Applied]:
        return set(filter(None, map(self.applied, self._by_place.get(("", ""), ()))))

    def applied(self, plugin: Plugin) -> Applied | None:
        """None if it does nothing but what an answer shows anyway."""
        if plugin not in self._applied:
            self._applied[plugin] = self._as_applied(plugin)
        return self._applied[plugin]

    def _as_applied(self, plugin: Plugin) -> Applied | None:
        config = plugin.config
        if plugin.name in COMBINABLE:
            if not (config := _pruned(_other_steps(plugin))):
                return None
        elif plugin.name == OWN_PLUGIN:
            if not (config := _pruned(_beyond_the_answer(config))):
                return None
        elif plugin.name in ("redirect", "request-termination") and not is_users(plugin):
            return None
        elif self._ours and plugin.owner and (twin := self._ours._by_object.get((plugin.name, plugin.owner))):
            config = twin.config if _is_within(twin.config, config) else config
        return Applied(
            plugin.name,
            self._config.consumers[plugin.consumer].label if plugin.consumer else "",
            hashlib.sha256(orjson.dumps(_pruned(config), option=orjson.OPT_SORT_KEYS)).digest(),
            plugin.name not in _NO_GUARDS and (is_users(plugin) or plugin.name not in COMBINABLE),
            plugin.owner,
            f"{plugin.route} {plugin.service}",
        )


def _runs(plugin: Plugin, route: Route) -> bool:
    """Kong heeds a plugin's protocols only so far as to tell streams from HTTP."""
    if not plugin.protocols:
        return not route.is_stream or plugin.name in _ON_STREAMS_BY_DEFAULT
    return any((each in STREAM_PROTOCOLS) == route.is_stream for each in plugin.protocols)


def listed(config: Any, *path: str) -> list[Any]:
    """A config is anyone's JSON."""
    for name in path:
        config = config.get(name) if isinstance(config, dict) else None
    return config if isinstance(config, list) else [config] if config else []


def functions(plugin: Plugin | None) -> list[lua.Function]:
    """Those that we wrote, which may have been joined to a user's."""
    found = (_function(plugin, each) for each in listed(plugin.config, "access")) if plugin else ()
    return [each for each in found if each is not None]


def _function(plugin: Plugin, code: object) -> lua.Function | None:
    function = lua.function_of(code)
    # A user who writes the same refusal means it as a guard.
    return None if isinstance(function, lua.Exit) and is_users(plugin) else function


def _other_steps(plugin: Plugin) -> dict[str, Any]:
    """The config, less the path, the host and the functions that an answer takes into account."""
    steps = {}
    for name, step in plugin.config.items():
        if name == "access":
            step = [each for each in listed(step) if _function(plugin, each) is None]
        elif isinstance(step, dict):
            pairs = (str(each).partition(":") for each in listed(step, "headers"))
            headers = [(header.lower(), value) for header, _, value in pairs]
            if plugin.name == "request-transformer" and name in ("replace", "add") and not plugin.consumer:
                step, headers = step | {"uri": None}, [each for each in headers if each[0] != "host"]
            step = step | {"headers": sorted(headers, key=lambda each: each[0])}
        steps[name] = step
    return steps


def _beyond_the_answer(config: dict[str, Any]) -> dict[str, Any]:
    """Our own plugin's config, less what an answer shows, and what goes by the connection."""
    filters = (_pruned(each | {"service": None, "weight": None}) for each in listed(config, "backends"))
    shown = dict.fromkeys(("failing_share", "beacon", "listeners", "refuse", "redirect", "rewrite_path"))
    return config | {"backends": list(filter(None, filters))} | shown


def _pruned(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: kept for name, each in value.items() if (kept := _pruned(each)) not in (None, [], {})}


def _is_within(ours: Any, held: Any) -> bool:
    if ours is None:
        return True
    if isinstance(ours, dict) and isinstance(held, dict):
        # Kong files the old names of Redis's settings under their new ones.
        return all(
            _is_within(value, held.get(name, held.get("redis", {}).get(name.removeprefix("redis_"))))
            if name.startswith("redis_") and isinstance(held.get("redis"), dict)
            else _is_within(value, held.get(name))
            for name, value in ours.items()
        )
    if isinstance(ours, list) and isinstance(held, list):
        return len(ours) == len(held) and all(map(_is_within, ours, held))
    return bool(ours == held) or (ours in ([], {}) and not held)
