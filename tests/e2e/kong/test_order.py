"""Real Kong against the specs' order, on generated routes that overlap. FLEETGATE_SEEDS=100 runs more.

A router may depart from that order only where both owners are warned, and never past a guard.
"""

import os
import random
from collections import Counter
from dataclasses import replace

import pytest

from controlplane.app.offline import build
from controlplane.cli.manifests import resource_of
from controlplane.model.backends import Service, Target, Upstream
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.model.routes import Route
from controlplane.proxies.kong.matching import KongTrial
from controlplane.proxies.matching import Request, Trial
from controlplane.translate.core.options import Options
from tests.oracle import estates, probes
from tests.support.kong_entities import OVERLAPPING_PATHS, overlapping_routes

SEEDS = range(int(os.environ.get("FLEETGATE_SEEDS", 4)))
MOST_WARNINGS = 5


def dense(served, seed):
    chance = random.Random(seed)

    def request():
        scheme, port = chance.choice([("http", 80), ("http", 80), ("https", 443)])
        headers = tuple(each for each in (("x-a", "1"), ("x-b", "bb")) if chance.random() < 0.6)
        host = chance.choice(["a.x.test", "a.x.test", "b.x.test", "z.x.test", "elsewhere.test"])
        path = chance.choice([*OVERLAPPING_PATHS, "/a/", "/abc", "/a/bc", "/a/c", "/a/b/c/d", "/b1", "/c"])
        return Request(scheme, host, port, path, "", chance.choice(["GET", "GET", "POST", "PUT"]), headers)

    return overlapping_routes(chance, chance.choice([6, 12, 30])), [request() for _ in range(60)]


def from_manifests(served, seed):
    """The oracle's estates, with every backend the echo server, and no credentials sent."""
    manifests = estates.generate(seed).manifests
    built = build(map(resource_of, manifests), Options(rewrite_uris=True), served.dialect)
    echo = (Target(served.echo.address, served.echo.port),)
    entities = [
        replace(each, targets=echo) if isinstance(each, Upstream) else each
        for each in built.all_series[DEFAULT_FLEET].entities()
    ]
    requests = []
    for probe in probes.derive(manifests, seed):
        if not probe.grpc and probe.sni in (None, probe.host) and "apikey" not in dict(probe.headers):
            path, _, query = probe.path.partition("?")
            scheme, port = ("https", 443) if probe.tls else ("http", 80)
            # The traditional routers ignore the case of a header's value.
            headers = tuple((name, value.lower()) for name, value in probe.headers)
            requests.append(Request(scheme, probe.host, port, path, query, probe.method, headers))
    return entities, requests


class Judge:
    def __init__(self, dialect, entities, warnings):
        self.dialect, self.entities, self.warnings = dialect, entities, warnings
        self.routes = [each for each in entities if isinstance(each, Route)]
        self.services = {each.name: each for each in entities if isinstance(each, Service)}

    def verdict(self, asked, status, name):
        choice = Trial(self.routes, asked).choice()
        rightful, takers = choice.winner, [each for each in self.routes if each.name == name]
        if self._is_right(choice, status, takers):
            return "right"
        if status == 200 and rightful and all(self._guards(rightful) - self._guards(it) for it in takers):
            return "unguarded"
        if rightful and self._are_warned(rightful, takers):
            return "warned"
        # Lua turns away the hosts that these routers cannot leave out of a route.
        if status != 200 and any(KongTrial(self.dialect, (), asked).turned_away(each) for each in takers):
            return "host refused"
        of_listeners = ("HTTP only", "HTTPS only", "takes this host")
        missed = [loser.route for loser in choice.near_misses if loser.reason.endswith(of_listeners)]
        return "other listener" if rightful is None and set(missed) & set(takers) else "wrong"

    def _is_right(self, choice, status, takers):
        if (rightful := choice.winner) is None:
            return status == 404
        if choice.demands_https and not rightful.grpc:
            return status == rightful.handling.https_redirect_status
        if (redirect := rightful.handling.redirect) and status == redirect.status:
            return True
        does = {(each.service, each.plugins, each.handling) for each in takers}
        is_turned_away = status in (404, 426) and not rightful.grpc
        return (rightful.service, rightful.plugins, rightful.handling) in does and not is_turned_away

    def _guards(self, route):
        service = self.services.get(route.service)
        return {
            each.name for each in (*route.plugins, *(service.plugins if service else ())) if each.is_guard
        }

    def _are_warned(self, rightful, takers):
        own = self.warnings.get(rightful.origin.key, ())
        if any("the latter lacks a guard, so it" in each for each in own):
            return True  # It gave up more than its rival's requests.
        for taker in takers:
            theirs = self.warnings.get(taker.origin.key, ())
            if set(own) & set(theirs) or (own and theirs and MOST_WARNINGS in (len(own), len(theirs))):
                return True
        return False


@pytest.mark.parametrize("generate", [dense, from_manifests])
async def test_kong_follows_the_specs_or_warns_and_never_skips_a_guard(served, generate):
    tally, faults = Counter(), []
    for seed in SEEDS:
        entities, requests = generate(served, seed)
        judge = Judge(served.dialect, entities, (await served.load(*entities)).warnings)
        for asked in requests:
            reply = await served.request(
                f"{asked.path}?{asked.query}",
                host=asked.host,
                method=asked.method,
                headers={"Kong-Debug": "1", **dict(asked.headers)},
                tls=asked.scheme == "https",
            )
            status, name = reply.status_code, reply.headers.get("Kong-Route-Name", "").partition("~")[0]
            tally[verdict := judge.verdict(asked, status, name)] += 1
            if verdict in ("wrong", "unguarded"):
                rightful = Trial(entities, asked).choice().winner
                wanted = rightful and (rightful.name, rightful.match)
                faults.append(f"{verdict}, seed {seed}: {asked} got {status} from {name}, not {wanted}")
    print(served.dialect.router, dict(tally))
    assert not faults, "\n".join([f"{len(faults)} faults:", *faults[:20]])
    assert tally["right"] >= tally.total() * (0.7 if served.is_traditional else 1)
