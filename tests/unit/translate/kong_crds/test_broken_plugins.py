"""Which version of a plugin a route gets, as the plugin and what it refers to change."""

import functools
import json

import pytest

from controlplane.model.plugins import Plugin
from controlplane.proxies.drivers import ASSUMED
from tests.support.objects import backend, cluster_plugin, from_secret, ingress, plugin, plugin_grant
from tests.support.sandbox import manifests as m
from tests.support.world import World

MARKER = "MARKER"


def limit(minute, **fields):
    return plugin("limit", "rate-limiting", {"minute": minute}, **fields)


def from_settings(secret="settings"):
    return plugin("limit", "rate-limiting", configFrom=from_secret(secret, "config"))


def limited(*manifests, **options):
    return World(backend(), ingress(plugins="limit"), manifests, **options)


def config_in(world):
    (served,) = world.route.plugins
    return json.loads(served.config.value)


def test_a_plugin_is_ours_only_while_something_of_ours_attaches_it():
    world = World(
        backend(),
        limit(1),
        m.ingress("theirs", "a", class_name="nginx", annotations={"konghq.com/plugins": "limit"}),
    )
    assert world.outcome("limit", "KongPlugin") is None
    world.apply(backend(plugins="limit"))
    assert world.outcome("limit", "KongPlugin") is None
    world.apply(ingress())
    assert [each.fleet for each in world.outcome("limit", "KongPlugin").placements] == ["default"]
    world.delete("web", "Ingress")
    assert world.outcome("limit", "KongPlugin") is None


def test_a_new_secret_value_is_a_new_version_of_the_plugin_and_its_route_in_one_revision():
    world = limited(from_settings(), m.secret("settings", {"config": "minute: 1"}))
    before = [world.outcome(), world.outcome("limit", "KongPlugin")]
    world.apply(m.secret("settings", {"config": "minute: 2"}))
    after = [world.outcome(), world.outcome("limit", "KongPlugin")]
    assert all(old.version != new.version for old, new in zip(before, after, strict=True))
    assert {world.series.since(each.resource.key, each.version) for each in after} == {
        world.series.config.version.number
    }


@pytest.mark.parametrize("edit", [limit(2, ordering={"before": {}}), from_settings("misspelt")])
def test_a_broken_edit_keeps_the_last_accepted_version(edit):
    world = limited(limit(1)).accept()
    version = world.outcome().version
    world.apply(edit)
    assert config_in(world) == {"minute": 1}
    assert (world.outcome().version, world.outcome().faults) == (version, ())
    assert "last accepted version of KongPlugin default/limit" in world.problems()
    assert world.outcome("limit", "KongPlugin").fallback.config == {"minute": 1}


def test_a_rejected_edit_keeps_the_last_accepted_version_until_it_is_mended():
    world = limited(limit(1)).accept()
    world.apply(limit("plenty"))
    world.reject("limit", "KongPlugin")
    assert config_in(world) == {"minute": 1}
    world.apply(limit(3))
    assert (config_in(world), world.problems()) == ({"minute": 3}, "")


def test_a_rejected_plugin_that_was_never_accepted_closes_its_route():
    world = limited(limit("plenty"))
    world.reject("limit", "KongPlugin")
    assert world.is_closed
    assert "the proxy said no" in world.problems()


@pytest.mark.parametrize("gone", [("settings", "Secret"), ("limit", "KongPlugin")])
def test_a_deleted_secret_or_plugin_closes_the_route_at_once(gone):
    world = limited(from_settings(), m.secret("settings", {"config": "minute: 1"})).accept()
    world.delete(*gone)
    assert world.is_closed


def test_a_deleted_grant_closes_the_route_at_once_even_during_a_broken_edit():
    grant = plugin_grant("default", "Ingress", "networking.k8s.io", "team")
    guarded = functools.partial(m.ingress, "web", "a", namespace="team")
    world = World(limit(1), grant, guarded(annotations={"konghq.com/plugins": "default:limit"})).accept()
    world.apply(guarded(annotations={"konghq.com/methods": "?"}))
    assert config_in(world) == {"minute": 1}
    world.delete("plugins", "ReferenceGrant")
    assert world.is_closed


