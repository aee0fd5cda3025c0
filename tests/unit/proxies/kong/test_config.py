"""The bytes themselves, with no Kong."""

import hashlib
import random
from dataclasses import replace

import pytest

from controlplane.model.backends import Service, Target, Upstream
from controlplane.model.origin import Sensitive
from controlplane.model.plugins import Consumer
from controlplane.model.routes import FieldMatch, HeaderChanges, Host, PathChange, Redirect, StreamRoute
from controlplane.model.tls import Certificate
from controlplane.proxies.kong.render import incremental, renderer, unsupported
from tests.support.kong_entities import (
    ROUTERS,
    config_of,
    credential,
    dialect_of,
    origin,
    plugin,
    rendered,
    route,
)

SERVICE = Service("echo", origin("echo", "Service"), "echo.svc", 80)


def test_ids_tags_and_defaults():
    service = replace(SERVICE, name="some.service.name", retries=5, path="/", read_timeout_ms=60_000)
    tagged = replace(route("r", service=service.name), origin=origin("web", tags=("team",)))
    config = config_of([service, tagged, Upstream("u", origin(), (Target("fd00::1", 80, 100),))])
    assert config["services"] == [
        {
            "id": "d9bee1f8-db6e-5a37-9281-fd4aca16dc00",
            "name": "some.service.name",
            "host": "echo.svc",
            "tags": [
                "k8s-name:echo",
                "k8s-namespace:ns",
                "k8s-kind:Service",
                "k8s-uid:uid-echo",
                "k8s-version:v1",
            ],
        }
    ]
    assert config["routes"][0]["tags"][4:] == ["k8s-group:networking.k8s.io", "k8s-version:v1", "team"]
    assert [(each["target"], "weight" in each) for each in config["targets"]] == [("[fd00::1]:80", False)]


@pytest.mark.parametrize("router", ROUTERS)
def test_namesakes_are_one_route_until_a_rival_comes_between_them(router):
    def names(*routes):
        return [each["name"] for each in config_of([SERVICE, *routes], dialect_of(router))["routes"]]

    own = [route("web", path=path) for path in ("/a", "/api/v1/users", "/health")]
    assert names(*own, route("root")) == ["root", "web"]
    _, kept, split = names(*own, route("rival", path="/api"))
    assert (kept, split[:4]) == ("web", "web~")
    assert names(*own, route("rival", path="/api/v1"), route("web", path="/b"))[1:] == [kept, split]


def test_of_two_owners_of_a_name_the_older_keeps_it():
    clash = [route("a.b.c", "new.test", owner="new", age=2), route("a.b.c", "old.test", owner="old", age=1)]
    first, second = config_of([SERVICE, *clash])["routes"]
    assert (first["name"], first["tags"][0]) == ("a.b.c", "k8s-name:old")
    assert second["id"] != first["id"]


@pytest.mark.parametrize("router", ROUTERS)
def test_stream_routes_that_share_a_name_each_get_a_route(router):
    hosts = ("a.test", "b.test")
    streams = [StreamRoute("s", origin("s", "TLSRoute"), "tls", (0,), "echo", (9443,), (h,)) for h in hosts]
    first, second = config_of([SERVICE, *streams], dialect_of(router))["routes"]
    assert (first["name"], second["name"][:2]) == ("s", "s~")


def test_named_rules_that_kic_merges_are_one_route_with_the_tag_of_each():
    rules = [
        replace(route("web", path=f"/{name}"), origin=origin("web", tags=(f"k8s-named-route-rule:{name}",)))
        for name in ("one", "two")
    ]
    (merged,) = config_of([SERVICE, *rules], dialect_of("traditional"))["routes"]
    assert set(merged["tags"]) >= {"k8s-named-route-rule:one", "k8s-named-route-rule:two"}


def _random_entity(chance):
    steps = {"add": {"headers": [f"x:{chance.randrange(2)}"]}}
    if chance.random() < 0.25:
        transformer = plugin("request-transformer", steps)
        ann = Consumer("ann", origin(), "ann")
        return chance.choice([transformer, SERVICE, replace(SERVICE, plugins=(transformer,)), ann])
    owner = chance.randrange(4)
    return route(
        f"r{owner % 3}",
        chance.choice(["a.test", "b.test", "*.test", None]),
        chance.choice(["/", "/a", "/a/b", "/b"]),
        chance.choice(["prefix", "prefix", "exact", "regex"]),
        owner=f"o{owner}",
        age=owner,
        grpc=chance.random() < 0.05,
        schemes=chance.choice([(), (), ("https",)]),
        plugins=(plugin("acl", consumer="ann"),) * (owner == 1),
        handling={"request_headers": HeaderChanges(remove=("x",))} if owner == 2 else None,
    )


