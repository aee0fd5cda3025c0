"""What Kong does with a request: the route's checks, its plugins, and what the backend is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from controlplane.model.paths import escaped
from controlplane.model.plugins import OWN_PLUGIN
from controlplane.proxies.comparison import ServicesAt
from controlplane.proxies.kong.answers import conditions as c
from controlplane.proxies.kong.answers import lua
from controlplane.proxies.kong.answers.backends import NOWHERE, Backend, Backends
from controlplane.proxies.kong.answers.conditions import NotUnderstood, Request
from controlplane.proxies.kong.answers.config import KongConfig, Plugin, Route, Service
from controlplane.proxies.kong.answers.plugins import (
    HTTPS_ONLY,
    Applied,
    Plugins,
    functions,
    is_users,
    listed,
)
from controlplane.proxies.kong.answers.routers import Entry, router_of
from controlplane.resources.base import Key

CONTENT_TYPE, GRPC = f"{c.HEADERS}content_type", "application/grpc"
DEFAULT_PORTS = {"http": 80, "https": 443}
# A request's port is the one that it was sent to. This field is there if its Host header names it too.
NAMES_PORT = "names the port"
NOT_FOUND, CLOSED = 404, 500


@dataclass(frozen=True, slots=True)
class Text:
    """A path, a host or a location."""

    value: str = field(default="", repr=False)
    set_by: Key | None = field(default=None, compare=False)  # A plugin, whose config may come from a Secret.
    is_known: bool = True  # If not, `value` is only good for seeing that two are the same.

    def __str__(self) -> str:
        if self.set_by:
            return f"what {self.set_by} sets"
        return self.value if self.is_known else "what a template gives"


class Answer(NamedTuple):
    route: Route | None = None
    status: int = NOT_FOUND  # 0 if it is proxied.
    plugins: frozenset[Applied] = frozenset()  # Those that get to see it.
    location: Text | None = None
    backend: Backend = NOWHERE
    path: Text = Text()
    host: Text = Text()
    failing_share: float = 0

    @property
    def owner(self) -> Key | None:
        return self.route.owner if self.route else None

    @property
    def guards(self) -> set[Applied]:
        return {each for each in self.plugins if each.is_guard}

    def __str__(self) -> str:
        if self.status:
            return f"{self.status} to {self.location}" if self.location else str(self.status)
        return f"proxied to {self.backend}" + f", but 500 for {self.failing_share:.0%}" * bool(
            self.failing_share
        )


class Handling(NamedTuple):
    """Of one route, whatever the request."""

    plugins: frozenset[Applied]
    by_name: dict[str, Plugin]
    before: list[lua.Function]  # They run before every other plugin.
    after: list[lua.Function]
    backend: Backend
    base_path: str
    is_closed: bool

    @property
    def own_path(self) -> list[Any]:
        own = self.by_name.get(OWN_PLUGIN)
        return listed(own.config, "rewrite_path") if own else []

    @property
    def answers_by_path(self) -> bool:
        return (
            bool(self.after or self.own_path or self.by_name.keys() & {"redirect", "request-transformer"})
            or self.base_path != "/"
        )


class Gateway:
    """One Kong with one config."""

    def __init__(
        self, config: KongConfig, flavour: str, services_at: ServicesAt, ours: "Gateway | None" = None
    ):
        """It has no routes until `load` is exhausted."""
        self.config = config
        self.http, self.stream = router_of(flavour), router_of(flavour)
        self.plugins: Plugins = Plugins(config, ours.plugins if ours else None)
        self._is_traditional = flavour == "traditional"
        self._backends = Backends(config, services_at)
        self._handlings: dict[Route, Handling] = {}

    def load(self) -> Iterator[None]:
        yield from self.plugins.index()
        yield from self._backends.index()
        for route in self.config.routes.values():
            # The beacon too: on `traditional`, a route that does not match still bears on which one wins.
            if not route.service or self.config.services[route.service].enabled:
                (self.stream if route.is_stream else self.http).add(route)
            yield

    def answers(self, request: Request, candidates: list[Entry]) -> list[Answer]:
        """More than one where Kong leaves the route to chance."""
        winners = (self.http if c.HOST in request else self.stream).winners(candidates, request)
        return [self._answer(each, request) for each in winners] or [Answer()]

    def handling(self, route: Route) -> Handling:
        if route not in self._handlings:
            plugins = self.plugins.on(route)
            by_name = {each.name: each for each in plugins if not each.consumer}
            service = self.config.services[route.service] if route.service else None
            backend = self._backends.of(service) if service else NOWHERE
            own = by_name[OWN_PLUGIN].config if OWN_PLUGIN in by_name else {}
            ways = [plugins]
            if chosen := self._chosen_by(own):
                service, backend = chosen[0][0], self._backends.of_weighted(chosen)
                ways = [self.plugins.on(route, each.id) for each, _ in chosen]
                by_name = {each.name: each for each in ways[0] if not each.consumer}
            first, last = lua.own_functions(own)
            self._handlings[route] = Handling(
                frozenset.intersection(
                    *(frozenset(filter(None, map(self.plugins.applied, it))) for it in ways)
                ),
                by_name,
                [*first, *functions(by_name.get("pre-function"))],
                [*functions(by_name.get("post-function")), *last],
                backend,
                service.path if service else "/",
                # A stream is closed by a service with no targets.
                is_closed=route.is_stream and service is not None and service.name.endswith(".closed"),
            )
        return self._handlings[route]

    def _chosen_by(self, own: dict[str, Any]) -> list[tuple[Service, int]]:
        found = (
            (self.config.services.get(it["service"]["id"]), it["weight"]) for it in listed(own, "backends")
        )
        return [(service, weight) for service, weight in found if service]

    def _answer(self, entry: Entry, request: Request) -> Answer:
        route, handling = entry.route, self.handling(entry.route)
        if route.is_fleetgates:
            return Answer()
        if route.is_stream:
            return Answer(
                route, CLOSED if handling.is_closed else 0, handling.plugins, backend=handling.backend
            )
        if refusal := _by_protocol(route, request) or _before_plugins(route, handling, request):
            return refusal
        if ending := _by_plugins(handling, request):
            status, location = ending
            upgrades = request[c.SCHEME] == "http" and location and location.value.startswith("https://")
            upgrades = (
                upgrades and location and location.value.split("/")[2].partition(":")[0] == request[c.HOST]
            )
            return Answer(route, status, handling.plugins | ({HTTPS_ONLY} if upgrades else set()), location)
        path, host = self._path(entry, handling, request), _host(route, handling, request)
        if path.is_known and not path.value.startswith("/"):  # request-transformer fails on it.
            return Answer(route, CLOSED, handling.plugins)
        failing = sum(each.share for each in handling.after if isinstance(each, lua.Failing))
        return Answer(route, 0, handling.plugins, None, handling.backend, path, host, failing)

    def _path(self, entry: Entry, handling: Handling, request: Request) -> Text:
        route, path = entry.route, request[c.PATH]
        if handling.own_path:
            return Text(lua.own_path(handling.own_path, self._matched(entry, request)[1]))
        transformer = handling.by_name.get("request-transformer")
        if transformer and (templates := listed(transformer.config, "replace", "uri")):
            return _rendered(transformer, str(templates[0]), self._matched(entry, request)[1])
        rest = path[len(self._matched(entry, request)[0]) :] if route.strips_path else path[1:]
        rest = (
            ""
            if rest in (".", "..")
            else rest.removeprefix("./").removeprefix("../")
            if route.strips_path
            else rest
        )
        base = handling.base_path
        if self._is_traditional and route.path_handling == "v1":
            return Text(escaped(base + (rest.removeprefix("/") if base.endswith("/") else rest)))
        if rest:
            return Text(escaped(f"{base.removesuffix('/')}/{rest.removeprefix('/')}"))
        ends_with_slash = path.endswith("/") and (path != "/" or base.endswith("/"))
        return Text(escaped(base.removesuffix("/") + "/" * ends_with_slash or "/"))

    def _matched(self, entry: Entry, request: Request) -> tuple[str, lua.Captures]:
        """The part of the path that `strip_path` takes off, and the groups of the regexes."""
        prefix = "/"
        captures: dict[int | str, Any] = {}
        for condition in entry.clause:
            test = next(each for each in condition if each.passes(request))
            if test.negated or (self._is_traditional and test.field != c.PATH):
                continue
            matched = test.value
            if test.operator == "~":
                given = request[test.field]
                found = c.search(test.value, given.lower() if test.lower else given)
                matched = found[0]
                groups = {**dict(enumerate((matched, *found.groups()))), **found.groupdict()}
                captures |= {name: text for name, text in groups.items() if text is not None}
            if test.field == c.PATH and test.operator in ("==", "^=", "=^", "~"):
                prefix = matched or prefix
        return prefix, captures if len(captures) > 1 else {}


def query_of(request: Request) -> str:
    pairs = (
        f"{name.removeprefix(c.QUERIES)}={request[name]}" for name in request if name.startswith(c.QUERIES)
    )
    return f"?{query}" if (query := "&".join(pairs)) else ""


def authority_of(request: Request) -> str:
    return f"{request[c.HOST]}:{request[c.PORT]}" if NAMES_PORT in request else str(request[c.HOST])


def _by_protocol(route: Route, request: Request) -> Answer | None:
    protocols, is_plain = route.protocols, request[c.SCHEME] == "http"
    if is_plain and "https" in protocols and "http" not in protocols:
        status = route.https_redirect_status_code
        location = Text(f"https://{request[c.HOST]}{escaped(request[c.PATH])}{query_of(request)}")
        return Answer(route, status, frozenset({HTTPS_ONLY}), None if status == 426 else location)
    if route.is_grpc and not request.get(CONTENT_TYPE, "").startswith(GRPC):
        return Answer(route, 415)
    if route.is_grpc and is_plain and "grpc" not in protocols:
        return Answer(route, 426, frozenset({HTTPS_ONLY}))
    return None


def _before_plugins(route: Route, handling: Handling, request: Request) -> Answer | None:
    for function in handling.before:
        if isinstance(function, lua.Exit):
            return Answer(route, function.status)
        asked = request[c.HOST], request[c.PATH], c.SNI in request
        if isinstance(function, lua.HostFilter) and function.turns_away(*asked):
            return Answer(route)
    return None


def _by_plugins(handling: Handling, request: Request) -> tuple[int, Text | None] | None:
    """The status and the location, if a plugin answers in the backend's place. They are in Kong's order."""
    if plugin := handling.by_name.get("redirect"):
        location = str(plugin.config.get("location"))
        if plugin.config.get("keep_incoming_path"):
            scheme, _, rest = location.partition("://")
            origin = _origin(scheme, *rest.partition("/")[0].partition(":")[::2])
            location = origin + escaped(request[c.PATH]) + query_of(request)
        return _status(plugin, 301), Text(location, _author(plugin))
    if (plugin := handling.by_name.get("request-termination")) and not plugin.config.get("trigger"):
        status, transformer = _status(plugin, 503), handling.by_name.get("response-transformer")
        # KIC's redirect, for a Kong that lacks the plugin.
        if transformer and 300 <= status < 400 and (value := _header(transformer, "location", "add")):
            return status, Text(value, _author(transformer))
        return status, None
    for function in handling.after:
        if isinstance(function, lua.Redirect):
            return function.status, Text(_location(function, request))
    return None


def _location(redirect: lua.Redirect, request: Request) -> str:
    path = request[c.PATH]
    if redirect.path is not None:
        rest = path[redirect.rest_from - 1 :] if redirect.rest_from else ""
        path = redirect.path + ("" if (redirect.rest_from, rest) == (1, "/") else rest)
    port = redirect.port or (request[c.PORT] if NAMES_PORT in request else "")
    origin = _origin(redirect.scheme or request[c.SCHEME], redirect.host or request[c.HOST], str(port))
    return origin + escaped(path or "/") + query_of(request)


def _origin(scheme: str, host: str, port: str) -> str:
    return f"{scheme}://{host}" + f":{port}" * (port not in ("", str(DEFAULT_PORTS.get(scheme))))


def _host(route: Route, handling: Handling, request: Request) -> Text:
    transformer = handling.by_name.get("request-transformer")
    if transformer and (value := _header(transformer, "host", "replace")):
        return _rendered(transformer, value, {})
    return Text(
        authority_of(request) if route.preserve_host else handling.backend.host or "the endpoint's address"
    )


def _header(transformer: Plugin, name: str, step: str) -> str:
    pairs = (str(each).partition(":") for each in listed(transformer.config, step, "headers"))
    return next((value.strip() for header, _, value in pairs if header.lower() == name), "")


def _rendered(plugin: Plugin, template: str, captures: lua.Captures) -> Text:
    try:
        return Text(lua.rendered(template, captures), _author(plugin))
    except NotUnderstood:
        return Text(
            f"{template} {captures if 'uri_captures' in template else ''}", _author(plugin), is_known=False
        )


def _status(plugin: Plugin, default: int) -> int:
    return status if isinstance(status := plugin.config.get("status_code"), int) and status else default


def _author(plugin: Plugin) -> Key | None:
    return (plugin.owner or Key("plugin", "", plugin.name)) if is_users(plugin) else None
