"""A bug of ours that one object brings on costs that object alone."""

import json

import pytest

from controlplane.model.routes import Route
from controlplane.proxies.kong.render import incremental
from controlplane.translate.backends import upstreams
from controlplane.translate.kong_crds import plugin_objects
from tests.support.objects import backend, ingress, plugin
from tests.support.world import World


def break_rendering(monkeypatch):
    sound = incremental.entity_items

    def failing(context, entity):
        if entity.name == "default.b.80":
            raise KeyError("MARKER")
        return sound(context, entity)

    monkeypatch.setattr(incremental, "entity_items", failing)


def break_endpoints(monkeypatch):
    sound = upstreams._addresses

    def failing(view, wanted):
        if wanted.service == "b":
            raise KeyError("MARKER")
        return sound(view, wanted)

    monkeypatch.setattr(upstreams, "_addresses", failing)


@pytest.mark.parametrize("error", [KeyError("MARKER"), json.JSONDecodeError("MARKER", "", 0)])
def test_a_bug_in_a_shared_computation_is_placed_where_it_is(monkeypatch, error):
    def failing(*_):
        raise error

    monkeypatch.setattr(plugin_objects, "_check", failing)
    world = World(backend("a"), plugin("p", "cors"), ingress(plugins="p"))
    assert f"at test_own_bugs.py:{failing.__code__.co_firstlineno + 1})" in world.problems()
    assert "MARKER" not in world.problems()


@pytest.mark.parametrize("break_it", [break_rendering, break_endpoints])
def test_the_object_is_closed_and_told_and_the_others_go_on(monkeypatch, break_it):
    break_it(monkeypatch)
    good, bad = [backend("a"), ingress("good")], [backend("b"), ingress("bad", "/bad", to="b")]
    world = World(good)
    world.apply(bad)

    assert {each.match.path.value: each.service for each in world.entities(Route)} == {
        "/": "default.a.80",
        "/bad": None,
    }
    assert "Fleetgate failed on" in world.problems("bad")
    assert "at test_own_bugs.py:" in world.problems("bad")
    assert "MARKER" not in world.problems("bad")
    assert world.problems("good") == ""
    assert world.series.config.body == World(good, bad).series.config.body

    world.apply(backend("a", "192.0.2.77"))
    assert b"192.0.2.77" in world.series.config.body


def test_an_edit_that_cannot_be_rendered_keeps_the_last_accepted_version(monkeypatch):
    break_rendering(monkeypatch)
    world = World(backend("a"), backend("b"), ingress()).accept()
    before = world.series.config.body
    world.apply(ingress(to="b"))
    assert "Fleetgate failed on" in world.problems()
    assert world.series.config.body == before
