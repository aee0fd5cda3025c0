"""A bug of ours that one object brings on costs that object alone."""

import pytest

from controlplane.model.routes import Route
from controlplane.proxies.kong.render import incremental
from controlplane.translate.backends import upstreams
from tests.support.objects import backend, ingress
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
