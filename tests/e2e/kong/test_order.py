"""Real Kong against the specs' order, on generated routes that overlap in every way.

A router may depart from that order only where both owners are warned, and never past a guard.
"""

import os
import random
from collections import Counter

from controlplane.model.routes import FieldMatch, Redirect
from controlplane.proxies.matching import Request, Trial
from tests.support.kong_entities import plugin, route

SEEDS = range(int(os.environ.get("FLEETGATE_SEEDS", 4)))
REQUESTS = 120
HOSTS = ["a.x.test", "a.x.test", "b.x.test", "*.x.test", None]
PATHS = ["/", "/", "/a", "/ab", "/a/b", "/a/b/c", "/b"]
REGEXES = [r"/a/\w+$", r"/(a|b)/c?", r"/b\d"]
ASKED_PATHS = [*PATHS, "/a/", "/abc", "/a/bc", "/a/c", "/a/b/c/d", "/b1", "/c"]
HEADERS = [FieldMatch("x-a", ("1",)), FieldMatch("x-b", ("^b+$",), regex=True)]
UPGRADE = {"service": None, "handling": {"redirect": Redirect(308, "https", None, 443)}}


def estate(chance):
    routes = {}
    for number in range(chance.choice([6, 12, 30])):
        kind = chance.choice(["exact", "prefix", "prefix", "prefix", "regex"])
        fields = {
            "methods": chance.choice([(), (), (), ("GET",), ("GET", "POST")]),
            "headers": tuple(sorted(chance.sample(HEADERS, chance.choice([0, 0, 0, 0, 1, 1, 2])))),
            "schemes": chance.choice([(), (), (), ("http",), ("https",)]),
        }
        owner = chance.randrange(number + 1)  # Some share a name, and may become one Kong route.
        fields["plugins"] = (plugin("key-auth"),) * (owner % 3 == 1)
        fields["handling"] = {"request_buffering": None, "timeout_ms": 1000 + owner}
        if chance.random() < 0.08:
            owner, fields = 100 + number, {"schemes": ("http",), **UPGRADE}
        path = chance.choice(REGEXES if kind == "regex" else PATHS)
        new = route(f"r{owner}", chance.choice(HOSTS), path, kind, age=owner, **fields)
        routes[new.match, owner] = new
    return list(routes.values())


def request(chance):
    scheme, port = chance.choice([("http", 80), ("http", 80), ("https", 443)])
    headers = [each for each in (("x-a", "1"), ("x-b", "bb")) if chance.random() < 0.6]
    host = chance.choice(["a.x.test", "a.x.test", "b.x.test", "z.x.test", "elsewhere.test"])
    method = chance.choice(["GET", "GET", "POST", "PUT"])
    return Request(scheme, host, port, chance.choice(ASKED_PATHS), "", method, tuple(headers))


async def answer(served, asked):
    """The status, and the name of the route that gave it."""
    headers = {"Kong-Debug": "1", **dict(asked.headers)}
    reply = await served.request(
        asked.path, host=asked.host, method=asked.method, headers=headers, tls=asked.scheme == "https"
    )
    return reply.status_code, reply.headers.get("Kong-Route-Name", "").partition("~")[0]


def judged(routes, warnings, asked, status, name):
    choice = Trial(routes, asked).choice()
    rightful = choice.winner
    if rightful is None:
        # The traditional routers cannot keep every route off the other scheme.
        other_scheme = [loser.route.name for loser in choice.near_misses if "only" in loser.reason]
        return "right" if status == 404 else "other scheme" if name in other_scheme else "wrong"
    if rightful.handling.redirect:
        if status == 308:
            return "right"
    elif (status, name) == (401 if rightful.plugins else 200, rightful.name):
        return "right"
    if rightful.plugins and status == 200:
        return "unguarded"
    taker = next((each for each in routes if each.name == name), rightful)
    was_cut_back = any("lacks a guard" in each for each in warnings.get(rightful.origin.key, ()))
    are_told = rightful.origin.key in warnings and (was_cut_back or taker.origin.key in warnings)
    return "warned" if are_told else "wrong"


async def test_kong_follows_the_specs_or_warns_and_never_skips_a_guard(served):
    tally, faults = Counter(), []
    for seed in SEEDS:
        chance = random.Random(seed)
        routes = estate(chance)
        warnings = (await served.load(*routes)).warnings
        for asked in (request(chance) for _ in range(REQUESTS)):
            status, name = await answer(served, asked)
            verdict = judged(routes, warnings, asked, status, name)
            tally[verdict] += 1
            if verdict in ("wrong", "unguarded"):
                rightful = Trial(routes, asked).choice().winner
                taken = [each.match for each in routes if each.name == name]
                faults.append(
                    f"{verdict}, seed {seed}: {asked}\n got {status} {name} {taken}\n not {rightful}"
                )
    print(served.dialect.router, dict(tally))
    assert not faults, "\n".join(faults[:5])
    assert tally["right"] >= tally.total() * (0.75 if served.is_traditional else 1)
