"""Consumers and their credentials, as they change."""

import json

import pytest

from controlplane.model.plugins import Consumer
from tests.support.objects import backend, consumer, credential, ingress, older, plugin
from tests.support.world import World


def keys_in(world):
    return {
        each.name: [json.loads(held.fields.value)["key"] for held in each.credentials]
        for each in world.entities(Consumer)
    }


def key_auth(*names):
    return [credential(name, "key-auth", key=name) for name in names]


def test_a_deleted_credential_is_revoked_at_once_and_the_others_stay():
    world = World(key_auth("one", "two"), consumer("kim", "one", "two")).accept()
    world.delete("one", "Secret")
    assert keys_in(world) == {"kim": ["two"]}
    assert "closed" in world.problems("kim", "KongConsumer")


def test_a_contested_key_passes_on_when_its_holder_goes():
    world = World(key_auth("shared"), older(consumer("old", "shared")), consumer("new", "shared"))
    assert keys_in(world) == {"old": ["shared"], "new": []}
    assert "shared'" not in world.problems("new", "KongConsumer")
    world.delete("old", "KongConsumer")
    assert keys_in(world) == {"new": ["shared"]}


def test_an_edit_to_a_taken_name_keeps_the_old_name_and_its_keys_from_newer_consumers():
    world = World(key_auth("key"), older(consumer("first")), consumer("kim", "key")).accept()
    world.apply(
        consumer("kim", username="first"), consumer("later", "key"), consumer("latest", username="kim")
    )
    assert keys_in(world) == {"first": [], "kim": ["key"], "later": []}
    assert "KongConsumer default/kim" in world.problems("latest", "KongConsumer")


def test_one_key_in_two_secrets_of_a_consumer_is_loaded_once():
    world = World(
        key_auth("key"), credential("twin", "key-auth", key="key"), consumer("kim", "key", "twin", "key")
    )
    assert keys_in(world) == {"kim": ["key"]}
    assert not world.outcome("kim", "KongConsumer").faults


def test_a_rejected_consumer_leaves_no_plugin_pointing_at_it_nor_on_everyone():
    world = World(
        backend(),
        ingress(plugins="ban"),
        plugin("ban", "request-termination"),
        consumer("kim", plugins="ban"),
    )
    assert [each.consumer for each in world.route.plugins] == ["kim"]
    world.reject("kim", "KongConsumer")
    assert (keys_in(world), world.route.plugins, world.is_closed) == ({}, (), False)


def test_a_consumer_whose_plugin_is_gone_is_left_out_whole():
    world = World(plugin("ban", "request-termination"), consumer("anonymous", plugins="ban")).accept()
    world.delete("ban", "KongPlugin")
    assert keys_in(world) == {}


@pytest.mark.parametrize(
    ("type_", "data", "cause"),
    [
        ("key-auth", {"key": "k", "ttl": "MARKER"}, "'ttl'"),
        ("jwt", {"key": "MARKER"}, "'secret'"),
        ("jwt", {"key": "k", "algorithm": "MARKER"}, "'algorithm'"),
        ("jwt", {"key": "k", "algorithm": "RS256", "rsa_public_key": "MARKER"}, "PEM public key"),
        (
            "oauth2",
            {"name": "n", "client_id": "i", "client_secret": "s", "redirect_uris": "http://[MARKER]"},
            "URL",
        ),
    ],
)
def test_a_bad_credential_is_reported_without_being_quoted(type_, data, cause):
    world = World(credential("bad", type_, **data), consumer("kim", "bad"))
    assert cause in world.problems("kim", "KongConsumer")
    assert "MARKER" not in repr(world.outcome("kim", "KongConsumer"))
