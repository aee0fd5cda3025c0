"""Which entities two configs have, in the terms that ours and KIC's have in common."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

from controlplane.proxies.comparison import Absence, Comparison, Difference
from controlplane.proxies.kong.answers.gateway import Gateway
from controlplane.proxies.kong.render.reading import model_name
from controlplane.resources.base import Key


class _Behaviour(NamedTuple):
    """Of a route. How its match is spelled is left out, since that differs without any effect."""

    service: str | None
    plugins: tuple[str, ...]
    protocols: tuple[str, ...]
    strip_path: bool
    preserve_host: bool
    https_redirect_status_code: int


class _Inventory(NamedTuple):
    routes: dict[str, tuple[Key | None, _Behaviour]]  # By name.
    # Consumers, plugins, vaults and server names, each with the object that it comes from.
    others: set[tuple[str, Key]]


def compare_entities(held_gateway: Gateway, our_gateway: Gateway, into: Comparison) -> Iterator[None]:
    held, ours = (yield from _inventory(held_gateway)), (yield from _inventory(our_gateway))
    for name in sorted(held.routes.keys() | ours.routes.keys()):
        key, _ = ours.routes.get(name) or held.routes[name]
        what, owner = f"route {name}", str(key or "")
        if name not in ours.routes:
            into.differences.append(Difference("removed", what, owner))
        elif name not in held.routes:
            into.differences.append(
                Difference("split" if model_name(name) in held.routes else "added", what, owner)
            )
        elif changes := _changes(held.routes[name][1], ours.routes[name][1]):
            into.differences.append(Difference("changed", what, owner, changes))
        yield
    gone = _only_in(held, ours)
    into.differences += (Difference("removed", what, str(key)) for what, key in gone)
    into.differences += (Difference("added", what, str(key)) for what, key in _only_in(ours, held))
    # Whether a route's plugin is missed shows in the answers.
    into.absences |= {Absence(key, what, False) for what, key in gone if not what.startswith("plugin ")}


def _inventory(gateway: Gateway) -> Generator[None, None, _Inventory]:
    config, routes = gateway.config, {}
    others = {
        *((f"consumer {each.label}", each.owner) for each in config.consumers.values()),
        *((f"vault {each.prefix}", each.owner) for each in config.vaults.values()),
        *(
            (f"TLS for {each.name}", config.certificates[each.certificate].owner)
            for each in config.snis.values()
        ),
    }
    for plugin in config.plugins.values():
        if plugin.enabled and plugin.owner and plugin.owner.kind.endswith("Plugin"):
            is_global = not (plugin.route or plugin.service or plugin.consumer)
            others.add((f"{'global ' * is_global}plugin {plugin.name}", plugin.owner))
        yield
    for route in (each for each in config.routes.values() if not each.is_fleetgates):
        behaviour = _Behaviour(
            config.services[route.service].name if route.service else None,
            tuple(sorted({each.name for each in gateway.plugins.on(route) if each.route or each.service})),
            tuple(sorted(route.protocols)),
            route.strips_path,
            route.preserve_host,
            route.https_redirect_status_code,
        )
        routes[route.name or route.id] = route.owner, behaviour
        yield
    return _Inventory(routes, {(what, key) for what, key in others if key})


def _only_in(one: _Inventory, other: _Inventory) -> list[tuple[str, Key]]:
    # Copies of one certificate are merged, and which of them lends its tags is of no account.
    names = {what for what, key in other.others if key.kind == "Secret"}
    return sorted((what, key) for what, key in one.others - other.others if what not in names)


def _changes(before: _Behaviour, after: _Behaviour) -> str:
    pairs = zip(_Behaviour._fields, before, after, strict=True)
    return "; ".join(f"{field}: {_shown(old)} -> {_shown(new)}" for field, old, new in pairs if old != new)


def _shown(value: object) -> str:
    return ",".join(value) or "none" if isinstance(value, tuple) else str(value).lower()
