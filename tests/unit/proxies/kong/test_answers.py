"""Which answers differ between two Kong configs. tests/oracle holds the model to real Kong."""

import hashlib
import json

import pytest

from controlplane.proxies.comparison import Comparison, UnreadableConfig
from controlplane.proxies.kong.answers import examples
from controlplane.proxies.kong.answers.reader import KongReader
from tests.support.kong_configs import ROUTERS, changes, compared, config, plugin, route, steps, tags

GUARD = [plugin()]
SECRET = "hunter2"
every_router = pytest.mark.parametrize("router", ROUTERS)


def names(change):
    return [key.name for key in change.objects]


@every_router
def test_another_spelling_of_the_same_matches_changes_nothing(router):
    before = config(route("api", "/api/", "~/api$", hosts=["a.test"], plugins=GUARD), route("all", "/"))
    after = config(route("api", r"~/api(?:/|\z)", hosts=["a.test"], plugins=GUARD), route("all", "~/"))
    comparison = compared(before, after, router)
    assert comparison.changes == [] and comparison.requests > 4


@every_router
def test_a_guard_lost_only_where_two_regexes_meet_is_found(router):
    def ranked(priority):
        return config(
            route("billing", r"~/[a-z]+/\d+/billing$", plugins=GUARD, regex_priority=5),
            route("users", "~/users/7", regex_priority=priority),
        )

    (change,) = compared(ranked(1), ranked(9), router).changes
    assert (change.aspect, change.opens, names(change)) == ("guard", True, ["billing", "users", "guard"])
    assert change.request.url.endswith("/users/7/billing")
    assert not changes(ranked(9), ranked(1), router)["guard"].opens


def test_an_example_has_the_conditions_of_both_routes():
    def ranked(priority):
        canary = 'http.headers.x_canary ~ "^y.s$" && http.queries.v == "2" && !(http.host =^ ".b.test")'
        writes = 'http.method == "PUT" && (net.protocol == "http" || tls.sni == "a.test")'
        return config(
            route("writes", expression=writes, priority=5, plugins=GUARD),
            route("canary", expression=canary, priority=priority),
        )

    request = changes(ranked(1), ranked(9), "expressions")["guard"].request
    assert str(request) == "PUT http://other.example/?v=2 [x-canary: yxs]"


def one(service=None, **fields):
    return config(route("web", "/web", **fields), service=service)


TLS = {"protocol": "https", "tls_verify": True}
EXIT = "return kong.response.exit(503)"
MOVED = [plugin("redirect", location="https://b.test/", status_code=308)]


@pytest.mark.parametrize(
    ("before", "after", "aspect", "now", "then", "opens"),
    [
        (one(), one(methods=["GET"]), "match", "proxied to web.default.svc:80", "404", False),
        (one(), one({"host": "new"}), "backend", "web.default.svc:80", "new:80", False),
        (one(), one(strip_path=True), "path", "/web", "/", False),
        (one(), one(preserve_host=False), "host", "other.example", "web.default.svc", False),
        (one(TLS), one(), "tls", "TLS, verified", "plain text", True),
        (one(TLS), one({"protocol": "https"}), "tls", "TLS, verified", "TLS, not verified", True),
        (one(), one(TLS), "tls", "plain text", "TLS, verified", False),
        (one(), one({"read_timeout": 5}), "timeouts", "read 60000 ms", "read 5 ms", False),
        (one(protocols=["https"]), one(), "guard", "HTTPS only", "none", True),
        (one(), one(plugins=MOVED), "redirect", "proxied", "308 to what KongPlugin default/guard", False),
        (one(plugins=[plugin("my-sso")]), one(), "guard", "my-sso", "none", True),
        (one(plugins=[plugin("request-termination")]), one(), "guard", "request-termination", "none", True),
        (one(plugins=[plugin("pre-function", access=[EXIT])]), one(), "guard", "pre-function", "none", True),
        (one(plugins=[plugin("http-log")]), one(), "plugin", "http-log", "none", False),
        (one(plugins=GUARD), one(plugins=[GUARD[0] | {"enabled": False}]), "guard", "key-auth", "none", True),
    ],
)
def test_each_aspect_is_reported(before, after, aspect, now, then, opens):
    change = changes(before, after)[aspect]
    assert now in change.now and then in change.then and change.opens == opens
    assert "web" in names(change) and "/web" in change.request.url