@pytest.mark.parametrize("router", ROUTERS)
def test_the_bytes_depend_on_the_entities_alone(router):
    chance, dialect = random.Random(router), dialect_of(router)
    running, present = renderer(dialect), {}
    for _ in range(120):
        for _ in range(chance.randrange(1, 4)):
            new = _random_entity(chance)
            slot = new if hasattr(new, "match") else type(new)
            if len(present) > 25:
                running.update([present.pop(chance.choice(list(present)))], ())
            running.update([present[slot]] if slot in present else (), [new])
            present[slot] = new
        config = running.render()
        assert config == rendered(chance.sample(list(present.values()), len(present)), dialect)
    assert config.hash == hashlib.md5(config.body).hexdigest()


@pytest.mark.parametrize("kind", ["prefix", "regex"])
def test_a_change_renders_only_its_own_route_among_many_on_one_host(kind, monkeypatch):
    routes = [route(f"r{n}", path=f"/p{n}", kind=kind, age=n) for n in range(500)]
    running = renderer(dialect_of())
    running.update((), [SERVICE, *routes])
    running.render()
    calls, route_items = [], incremental.route_items
    monkeypatch.setattr(incremental, "route_items", lambda *given: calls.append(1) or route_items(*given))
    running.update([routes[100]], [route("new", path="/p000", kind=kind)])
    running.render()
    assert len(calls) == 1


def test_redacting_masks_what_came_from_secrets():
    secret = replace(plugin("http-log"), config=Sensitive('{"key":"hidden"}'))
    entities = [
        route("r", plugins=(secret,)),
        Certificate("id", origin(), "hidden", Sensitive("hidden")),
        Consumer("ann", origin(), "ann", "", (credential("key-auth", key="hidden"),)),
    ]
    assert rendered(entities).body.count(b"hidden") == 4
    assert b"hidden" not in rendered(entities, redact=True).body


TO_NEW = {"redirect": Redirect(301, "https", "new.test", 443)}
NO_LUA = {"runs_lua": False}
EARLY = {"version": (3, 4)}


def test_an_older_kong_is_given_only_what_it_has():
    newer = route("r", "*.test", handling=TO_NEW, ports=((81, 8001),), except_hosts=(Host("*.own.test"),))
    for text in (b'"redirect"', b"net.dst.port", b"!("):
        assert text in rendered([newer]).body
        assert text not in rendered([newer], dialect_of(version=(3, 4))).body


def test_an_older_expressions_router_is_given_header_values_in_lower_case():
    headers = FieldMatch("x-a", ("Canary", "canary", "É")), FieldMatch("x-b", (r"^V\D",), regex=True)
    (made,) = config_of([route("r", None, headers=headers)], dialect_of(**EARLY))["routes"]
    assert made["expression"] == (
        '(any(http.headers.x_a) == "canary" || any(http.headers.x_a) == "É") && '
        r'any(http.headers.x_b) ~ r#"(?i)^V\D"# && http.path ^= "/"'
    )


@pytest.mark.parametrize(
    ("dialect", "fields", "cause"),
    [
        (EARLY, {"query": (FieldMatch("q", ("1",)),)}, None),
        (EARLY | {"knows_queries": False}, {"query": (FieldMatch("q", ("1",)),)}, "3.4.0 cannot match query"),
        (EARLY, {"headers": (FieldMatch("host", ("a.test",)),)}, "cannot match the Host header"),
        (EARLY, {"ports": ((81, 8001),)}, None),
        (EARLY | NO_LUA, {"ports": ((81, 8001),)}, "keep to a route's listener"),
        ({}, {"path": "/(?=a)", "kind": "regex"}, "look-around"),
        ({"router": "traditional"}, {"path": "/(?=a)", "kind": "regex"}, None),
        ({"router": "traditional"}, {"path": "/(?<uri_postfix>a)", "kind": "regex"}, "same name"),
        ({"router": "traditional"}, {"headers": (FieldMatch("x", ("(",), True),)}, "parenthesis"),
        ({"router": "traditional_compatible"}, {"headers": (FieldMatch("x", (r"\D",), True),)}, "lower case"),
        ({"router": "traditional"}, {"snis": ("*.test",)}, "wildcard server name"),
        ({}, {"query": (FieldMatch("a-b", ("c",)),)}, "query parameter name 'a-b'"),
        ({}, {"path": "/" + "a" * 2000}, "longer than 2000"),
        ({"plugins": frozenset()}, {"plugins": (plugin("cors"),)}, "KongPlugin ns/cors"),
        ({}, {"plugins": (plugin("redirect"),), "handling": TO_NEW}, "both a filter and a plugin"),
        (NO_LUA, {"handling": TO_NEW}, None),
        (NO_LUA, {"handling": {"rewrite_path": PathChange("prefix", ("/a",))}}, "untrusted_lua"),
        (NO_LUA, {"failing_share": 0.5}, "untrusted_lua"),
        (NO_LUA | {"live_protocol": 1}, {"failing_share": 0.5}, None),
    ],
)
def test_what_is_refused(dialect, fields, cause):
    found = unsupported(dialect_of(**dialect), route("r", **fields))
    assert cause in found if cause else found is None
