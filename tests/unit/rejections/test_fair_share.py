"""What is withheld when a proxy cannot take the whole, with a proxy that the test plays."""

import json
import random
from dataclasses import replace

import pytest
from prometheus_client import REGISTRY

from controlplane.fleet.failures import ProxyDied
from controlplane.model.dialect import Dialect, SizeLimits
from controlplane.rejections import metrics, record
from controlplane.resources.base import Key
from dataplane_client.errors import ConfigTooLarge
from tests.support.rejecting_replica import Replica
from tests.support.rejections import KONG_API, OUR_CLASS, ingress, kong_plugin, regex_ingress
from tests.support.sandbox import manifests as m

LIMIT = 60_000
KONG = Dialect("kong", "expressions", (3, 9))
STATED = replace(KONG, size_limits=SizeLimits(body=LIMIT))


class Site(Replica):
    """Its proxy takes so many bytes, and dies on a word."""

    limit, poison = LIMIT, b"poison"

    async def change(self, *manifests):
        """Returns how many pushes failed before the config came to rest."""
        self.apply(*manifests)
        failures = 0
        while self.member.held != self.config.version:
            assert failures < 40
            if len(self.config.body) > self.limit:
                await self.reject(ConfigTooLarge("413"))
            elif self.poison in self.config.body:
                await self.reject(ProxyDied("died"))
            else:
                self.accept()
                self.apply()
                continue
            failures += 1
        return failures

    async def delete(self, name, namespace="hog"):
        self.builder.apply({Key("Ingress", namespace, name): None})
        await self.change()

    def routes(self, name):
        """Whether each of the object's routes leads anywhere."""
        routes = json.loads(self.config.body)["routes"]
        return ["service" in each for each in routes if f"k8s-name:{name}" in each.get("tags", ())]


def wide(name, hosts, namespace="hog", age=0, **options):
    manifest = ingress(name, namespace=namespace, **options)
    (rule,) = manifest["spec"]["rules"]
    manifest["spec"]["rules"] = [rule | {"host": f"{number}.{name}.test"} for number in range(hosts)]
    manifest["metadata"]["creationTimestamp"] = f"2026-01-01T00:{age // 60:02}:{age % 60:02}Z"
    return manifest


def padded(name, size, plugin="key-auth"):
    return kong_plugin(name, plugin, {"key_names": ["k" * size]}, namespace="hog")


@pytest.fixture(params=[STATED, KONG], ids=["stated limit", "unknown limit"])
async def site(request):
    site = Site(request.param)
    await site.change(*m.backend("web", "192.0.2.20", namespace="hog"), wide("old", 60), padded("auth", 1))
    return site


async def test_the_large_newcomer_waits_until_there_is_room_and_small_ones_do_not(site):
    assert await site.change(wide("large", 100, age=1), wide("small", 1, age=2), ingress("neighbour")) == 1
    assert site.broken().keys() == {"large"}
    assert "withheld until there is room" in site.broken()["large"].faults[0].message
    assert (site.routes("large"), site.routes("small"), site.routes("neighbour")) == ([], [True], [True])
    list(metrics.USE.measure())
    sample = REGISTRY.get_sample_value
    labels = {"fleet": "default", "object_namespace": "hog"}
    assert sample("fleetgate_namespace_withheld_objects", labels) == 1
    assert 0.9 < sample("fleetgate_namespace_config_bytes", labels) / len(site.config.body) < 1

    assert await site.change(wide("large", 101, age=1)) == 0
    await site.delete("old")
    assert (site.broken(), site.rejections.record()) == ({}, {})


async def test_a_smaller_namespace_that_causes_the_excess_takes_no_live_route_from_the_largest(site):
    await site.change(wide("old", 110))
    await site.change(wide("newcomer", 50, "ns"))
    assert site.broken().keys() == {"newcomer"}


async def test_the_largest_namespace_makes_room_for_a_neighbour(site):
    for age in range(1, 30):
        await site.change(wide(f"filler-{age}", 4, age=age))
    for number in range(12):
        await site.change(ingress(f"neighbour-{number}"))
    withheld = sorted(int(name.removeprefix("filler-")) for name in site.broken())
    assert withheld == list(range(withheld[0], 30))
    assert len(site.config.body) > 0.8 * LIMIT


