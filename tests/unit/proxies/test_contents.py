import json
import random

import pytest

from controlplane.model.backends import Target, Upstream
from controlplane.model.ids import entity_id
from controlplane.proxies.contents import Contents, Diff, EntityId
from controlplane.proxies.kong import render as rendering
from controlplane.proxies.kong.render.document import Document
from tests.support.kong_entities import ROUTERS, dialect_of, origin, plugin, rendered, route


def any_entity(chance, number):
    if number % 4 == 0:
        targets = tuple(Target(f"10.0.0.{each}", 80) for each in range(chance.randrange(3)))
        return Upstream(f"u{number}", origin(), targets)
    plugins = (plugin("key-auth", {"key_names": [chance.choice("ab")]}),) * chance.randrange(2)
    path = f"/{chance.randrange(5)}"
    return route(f"r{number}", path=path, kind=chance.choice(["prefix", "regex"]), plugins=plugins)


def history(seed, dialect):
    chance, renderer, present = random.Random(seed), rendering.renderer(dialect), {}
    for _ in range(12):
        numbers = chance.sample(range(400), chance.choice([0, 1, 5, 300]))
        removed = [present.pop(each) for each in numbers if each in present]
        added = {each: any_entity(chance, each) for each in numbers if chance.random() < 0.7}
        present |= added
        renderer.update(removed, list(added.values()))
        yield renderer.render(), list(present.values())


def entities_in(body):
    sections = json.loads(body)
    del sections["_format_version"], sections["routes"][-2:]
    return {EntityId(name, each["id"]): each for name, listed in sections.items() for each in listed}


@pytest.mark.parametrize("router", ROUTERS)
def test_a_diff_turns_any_config_into_any_other_and_holds_nothing_more(router):
    dialect, chance = dialect_of(router), random.Random(router)
    configs = [config for seed in range(2) for config, _ in history(seed, dialect)]
    for _ in range(30):
        a, b = chance.choices(configs, k=2)
        diff = b.contents.diff(a.contents)
        assert a.contents.apply(diff) == b.contents
        assert Document(dialect, a.contents.apply(diff)).rendered() == b
        before, after = entities_in(a.body), entities_in(b.body)
        assert set(diff.deletes) == before.keys() - after.keys()
        assert {id_: json.loads(text) for id_, text in diff.upserts.items()} == {
            id_: fields for id_, fields in after.items() if before.get(id_) != fields
        }


def test_a_config_keeps_its_value_whatever_is_rendered_later():
    for config, entities in list(history(7, dialect_of())):
        assert config.contents == rendered(entities).contents
        assert config.contents.diff(config.contents) == Diff({})
        assert config.contents.apply(Contents().diff(config.contents)) == Contents()


def test_successive_configs_share_the_buckets_that_did_not_change():
    renderer = rendering.renderer(dialect_of())
    renderer.update((), [route(f"r{each}", f"{each}.test") for each in range(1000)])
    before = renderer.render().contents
    renderer.update([route("r7", "7.test")], [route("r7", "7.test", "/new")])
    after = renderer.render().contents
    pairs = zip(before.buckets("routes"), after.buckets("routes"), strict=True)
    assert sum(old is not new for old, new in pairs) == 1
    assert after.sections["plugins"] == before.sections["plugins"]
    assert b"/new" in after.entity(EntityId("routes", entity_id("routes", "r7")))
    assert after.entity(EntityId("routes", "absent")) is None


def test_a_config_prints_none_of_its_text():
    contents = rendered([route("r", plugins=(plugin("key-auth", {"realm": "hush"}),))]).contents
    assert "hush" not in repr([contents, *contents.buckets("plugins")])