def test_a_guard_is_the_same_with_kongs_defaults_and_another_with_other_values():
    def allowing(network, **defaults):
        return one(plugins=[plugin("ip-restriction", allow=[network], **defaults)])

    listed = allowing("10.0.0.0/8", deny=None, status=403)
    assert changes(listed, allowing("10.0.0.0/8")) == {}
    assert changes(listed, allowing("0.0.0.0/0"))["guard"].opens


def test_a_limit_that_would_count_two_paths_apart_is_reported():
    limit = [plugin("rate-limiting", "limit", hour=5)]
    together = config(route("web", "/a", "/b", plugins=limit))
    apart = config(route("web", "/a", plugins=limit), route("web~1", "/b", plugins=limit, owner="web"))
    (change,) = compared(together, apart).changes
    assert (change.aspect, change.opens, names(change)) == ("counter", False, ["web", "limit"])
    assert "with GET http://other.example/a" in change.now and "apart from" in change.then
    assert "apart from" in changes(apart, together)["counter"].now


def test_a_tie_that_a_guard_may_win_must_not_be_settled_against_it():
    def ordered(first, second):
        return config(route("a", "/", created_at=first, plugins=GUARD), route("b", "/", created_at=second))

    tied = ordered(None, None)
    assert {(each.aspect, each.opens) for each in compared(tied, tied, "traditional").changes} == {
        ("unknown", False)
    }
    assert changes(tied, ordered(2, 1), "traditional")["guard"].opens
    (settled,) = compared(tied, ordered(1, 2), "traditional").changes
    assert (settled.aspect, settled.opens) == ("unknown", False) and "chance" in settled.now


@every_router
def test_a_stream_keeps_its_guard_and_its_backend(router):
    def stream(host, *plugins):
        match = {"protocols": ["tcp"], "destinations": [{"port": 9000}]}
        return config(route("db", plugins=plugins, **match), service={"protocol": "tcp", "host": host})

    found = changes(stream("a", plugin("ip-restriction")), stream("b"), router)
    assert found["guard"].opens and str(found["backend"].request) == "tcp://other.example:9000"


def consumer(**credentials):
    ada = {"id": "1", "username": "ada", "tags": tags("ada", "KongConsumer"), **credentials}
    return config(consumers=[ada])


def test_credentials_are_compared_through_kongs_hash_and_never_shown():
    hashed = hashlib.sha1(f"{SECRET}1".encode()).hexdigest()
    listed = consumer(basicauth_credentials=[{"username": "u", "password": hashed}]) | {"_transform": False}
    assert changes(listed, consumer(basicauth_credentials=[{"username": "u", "password": SECRET}])) == {}
    comparison = compared(listed, consumer(keyauth_credentials=[{"key": SECRET}]))
    assert [(each.now, each.then, names(each)) for each in comparison.changes] == [
        ("a credential of ada for basic-auth works", "it does not", ["ada"]),
        ("a credential of ada for key-auth does not work", "it works", ["ada"]),
    ]


def test_what_a_plugin_sets_is_compared_and_never_shown():
    def setting(text):
        replace = {"uri": f"/{text}", "headers": [f"host:{text}", f"x-token:{text}"]}
        moved = route("moved", "/moved", plugins=[plugin("redirect", location=f"http://b.test/{text}")])
        return config(route("web", "/web", plugins=[plugin("request-transformer", replace=replace)]), moved)

    comparison = compared(setting(SECRET), setting(SECRET * 2))
    assert {each.aspect for each in comparison.changes} == {"path", "host", "plugin", "redirect"}
    assert SECRET not in repr(comparison)


