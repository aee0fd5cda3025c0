"""Pairs of overlapping routes are limited for a namespace as they are for one object."""

import random

import pytest

from controlplane.model.routes import Route
from controlplane.translate.costs.limits import Limits
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.world import World
from tests.tenancy.dry_run import DIALECTS
from tests.tenancy.rows import ingress, numbered

FURNITURE = [m.backend("web", "192.0.2.1"), o.plugin("guard", "key-auth")]
CONDITIONS = {"methods": "GET", "headers.x-id": "1"}


def crowd(name, count=10, start="/", **annotations):
    return ingress(numbered(f"/~{start}.*{name}@", count), name=name, **CONDITIONS, **annotations)


def world_with(*objects, router="traditional"):
    return World(FURNITURE, objects, dialect=DIALECTS[router], limits=Limits(namespace_overlaps=400))


def served(world):
    return {route.origin.key.name for route in world.entities(Route) if route.service}


@pytest.mark.parametrize("router", ["traditional", "traditional_compatible"])
def test_the_youngest_of_a_crowd_waits_for_room(router):
    apart = ingress([r"/~/.*x"], ["apart.test"], name="z", **CONDITIONS)
    world = world_with(crowd("a"), crowd("b"), crowd("c", plugins="guard"), apart, router=router)
    assert served(world) == {"a", "b", "z"}
    assert "400 (--max-namespace-overlaps)" in world.problems("c")
    assert [each.match.path for each in world.entities(Route) if not each.service] == [("regex", "/")]
    world.delete("a", "Ingress")
    assert served(world) == {"b", "c", "z"}


def test_a_review_warns_only_while_the_namespace_has_no_room():
    world = world_with(crowd("a"), crowd("b"), crowd("c"))

    def warning():
        (outcome,) = (each for key, each in world.translator.outcomes.items() if key.name == "b")
        return world.translator.crowds.warning_for(outcome)

    assert "400 (--max-namespace-overlaps)" in warning()
    world.delete("a", "Ingress")
    assert warning() is None


def test_routes_that_share_no_request_are_no_crowd():
    assert len(served(world_with(*(crowd(each, 5, f"/{each}/") for each in "abcdefghijkl")))) == 12
    assert len(served(world_with(*map(crowd, "abc"), router="expressions"))) == 3


def test_an_edit_that_does_not_fit_leaves_the_last_accepted_version():
    world = world_with(crowd("a"), crowd("b")).accept()
    world.apply(crowd("b", 30))
    assert world.outcome("b").fallback and len(world.entities(Route)) == 20


def test_what_is_served_does_not_depend_on_what_came_before():
    chance, objects = random.Random(1), {}
    world = world_with(router="traditional_compatible")
    for _ in range(40):
        name = chance.choice("abcde")
        if name in objects and chance.random() < 0.3:
            del objects[name]
            world.delete(name, "Ingress")
        else:
            plain = ingress(numbered(f"/x/{name}@", chance.randint(1, 8)), name=name)
            objects[name] = chance.choice(
                [plain, crowd(name, chance.randint(1, 14), chance.choice(["/", "/x/"]))]
            )
            world.apply(objects[name])
        fresh = world_with(*objects.values(), router="traditional_compatible")
        assert world.series.config.body == fresh.series.config.body