def test_a_newly_attached_plugin_that_is_missing_closes_the_route_at_once():
    world = World(backend(), ingress()).accept()
    world.apply(ingress(plugins="auth", methods="?"))
    assert world.is_closed


def test_a_disabled_plugin_closes_nothing_however_broken():
    world = limited(from_settings("absent") | {"disabled": True})
    assert (world.is_closed, world.route.plugins) == (False, ())


def test_a_broken_global_plugin_closes_every_route_unless_it_has_an_accepted_version():
    def everywhere(minute):
        return cluster_plugin("limit", "rate-limiting", {"minute": minute}, is_global=True)

    world = World(backend(), ingress(), everywhere("plenty"))
    world.reject("limit", "KongClusterPlugin")
    assert (world.is_closed, world.entities(Plugin)) == (True, [])

    world.apply(everywhere(1))
    world.accept().apply(everywhere("lots"))
    world.reject("limit", "KongClusterPlugin")
    assert not world.is_closed
    assert [each.public_config for each in world.entities(Plugin)] == ['{"minute":1}']


@pytest.mark.parametrize(
    "guard",
    [[limit(1), ingress(plugins="limit")], [cluster_plugin("all", "key-auth", is_global=True), ingress()]],
)
def test_a_route_under_a_plugin_is_closed_on_caddy(guard):
    world = World(backend(), guard, dialect=ASSUMED["caddy"])
    assert world.is_closed
    assert "needs Kong" in world.problems()


def patched(*paths, config=None):
    patches = [{"path": path, "valueFrom": from_secret("settings", "config")} for path in paths]
    return plugin("limit", "rate-limiting", config, configPatches=patches)


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        (patched("/a/b"), {"a": {"b": {"k": MARKER}}}),
        (patched("/a/-", config={"a": [1]}), {"a": [1, {"k": MARKER}]}),
        (patched("/a/0/b"), {"a": [{"b": {"k": MARKER}}]}),
        (patched("/a~1b"), {"a/b": {"k": MARKER}}),
        (patched("", config={"a": 1}), {"k": MARKER}),
        (patched("/a", "/a/k"), {"a": {"k": {"k": MARKER}}}),
    ],
)
def test_a_patch_adds_at_its_path_and_is_masked_there(resource, expected):
    world = limited(resource, m.secret("settings", {"config": json.dumps({"k": MARKER})}))
    assert config_in(world) == expected
    assert MARKER not in world.series.redacted().decode() + repr(world.outcome())


@pytest.mark.parametrize(
    ("resource", "text", "cause"),
    [
        (from_settings(), "{a: [MARKER", "not valid YAML"),
        (from_settings(), "a: !MARKER b", "not valid YAML"),
        (from_settings(), "a: !!int MARKER", "not valid YAML"),
        (from_settings(), "a: *MARKER", "alias"),
        (from_settings(), "MARKER: 1\nMARKER: 2", "twice"),
        (from_settings(), "MARKER", "mapping"),
        (from_settings(), "a: [MARKER, !!binary aGk=]", "cannot carry"),
        (from_settings(), "MARKER: " + "[" * 40 + "]" * 40, "nested more than 32"),
        (from_settings(), "MARKER: " + "[" * 100_000, "nest"),
        (from_settings(), "a: " + MARKER * 200_000, "1,172 KiB, and the limit is 1,024 KiB"),
        (from_settings() | {"config": {"a": 1}}, "a: MARKER", "cannot be combined"),
        (patched("/a"), "MARKER", "not JSON"),
        (patched("/a/5", config={"a": []}), '"MARKER"', "does not fit"),
        (patched("/a", "/a/b/c"), '"MARKER"', "does not fit"),
        (patched("a"), '"MARKER"', "does not fit"),
        (patched(""), '"MARKER"', "not a mapping"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)
def test_an_unusable_config_closes_the_route_without_quoting_the_secret(resource, text, cause):
    world = limited(resource, m.secret("settings", {"config": text}))
    assert world.is_closed
    assert cause in world.problems()
    assert MARKER not in repr([world.outcome(), world.outcome("limit", "KongPlugin")])