@pytest.mark.parametrize(
    ("router", "fields"),
    [
        ("expressions", {"expression": "net.src.ip in 10.0.0.0/8"}),
        ("expressions", {"expression": 'http.path == "/a" &&'}),
        ("expressions", {"expression": "(" * 5000}),
        ("traditional_compatible", {"expression": 'http.path == "/a"'}),
        ("traditional", {"paths": ["~/.+/(?!public)"]}),
        ("traditional", {"paths": ["~/a*(?=a)(a+)+(a+)+a{40}b"]}),
        ("traditional_compatible", {"paths": ["~/[ab]*a[ab]{30}$"]}),
        ("traditional_compatible", {"paths": ["~/(a?){100000}b"]}),
    ],
)
def test_what_cannot_be_followed_is_unknown_and_holds_unless_both_sides_are_alike(router, fields):
    def beside(*plugins):
        return config(route("odd", plugins=plugins, **fields), route("plain", "/", hosts=["a.test"]))

    alike = changes(beside(*GUARD), beside(*GUARD), router)
    assert list(alike) == ["unknown"] and names(alike["unknown"]) == ["odd"] and not alike["unknown"].opens
    unlike = compared(beside(*GUARD), beside(), router).changes
    assert any(each.opens for each in unlike if each.aspect == "unknown")


def test_a_template_that_cannot_be_worked_out_is_unknown_unless_it_is_the_same():
    def rewriting(uri):
        return one(plugins=[plugin("request-transformer", replace={"uri": uri})])

    assert changes(rewriting("/$(headers.a)"), rewriting("/$(headers.a)")) == {}
    assert list(changes(rewriting("/$(headers.a)"), rewriting("/$(headers.b)"))) == ["unknown"]


def many(count, host="h{}.test", path="/", plugins=GUARD):
    return config(
        *(route(f"r{n}", path.format(n), hosts=[host.format(n)], plugins=plugins) for n in range(count))
    )


@pytest.mark.parametrize("shape", [{}, {"host": "a.test", "path": "/p{}/"}])
def test_the_work_grows_with_the_routes_and_not_with_their_square(shape):
    small, large = (
        sum(1 for _ in steps(many(n, **shape), many(n, **shape), "traditional", Comparison()))
        for n in (50, 200)
    )
    assert large < 5 * small


def test_what_is_left_when_the_budget_runs_out_is_unknown(monkeypatch):
    monkeypatch.setattr(examples, "MOST_STEPS", 10)
    found = compared(many(20), many(20, plugins=[])).changes
    assert {each.aspect for each in found} == {"guard", "unknown"}
    assert {each.source.name for each in found if each.opens and each.source} == {f"r{n}" for n in range(20)}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "0 documents"),
        (b"[1]", "not a Kong config"),
        (b"a: [", "not valid YAML"),
        (config(routes="x"), "its routes are not a list"),
        (config(route("web", 7)), "route web: paths.0"),
        (config(route("web", tags=[1])), "route web: its tags"),
        (config(plugins=[{"name": "acl", "route": "gone"}]), "plugin acl names a route that is not there"),
        (consumer(oauth2_credentials=[{"name": SECRET, "client_id": [SECRET]}]), "client_id"),
    ],
)
def test_a_config_that_cannot_be_read_says_where_and_quotes_no_secret(saved, cause):
    with pytest.raises(UnreadableConfig, match=cause) as raised:
        KongReader().load(saved if isinstance(saved, bytes) else json.dumps(saved).encode())
    assert SECRET not in str(raised.value)


def test_a_saved_config_may_be_kongs_own_dump():
    text = "_format_version: '3.0'\r\nroutes:\r\n- {name: web, paths: [/], hosts: ~, service: s}\r\n"
    text += "services:\r\n- {name: s, url: 'https://web.test'}\r\n"
    digests = {
        KongReader().load(each.encode()).digest
        for each in (text, f"\ufeff{text}", json.dumps({"config": text}))
    }
    assert len(digests) == 1


def test_on_traditional_another_hosts_method_decides_whether_plain_http_meets_a_route_with_server_names():
    named = route("named", "/", hosts=["a.test"], snis=["a.test"], plugins=GUARD)
    plain = route("plain", "/", hosts=["a.test"])
    elsewhere = route("elsewhere", "/", hosts=["b.test"], methods=["PUT"])
    found = compared(config(named, plain, elsewhere), config(named, plain), "traditional").changes
    assert [str(each.request) for each in found if each.opens] == ["PUT http://a.test/"]
