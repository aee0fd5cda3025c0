"""Finds the answers that a config leaves to chance, by having Kong break its ties in other ways.

Between routes of equal priority, `traditional` takes the lower `created_at`, which a push makes equal, and
the other routers take the higher id, which is a hash. And on `traditional_compatible`, four kinds of match
overflow a route's priority, which then depends on whether LuaJIT has compiled that code yet. `traditional`
first tries the routes of one of a request's headers, and takes a route's headers in the order of a Lua table.
"""

import copy
import random
import uuid
from collections import defaultdict
from dataclasses import replace

from controlplane.model.plugins import HARMLESS_PLUGINS

PIECE = "~"
MOST_ROUNDS = 6
SHUFFLES = 8
KINDS_OF_MATCH = ("hosts", "paths", "methods", "headers", "snis")


async def other_answers(bench, config, answers, manifests):
    """For each probe of `answers`, which maps it to the config's own answer, the others that it could get."""
    if bench.router == "expressions":
        priorities = [route.get("priority") for route in _routes(config)]
        if len(set(priorities)) == len(priorities):
            return {}
    config = _in_pieces(config, bench.router)
    names = [route["name"] for route in _routes(config)]
    found = {probe: {} for probe, answer in answers.items() if answer.route}

    async def ask(order, probes, config=config):
        await bench.load(_ranked(config, order))
        for probe, answer in zip(probes, await bench.ask_all(probes, manifests), strict=True):
            if answer.route:
                found[probe].setdefault(answer.route, answer)

    await ask(names, list(found))
    await ask(names[::-1], list(found))
    # `traditional` first tries the routes of the first wildcard or regex to match, whichever route has it.
    rng = random.Random(0)
    for _ in range(SHUFFLES if bench.router == "traditional" else 0):
        await ask(rng.sample(names, len(names)), list(found))
    for header in sorted(unordered_headers(config)) if bench.router == "traditional" else ():
        led = _led_by(config, header)
        decoys = [route["name"] for route in _routes(led) if route["name"] not in names]
        for order in (names, names[::-1]):
            await ask([*decoys, *order], list(found), led)
    if bench.router == "traditional_compatible" and (unstable := overflowing(config)):
        rivalled = set()
        for name in unstable:
            await bench.load(_ranked(config, [name]))
            for probe, answer in zip(found, await bench.ask_all(found, manifests), strict=True):
                if answer.route:
                    rivalled.add(probe)
                    found[probe].setdefault(answer.route, answer)
        others = [name for name in names if name not in unstable]
        await ask(others, list(rivalled))
        await ask(others[::-1], list(rivalled))
    # A tie may have more members than the first and the last. Those show once the known ones rank lowest.
    tied = [probe for probe in found if len(found[probe]) > 1]
    for _ in range(MOST_ROUNDS):
        if not tied:
            break
        known = {probe: set(found[probe]) for probe in tied}
        demoted = set()
        for members in known.values():
            if not demoted & members:
                demoted |= members
        await ask(sorted(names, key=demoted.__contains__), tied)
        tied = [p for p in tied if set(found[p]) != known[p] or not known[p] <= demoted]
    return {
        probe: [replace(each, route=name and name.partition(PIECE)[0]) for name, each in by_route.items()]
        for probe, by_route in found.items()
    }


def _routes(config):
    return [route for service in config.get("services") or () for route in service.get("routes") or ()]


def _in_pieces(config, router):
    """`traditional` ranks each path apart, and `traditional_compatible` each kind and length of path."""
    config = copy.deepcopy(config)
    attached = defaultdict(list)
    for plugin in config.pop("plugins", None) or ():
        attached[plugin.pop("route", None)].append(plugin)
    config["plugins"] = attached.pop(None, [])
    for service in config.get("services") or ():
        pieces = []
        for route in service.get("routes") or ():
            plugins = [
                *route.get("plugins", ()),
                *attached.pop(route["name"], ()),
                *attached.pop(route["id"], ()),
            ]
            groups = defaultdict(list)
            for path in route.get("paths") or ():
                key = path if router == "traditional" else not path.startswith("~") and len(path)
                groups[key].append(path)
            for number, paths in enumerate(groups.values() or [None]):
                name = f"{route['name']}{PIECE}{number}"
                own = [
                    plugin | {"id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{name} {n}")), "instance_name": None}
                    for n, plugin in enumerate(plugins)
                ]
                pieces.append(route | {"name": name, "plugins": own} | ({"paths": paths} if paths else {}))
        service["routes"] = pieces
    assert not attached, f"plugins of unknown routes: {list(attached)}"
    return config


def guarded(config):
    """The names of the routes that have a guard, or whose services do."""
    guards = [each for each in config.get("plugins") or () if each["name"] not in HARMLESS_PLUGINS]
    routes, services = ({each.get(place) for each in guards} for place in ("route", "service"))
    return {
        route["name"]
        for service in config.get("services") or ()
        for route in service.get("routes") or ()
        if route["name"] in routes or service["name"] in services
    }


def overflowing(config):
    return [each["name"] for each in _routes(config) if sum(bool(each.get(k)) for k in KINDS_OF_MATCH) >= 4]


def unordered_headers(config):
    several = (route["headers"] for route in _routes(config) if len(route.get("headers") or ()) > 1)
    return {name.lower() for headers in several for name in headers}


def _led_by(config, header):
    """With a twin of each route that has several headers. It names that one and another that nobody sends."""

    def decoys(routes):
        for route in routes:
            if len(names := [name.lower() for name in route.get("headers") or ()]) > 1 and header in names:
                headers = {name if name == header else f"unsent-{name}": ["1"] for name in names}
                yield route | {"name": f"{route['name']}{PIECE}decoy", "headers": headers, "plugins": []}

    services = [each | {"routes": [*each["routes"], *decoys(each["routes"])]} for each in config["services"]]
    return config | {"services": services}


def _ranked(config, order):
    """With only these routes, of which the earlier win ties."""

    def ranked(route):
        rank = order.index(route["name"])
        return route | {"id": f"{0xFFFFFFFF - rank:08x}-0000-4000-8000-{'0' * 12}", "created_at": 1000 + rank}

    services = [
        service | {"routes": [ranked(route) for route in service["routes"] if route["name"] in order]}
        for service in config.get("services") or ()
    ]
    return config | {"services": services}
