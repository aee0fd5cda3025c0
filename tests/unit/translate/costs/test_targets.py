"""Upstreams that repeat too many endpoints each take some of them, and no route breaks."""

from controlplane.model.backends import Upstream
from controlplane.translate.costs.limits import Limits
from tests.support.sandbox import manifests as m
from tests.support.world import World, key
from tests.tenancy.rows import endpoints, splits

GATEWAY = [m.gateway_class(), m.gateway(), m.backend("web", "192.0.2.1")]
LIMITS = Limits(namespace_targets=100)


def targets(world):
    return {each.name: {it.host: it.weight for it in each.targets} for each in world.entities(Upstream)}


def sizes(world):
    return [len(each) for each in targets(world).values()]


def test_one_upstream_has_every_endpoint_however_many():
    assert sizes(World(GATEWAY, endpoints("own", 900), splits(1), limits=LIMITS)) == [901]


def test_past_the_limit_each_has_its_own_share_until_there_is_room():
    world = World(GATEWAY, endpoints("own", 100), splits(5), limits=LIMITS)
    before = targets(world)
    assert sizes(world) == [41] * 5 and len(set(map(frozenset, before.values()))) > 1
    assert not world.problems("r0", "HTTPRoute")
    assert "100 (--max-namespace-targets)" in world.series.conflicts.losses(key("r0", "HTTPRoute"))[0]
    world.apply(endpoints("own", 101))
    assert all(len(before[name].keys() - now.keys()) <= 1 for name, now in targets(world).items())
    for name in ("r2", "r3", "r4"):
        world.delete(name, "HTTPRoute")
    world.apply(endpoints("own", 100))
    assert sizes(world) == [101, 101]
    assert not world.series.conflicts.losses(key("r0", "HTTPRoute"))


def test_a_small_backend_keeps_its_share_beside_one_that_is_cut():
    world = World(GATEWAY, endpoints("own", 100), splits(5), limits=LIMITS)
    assert sorted(round(sum(each.values()) / each["192.0.2.1"]) for each in targets(world).values()) == [
        10,
        11,
        12,
        13,
        14,
    ]