async def test_a_plugin_that_grew_is_served_as_it_was(site):
    await site.change(wide("guarded", 12, plugins="auth"))
    before = site.config.body
    assert await site.change(padded("auth", 9000)) == 1
    assert site.broken().keys() == {"auth"} and site.config.body == before
    await site.change(padded("auth", 2))
    assert site.broken() == {}


async def test_a_withheld_guard_closes_its_routes_and_an_edit_leaves_the_rest_served(site):
    await site.change(wide("opened", 3), wide("grown", 2, plugins="auth"), padded("heavy", 20_000))
    await site.change(wide("opened", 3, plugins="heavy"))
    assert site.routes("opened") == [False] * 3
    await site.change(wide("new", 3, plugins="heavy"))
    assert site.routes("new") == [False] * 3
    await site.change(padded("auth", 3000))
    await site.change(wide("grown", 12, plugins="auth"))
    assert sorted(site.routes("grown")) == [False] * 10 + [True] * 2


async def test_a_withheld_edit_of_a_consumer_still_revokes(site):
    def consumer(*credentials):
        fields = {"username": "u", "credentials": list(credentials), "annotations": OUR_CLASS}
        return m.resource(KONG_API, "KongConsumer", "user", namespace="hog", **fields)

    def key(name, value):
        return m.secret(name, {"key": value}, namespace="hog", labels={"konghq.com/credential": "key-auth"})

    await site.change(key("stolen", "stolen-key"), key("long", "k" * LIMIT), consumer("stolen"))
    await site.change(consumer("long"))
    assert site.broken().keys() == {"user"} and b"stolen-key" not in site.config.body


async def test_where_even_closed_routes_do_not_fit_no_open_one_is_left_to_fall_through_to(site):
    await site.change(wide("guarded", 200, plugins="auth", path="/private"))
    await site.change(wide("later", 1, age=5))
    assert site.routes("good") == [True] and b"k8s-namespace:hog" not in site.config.body
    await site.delete("guarded")
    assert site.broken() == {}


async def test_a_withheld_namespace_keeps_its_oldest_guarded_routes_closed_while_there_is_room():
    site, standby = Site(STATED), Site(STATED, leads=False)
    objects = [*m.backend("web", "192.0.2.20", namespace="hog"), padded("auth", 1)]
    objects += [wide("served", 3, plugins="auth"), wide("open", 1), wide("flood", 200, plugins="auth", age=5)]
    await site.change(*objects[:-1])
    await site.change(objects[-1])
    assert (site.routes("served"), site.routes("open"), site.routes("flood")) == ([False] * 3, [], [])
    assert site.routes("good") == [True]

    standby.apply(*objects)
    standby.rejections.adopt(record.decode(record.encode(site.rejections.record())[0]))
    standby.apply()
    assert standby.config.body == site.config.body

    await site.change(wide("served", 200, plugins="auth"), ingress("neighbour"))
    assert site.routes("served") == [] and site.routes("good") == site.routes("neighbour") == [True]


async def test_a_whole_namespace_is_let_in_when_its_large_object_is_made_smaller(site):
    await site.change(wide("guarded", 200, plugins="auth", path="/private"))
    await site.change(wide("later", 1, age=5))
    assert b"k8s-namespace:hog" not in site.config.body
    await site.change(wide("guarded", 1, plugins="auth", path="/private"))
    assert site.broken() == {}


def guarded_regex(name, pattern):
    manifest = regex_ingress(name, pattern)
    manifest["metadata"]["annotations"] = {"konghq.com/plugins": "auth"}
    return manifest


async def test_a_guarded_regex_that_is_suspected_of_a_death_is_closed_as_written():
    site = Site(KONG)
    await site.change()
    site.apply(kong_plugin("auth", "key-auth"), guarded_regex("admin", "/(admin|internal)/"))
    await site.reject(ProxyDied("died"))
    assert site.routes("admin") == [False] and b"(admin|internal)" in site.config.body


