"""What is limited for a namespace goes to what is already served, then to the older."""

import itertools

from controlplane.model.routes import Route
from controlplane.translate.costs.limits import Limits
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.world import World
from tests.tenancy.rows import ingress, numbered

WEB = m.backend("web", "192.0.2.1")
ONE_MIB = Limits(namespace_regex_mebibytes=1)


def taking(name, letters, **annotations):
    """A mebibyte has room for 13 letters."""
    return ingress([rf"/~/{name}/\pL{{{letters}}}"], name=name, **annotations)


def served(world):
    return sorted(route.match.path.value for route in world.entities(Route) if route.service)


def test_the_youngest_waits_for_room_whatever_the_order_of_arrival():
    for arrivals in itertools.permutations(
        [o.older(taking("b", 6)), o.older(taking("c", 6)), taking("a", 1)]
    ):
        world = World(WEB, limits=ONE_MIB)
        for each in (*arrivals, taking("a", 6)):
            world.apply(each | {"metadata": {"creationTimestamp": "2024-01-01T00:00:00Z"} | each["metadata"]})
        assert served(world) == [r"/b/\pL{6}", r"/c/\pL{6}"]
    assert "leave no room for, and the limit for a namespace is 1 MiB (--max-" in world.problems("a")
    world.delete("b", "Ingress")
    assert served(world) == [r"/a/\pL{6}", r"/c/\pL{6}"]


def test_an_older_object_that_grows_breaks_itself_and_no_other():
    world = World(WEB, taking("a", 6), taking("b", 6), limits=ONE_MIB).accept()
    world.apply(taking("a", 12))
    assert served(world) == [r"/a/\pL{6}", r"/b/\pL{6}"]
    assert world.outcome("a").fallback and not world.problems("b")
    world.apply(taking("b", 1))
    assert served(world) == [r"/a/\pL{6}", r"/b/\pL{1}"], "until a proxy has it, b may need its old room"
    assert served(world.accept()) == [r"/a/\pL{12}", r"/b/\pL{1}"]


def test_namespaces_have_shares_of_their_own():
    theirs = taking("b", 12)
    theirs["metadata"]["namespace"] = "other"
    assert len(served(World(WEB, taking("a", 12), theirs, limits=ONE_MIB))) == 2


def test_a_guarded_regex_with_no_room_is_closed_by_a_cheaper_one():
    world = World(WEB, o.plugin("guard", "key-auth"), taking("a", 12), limits=ONE_MIB)
    world.apply(taking("b", 12, plugins="guard"))
    assert [each.match.path for each in world.entities(Route) if not each.service] == [("regex", r"/b/\pL+")]


def test_routes_times_consumers():
    world = World(
        WEB,
        o.plugin("limit", "rate-limiting", {"minute": 5}),
        (o.consumer(name, plugins="limit") for name in numbered("c@", 4)),
        (ingress([f"/{name}"], name=name, plugins="limit") for name in numbered("r@", 4)),
        limits=Limits(namespace_consumer_plugins=24),
    )
    assert served(world) == ["/r0", "/r1", "/r2"]
    assert "weigh 8" in world.problems("r3") and len(world.entities(Route)) == 4
    world.delete("c0", "KongConsumer")
    assert len(served(world)) == 4
