import random

import pytest
from pydantic_core import SchemaValidator, core_schema

from controlplane.model.regexes.samples import finds
from controlplane.model.regexes.size import compiled_size, with_ascii_classes
from controlplane.model.regexes.syntax import wider
from controlplane.model.routes import Route
from controlplane.proxies.drivers import DRIVERS
from controlplane.proxies.matching import Request
from controlplane.translate.costs.limits import Limits
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.world import World
from tests.tenancy.dry_run import DIALECTS
from tests.tenancy.rows import HOST, ingress, numbered

WEB = m.backend("web", "192.0.2.1")
EVERYDAY = [
    r"/api/v[0-9]+/users/(?P<id>[^/]+)/posts/(\d+)$",
    r"/(en|de|fr)/shop(/|$)(.*)",
    r"/files/.*\.(png|jpe?g|gif)$",
    r"/[\w-]{1,63}/[\w.]{1,255}$",
    r"/orders/\w{8}-\w{4}-\w{4}-\w{4}-\w{12}",
    r"/(?i)docs(/[a-z0-9-]+)*/?$",
    r"/(.*)/(.*)/edit",
]


def world_with(patterns, target, **options):
    return World(WEB, ingress(["/~" + each for each in patterns]), dialect=DIALECTS[target], **options)


@pytest.mark.parametrize("target", DIALECTS)
def test_hundreds_of_everyday_regexes_fit(target):
    patterns = [f"/{number}{each}" for number in range(30) for each in EVERYDAY]
    assert not world_with(patterns, target).problems("subject")


@pytest.mark.parametrize("pattern", [r"/([\w-]+/?)+$", "/(a|aa)+$", "/x/(.*)*y", r"/(\d+,?)+$", "/(.*/)+x$"])
def test_backtracking_counts_only_where_it_would_fail_other_hosts(pattern):
    assert "100,000 steps" in world_with([pattern], "traditional").problems("subject")
    assert not world_with([pattern], "traditional_compatible").problems("subject")


@pytest.mark.parametrize("matching", ["spec", "kic"])
def test_only_a_dear_regex_is_respelt_and_only_where_it_is_dear(matching):
    patterns = [r"/cheap/\w+$", r"/dear/\w{1,128}$"]
    for target, is_respelt in (("expressions", True), ("traditional", False)):
        body = world_with(patterns, target, matching=matching).series.config.body.decode()
        assert r"/cheap/\\w+$" in body
        assert ("[[:word:]]" in body, r"\\w{1,128}" in body) == (is_respelt, not is_respelt)