async def test_past_its_share_an_object_closes_small_regexes_as_written_and_dear_ones_by_wider_ones():
    site, manifest = Site(KONG), guarded_regex("api", "/(admin|internal)/")
    paths = manifest["spec"]["rules"][0]["http"]["paths"]
    paths[:0] = [paths[0] | {"path": rf"/~/r{number}/\pL{{40}}"} for number in range(20)]
    site.apply(kong_plugin("auth", "key-auth"), manifest)
    assert "--max-namespace-regex-mebibytes" in site.broken()["api"].faults[0].message
    assert set(site.routes("api")) == {False} and b"/r19/" in site.config.body
    assert b"(admin|internal)" in site.config.body and b"pL{40}" not in site.config.body


async def test_a_suspected_global_guard_that_is_served_as_it_was_goes_on_guarding():
    def everywhere(**fields):
        fields |= {"plugin": "key-auth", "labels": {"global": "true"}, "annotations": OUR_CLASS}
        return m.resource(KONG_API, "KongClusterPlugin", "auth", config={"key_names": ["k" * 9000]}, **fields)

    site = Site(KONG)
    await site.change(everywhere())
    await site.change(everywhere(instance_name="not valid"))
    for _ in range(3):
        await site.rejections.rejected(site.member, site.config, None, ProxyDied("died"), is_fleet_empty=True)
        site.apply(ingress("late"))
    assert "is withheld" in site.broken()["auth"].faults[0].message
    site.apply(ingress("latest"))
    assert site.routes("latest") == [True] and b'"key-auth"' in site.config.body


async def test_replicas_that_start_empty_choose_alike_and_a_standby_follows_the_record():
    objects = [wide(f"app-{n}", 5 + n % 7, f"team-{n % 3}", age=n) for n in range(40)]
    objects += [each for n in range(3) for each in m.backend("web", "192.0.2.20", namespace=f"team-{n}")]
    leader, other, standby = Site(STATED), Site(STATED), Site(STATED, leads=False)
    await leader.change(*objects)
    await other.change(*random.Random(0).sample(objects, len(objects)))
    assert leader.config.body == other.config.body and len(leader.config.body) > 0.85 * LIMIT

    def follow():
        standby.rejections.adopt(record.decode(record.encode(leader.rejections.record())[0]))
        standby.apply()

    standby.apply(*objects)
    follow()
    assert standby.config.body == leader.config.body
    before = leader.broken().keys()
    for name in ("app-0", "app-3", "app-6"):
        standby.builder.apply({Key("Ingress", "team-0", name): None})
        await leader.delete(name, "team-0")
    follow()
    assert leader.broken().keys() < before and standby.config.body == leader.config.body


async def test_a_proxy_with_more_room_gets_everything(site):
    await site.change(wide("large", 100))
    site.member.dialect, site.limit = replace(KONG, size_limits=SizeLimits(body=2 * LIMIT)), 2 * LIMIT
    assert await site.change() == 0
    assert site.broken() == {}


@pytest.mark.parametrize("seed", range(6))
async def test_the_object_that_kills_a_worker_is_found_among_those_that_came_with_it(seed):
    site, draw = Site(KONG), random.Random(seed)
    await site.change(ingress("served", path="/" + "long" * 20))
    paths = [f"/{'x' * draw.randrange(12)}" for _ in range(draw.choice([0, 3, 12]))]
    innocent = [ingress(f"innocent-{number}", path=path) for number, path in enumerate(paths)]
    assert await site.change(*innocent, ingress("deadly", path="/poison")) <= 10
    assert site.broken().keys() == {"deadly"}
    assert await site.change(ingress("next")) == 0
    await site.change(ingress("deadly", path="/tonics"))
    assert site.broken() == {}


async def test_a_proxy_that_dies_on_what_others_serve_costs_no_one_a_route_unless_all_are_empty():
    site = Site(KONG)
    await site.change()
    await site.reject(ProxyDied("died"))
    assert site.broken() == {}
    await site.rejections.rejected(site.member, site.config, None, ProxyDied("died"), is_fleet_empty=True)
    site.apply()
    assert site.broken().keys() == {"good"}
    site.rejections.retry(site.member)
    site.apply()
    assert site.broken() == {}
