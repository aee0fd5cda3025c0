"""The configs of a live dialect."""

import json
import random

import pytest

from controlplane.building import bases
from controlplane.model.backends import Target, Upstream
from controlplane.proxies.kong import render as rendering
from controlplane.proxies.kong.driver import KongDriver
from controlplane.proxies.kong.render import named
from tests.support.kong_entities import ROUTERS, dialect_of, origin, rendered, route
from tests.support.sandbox.simulated_plugin import applied, entities_by_id
from tests.unit.proxies.test_contents import history

LIVE = dialect_of(live_protocol=1)


def upstream(address):
    return Upstream("u", origin(), (Target(address, 80),))


@pytest.mark.parametrize("router", ROUTERS)
def test_the_hash_size_and_bytes_are_those_of_a_fresh_start(router):
    dialect, bodies = dialect_of(router, live_protocol=1), {}
    for config, entities in list(history(3, dialect)):
        fresh = rendered(entities, dialect)
        assert (config.hash, config.body, len(config.payload)) == (fresh.hash, fresh.body, len(fresh.body))
        assert bodies.setdefault(config.hash, config.body) == config.body


@pytest.mark.parametrize("router", ROUTERS)
def test_a_delta_turns_any_config_into_any_other(router):
    dialect, chance = dialect_of(router, live_protocol=1), random.Random(router)
    configs = [config for config, _ in history(4, dialect)]
    for a, b in (chance.sample(configs, 2) for _ in range(10)):
        delta = KongDriver().delta(dialect, a.hash, b.hash, b.contents.diff(a.contents))
        assert entities_by_id(applied(a.body, delta)) == entities_by_id(b.body)


def test_an_endpoint_change_touches_no_route_and_digests_only_its_own_buckets(monkeypatch):
    renderer, digested, digest = rendering.renderer(LIVE), [], named._digest
    renderer.update((), [upstream("10.0.0.1"), *(route(f"r{each}", f"{each}.test") for each in range(1000))])
    before = renderer.render()
    monkeypatch.setattr(named, "_digest", lambda data: digested.append(data) or digest(data))
    renderer.update([upstream("10.0.0.1")], [upstream("10.0.0.2")])
    after = renderer.render()
    delta = json.loads(
        KongDriver().delta(LIVE, before.hash, after.hash, after.contents.diff(before.contents))
    )
    assert delta["upserts"].keys() == delta["deletes"].keys() == {"targets"}
    assert [b"10.0.0.2" in each for each in digested if each.startswith(b'{"id"')] == [True]


def test_the_oldest_bases_go_when_they_are_too_many_or_too_large(monkeypatch):
    configs = [rendered([upstream(f"10.0.0.{each}")], LIVE) for each in range(6)]

    def kept():
        recent = bases.RecentBases()
        for each in configs:
            recent.add(each.hash, each.contents)
        return [each for each in configs if recent.get(each.hash) is each.contents]

    assert kept() == configs
    monkeypatch.setattr(bases, "MOST_BASES", 4)
    assert kept() == configs[2:]
    monkeypatch.setattr(bases, "MOST_BYTES", 0)
    assert kept() == configs[-1:]