def test_a_respelt_regex_matches_the_same_ascii_and_loses_nothing_else():
    chance = random.Random(1)
    atoms = [r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", r"[\w-]", r"[^\w/]", r"[\d\s]", r"\\w", "a", "(?i:k)"]

    def matcher(pattern):
        return SchemaValidator(
            core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        ).isinstance_python

    for _ in range(60):
        pattern = "^" + "".join(chance.choice(atoms) + chance.choice(["", "+", "?"]) for _ in range(2)) + "$"
        written, respelt = matcher(pattern), matcher(with_ascii_classes(pattern))
        for _ in range(100):
            text = "".join(chance.choices("aK_7-/ \x0b\\wé€٣\u2003", k=chance.randint(1, 3)))
            assert respelt(text) == written(text) if text.isascii() else respelt(text) >= written(text), (
                pattern
            )
    assert compiled_size(with_ascii_classes(r"\w{128}"), "rust") < compiled_size(r"\w{128}", "rust") / 30


def test_one_dear_regex_costs_its_own_route_alone():
    world = world_with([r"/dear/\pL{400}", "/fine$"], "expressions")
    assert [route.match.path.value for route in world.entities(Route)] == ["/fine$"]


def test_a_regex_is_charged_for_each_host():
    subject = ingress([r"/~/\pL{40}"], host_aliases=",".join(numbered("a@.test", 20)))
    assert "--max-namespace-regex-mebibytes" in World(WEB, subject).problems("subject")


@pytest.mark.parametrize(
    ("pattern", "target", "closed"),
    [
        (r"/(admin|internal)/\pL{400}$", "expressions", r"/(admin|internal)/\pL+$"),
        (r"/a/\pL{400}|/b/x{0,9}", "caddy", r"/a/\pL+|/b/x*"),
        (r"/(a|b)/([\w-]+/?)+$", "traditional", r"/(a|b)/([\w-]+/?)+"),
        (r"/v1\.0/[a[b]]\pL{400}", "expressions", r"/v1\.0/"),
    ],
)
def test_a_dear_regex_with_a_guard_is_closed_by_a_wider_one_of_its_rank(pattern, target, closed):
    guarded = [o.plugin("guard", "key-auth"), ingress(["/~" + pattern], plugins="guard")]
    world = World(WEB, guarded, dialect=DIALECTS[target], limits=Limits(regex_kibibytes=1024))
    assert world.is_closed and world.route.match.path == ("regex", closed)
    assert world.route.precedence[3:6] == (1, 0, -len(pattern))


def test_a_wider_regex_matches_all_that_the_written_one_does():
    chance = random.Random(1)
    atoms = ["a", "b", "[ab]", "(a|b/)", "(?:a{2}|b)", "/", "|", "$", "(?i)", r"\{2}", "[{2}]"]
    for _ in range(400):
        repeats = ["", "", "+", "?", "{2}", "{0,2}", "{1,2}?", "{0}"]
        pattern = "".join(
            each + chance.choice(repeats) * (each not in ("|", "$", "(?i)"))
            for each in chance.choices(atoms, k=4)
        )
        texts = ["".join(chance.choices("aab/", k=chance.randint(0, 6))) for _ in range(30)]
        matched = [text for text in texts if finds(f"^(?:{pattern})", text)]
        for each in wider(pattern):
            assert all(finds(f"^(?:{each})", text) for text in matched), (pattern, each)


@pytest.mark.parametrize("matching", ["spec", "kic"])
@pytest.mark.parametrize("kind", ["Ingress", "HTTPRoute"])
def test_among_too_many_routes_a_guarded_regex_is_closed_by_a_regex(kind, matching):
    patterns = ["/(a|b)/x", "/v1.0/x", "/c/.*"]
    subject = ingress(["/~" + each for each in patterns], plugins="guard")
    if kind == "HTTPRoute":
        rules = [{"matches": [{"path": {"type": "RegularExpression", "value": each}} for each in patterns]}]
        subject = m.httproute("subject", rules=rules, annotations=o.annotated({"plugins": "guard"}))
    furniture = [WEB, m.gateway_class(), m.gateway(), o.plugin("guard", "key-auth")]
    world = World(furniture, subject, limits=Limits(object_routes=2), matching=matching)
    assert world.is_closed and world.route.match.path == ("regex", "/")


@pytest.mark.parametrize("target", DIALECTS)
@pytest.mark.parametrize(
    ("patterns", "limits"),
    [
        ([f"/(admin|{'|'.join(numbered('team@', 700))})/"], Limits()),
        ([f"/admin/{'x?' * 9000}|/other"], Limits()),
        ([r"/(admin|internal)/(\pL{1,400}-?)+$"], Limits()),
        (numbered("/(admin|team@)/", 3), Limits(object_routes=2)),
    ],
    ids=["long", "too long to read", "dear", "too many"],
)
def test_no_request_of_a_guarded_regex_past_a_limit_reaches_another_objects_route(patterns, limits, target):
    guarded = ingress(["/~" + each for each in patterns], plugins="guard")
    neighbour = ingress(["/", "/admin/users", "/~/.*"], name="open")
    dialect = DIALECTS[target]
    world = World(WEB, o.plugin("guard", "key-auth"), guarded, neighbour, dialect=dialect, limits=limits)
    request = Request("http", HOST, 80, "/admin/users")
    winner = DRIVERS[dialect.proxy].explain(dialect, world.series.entities(), request).winner
    assert (winner.origin.key.name, winner.service) == ("subject", None)
