"""Routes fitted to the traditional routers, with no Kong. tests/e2e/kong/test_order.py asks a real one."""

import itertools
import random
from dataclasses import replace

import pcre2
import pytest

from controlplane.model.backends import Service
from controlplane.model.regexes.samples import finds
from controlplane.model.routes import FieldMatch, Host, Path, PathChange
from controlplane.proxies.kong.answers import lua
from controlplane.proxies.kong.matching import KongTrial
from controlplane.proxies.kong.render import renderer
from controlplane.proxies.kong.render.fitting import levels
from controlplane.proxies.kong.render.fitting.overlap import has_path
from controlplane.proxies.matching import Request
from tests.support.kong_entities import (
    config_of,
    dialect_of,
    origin,
    overlapping_routes,
    plugin,
    rendered,
    route,
)

COMPATIBLE, TRADITIONAL = dialect_of("traditional_compatible"), dialect_of("traditional")
SERVICE = Service("echo", origin("echo", "Service"), "echo.svc", 80)
OTHER = replace(SERVICE, name="other")
HEADER = FieldMatch("x-a", ("1",))
PUSHY = {"methods": ("GET",), "headers": (HEADER,), "service": "other"}


def routes_of(routes, dialect=COMPATIBLE):
    return {each["name"]: each for each in config_of([SERVICE, OTHER, *routes], dialect)["routes"]}


def kongs_priority(fields):
    """The low 32 bits of what Kong's `get_priority` gives."""
    kinds = sum(name in fields for name in ("hosts", "paths", "methods", "headers", "snis"))
    return kinds << 29 | len(fields.get("headers", ())) << 20 | fields["regex_priority"] << 19


@pytest.mark.parametrize("dialect", [COMPATIBLE, TRADITIONAL], ids=lambda each: each.router)
def test_the_bytes_and_the_warnings_depend_on_the_entities_alone(dialect):
    chance = random.Random(1)
    pool = list({each: None for _ in range(3) for each in overlapping_routes(chance, 15)})
    pool = [replace(each, service="other") if each.service and n % 2 else each for n, each in enumerate(pool)]
    listeners = [
        {},
        {},
        {"ports": ((80, 8000),)},
        {"ports": ((81, 8080),)},
        {"except_hosts": (Host("a.x.test"),)},
    ]
    pool = [replace(each, match=replace(each.match, **chance.choice(listeners))) for each in pool]
    running, present, service, warned = renderer(dialect), set(), OTHER, 0
    running.update((), [SERVICE, service])
    for _ in range(60):
        for each in chance.choices(pool, k=3):
            running.update(*(([each], ()) if each in present else ((), [each])))
            present ^= {each}
        if chance.random() < 0.3:
            service, before = replace(OTHER, plugins=() if service.plugins else (plugin("jwt"),)), service
            running.update([before], [service])
        entities = [SERVICE, service, *(each for each in pool if each in present)]
        config = running.render()
        assert config == rendered(chance.sample(entities, len(entities)), dialect)
        warned += bool(config.warnings)
    assert warned > 30


def test_levels_on_a_large_host_are_those_of_a_fresh_build():
    chance = random.Random(2)

    def made(number):
        path = "/" + "/".join(chance.choices("abcdefg", k=chance.choice([0, 1, 2, 2, 3, 3])))
        kind = chance.choice(["prefix", "prefix", "prefix", "exact", "regex"]) if len(path) > 2 else "prefix"
        owner, headers = chance.randrange(60), (HEADER,) * (number % 5 == 0)
        return route(f"r{owner}", chance.choice([None, "*.test"]), path, kind, age=owner, headers=headers)

    present = list({made(number): None for number in range(70)})
    running = renderer(COMPATIBLE)
    running.update((), [SERVICE, *present])
    for number in range(60):
        running.update([present.pop(chance.randrange(len(present)))], [new := made(number)])
        present.append(new)
        assert running.render() == rendered([SERVICE, *present], COMPATIBLE)


def test_a_change_on_a_large_host_works_out_few_levels(monkeypatch):
    routes = [route(f"r{n}", path=f"/p/{n:03}", age=n) for n in range(300)]
    running = renderer(COMPATIBLE)
    running.update((), [SERVICE, route("root"), *routes])
    running.render()
    asked, usual_level = [], levels._usual_level
    monkeypatch.setattr(levels, "_usual_level", lambda each: asked.append(each.name) or usual_level(each))
    running.update([routes[7]], [route("new", path="/p/008/x")])
    running.render()
    assert asked == ["root", "r8", "new"]


@pytest.mark.parametrize("seed", range(3))
def test_a_route_loses_just_the_paths_of_better_routes(seed):
    chance = random.Random(seed)
    texts = ["/" + "".join(each) for size in range(5) for each in itertools.product("a-/", repeat=size)]
    texts = [each for each in texts if "//" not in each]
    for _ in range(30):
        own = chance.choice([Path("prefix", "/"), Path("prefix", "/a"), Path("starts_with", "/a")])
        longer = [each for each in texts if len(each) > len(own.value)]
        better = [
            Path(chance.choice(["exact", "starts_with", "prefix"]), each) for each in chance.sample(longer, 3)
        ]
        better = [each for each in better if each.type != "prefix" or not each.value.endswith("/")]
        rivals = [route(f"r{n}", path=each.value, kind=each.type) for n, each in enumerate(better)]
        routes = routes_of([route("pushy", path=own.value, kind=own.type, **PUSHY), *rivals])
        (regex,) = routes["pushy"]["paths"]
        for text in texts:
            is_its_own = has_path(own, text) and not any(has_path(each, text) for each in better)
            assert finds(f"^{regex[1:]}", text) == is_its_own, (own, better, text)


def test_a_guard_on_the_service_counts_and_a_logger_does_not():
    routes = [route("pushy", **PUSHY), route("regex", path="/a/.+", kind="regex")]

    def outcome(name):
        entities = [replace(SERVICE, plugins=(plugin(name),)), OTHER, *routes]
        (warning,) = rendered(entities, COMPATIBLE).warnings[routes[0].origin.key]
        return warning.partition("x-a: 1: ")[2].partition(". ")[0]

    assert outcome("jwt") == "the latter lacks a guard, so it is not served on /a/"
    assert outcome("file-log") == "the latter gets them"


@pytest.mark.parametrize(
    ("kind", "refused"),
    [("exact", ["/a"]), ("prefix", ["/a", "/a/b"]), ("starts_with", ["/a", "/a/b", "/ab"])],
)
def test_compare_and_explain_know_what_a_wildcard_turns_away(kind, refused):
    guarded = route("guarded", path="/a", kind=kind, plugins=(plugin("jwt"),))
    elsewhere = route("elsewhere", None, ports=((81, 8080),), plugins=(plugin("jwt"),))
    entities = [SERVICE, OTHER, guarded, elsewhere, route("pushy", "*.test", ports=((80, 8000),), **PUSHY)]
    plugins = config_of(entities, COMPATIBLE)["plugins"]
    ((code,),) = (each["config"]["access"] for each in plugins if each["name"] == "pre-function")

    def winner(host, path, port=80):
        asked = Request("http", host, port, path, "", "GET", (("x-a", "1"),))
        return KongTrial(COMPATIBLE, entities, asked).choice().winner

    for host, path in itertools.product(["a.test", "b.test"], ["/", "/a", "/a/b", "/ab"]):
        is_refused = host == "a.test" and path in refused
        assert lua.function_of(code).turns_away(host, path, False) == is_refused
        assert (winner(host, path) is None) == is_refused
    assert winner("b.test", "/", 81) is None


def test_a_route_on_one_scheme_is_not_at_odds_with_the_other_schemes_port():
    plain = route("plain", path="/a", schemes=("http",), ports=((80, 8000),))
    both = route("both", ports=((80, 8000), (443, 8443)), plugins=(plugin("jwt"),))
    assert not rendered([SERVICE, plain, both], COMPATIBLE).warnings


def test_a_guarded_route_that_gives_way_is_closed_there_and_falls_to_no_open_one():
    pushy = route("pushy", plugins=(plugin("acl"),), **PUSHY)
    routes = routes_of([pushy, route("regex", path="/a/.+", kind="regex", plugins=(plugin("jwt"),))])
    serves = {
        path: [
            "service" in it
            for name, it in routes.items()
            if name != "regex" and finds(f"^{it['paths'][0][1:]}", path)
        ]
        for path in ("/b", "/a/")
    }
    assert serves == {"/b": [True], "/a/": [False]}


@pytest.mark.parametrize("dialect", [COMPATIBLE, TRADITIONAL], ids=lambda each: each.router)
def test_holes_leave_a_rewrite_its_group(dialect):
    rewriting = route("pushy", path="/a", handling={"rewrite_path": PathChange("prefix", ("/new",))}, **PUSHY)
    rivals = [route("exact", path="/a/b", kind="exact"), route("regex", path="/a/(c|d)$", kind="regex")]
    (regex,) = routes_of([rewriting, *rivals], dialect)["pushy"]["paths"]
    assert pcre2.match(regex[1:], "/a/b/c").groups() == ("/b/c",)
    assert pcre2.match(regex[1:], "/a/b") is None


def test_long_chains_of_rivals_stay_in_order_whatever_their_conditions():
    conditions = [
        {},
        {"methods": ("GET",)},
        {"headers": (HEADER,)},
        {"headers": (HEADER, FieldMatch("b", ("1",)))},
    ]
    routes = [route(f"p{n}", path="/a" * n, **conditions[n % 4]) for n in range(1, 80)]
    routes += [route(f"s{n}", path="/a" * 80, kind="exact", age=n, **conditions[n % 4]) for n in range(80)]
    written = routes_of(routes)
    priorities = [kongs_priority(written[each.name]) for each in sorted(routes, key=lambda it: it.precedence)]
    assert priorities == sorted(set(priorities), reverse=True)


def test_a_thousand_tenants_on_one_path_leave_room_above_them():
    tenants = [route(f"t{n}", headers=(FieldMatch("x-tenant", (str(n),)),), age=n) for n in range(1100)]
    written = routes_of([*tenants, route("admin", path="/admin")])
    assert kongs_priority(written.pop("admin")) > max(map(kongs_priority, written.values()))


def test_where_priorities_run_out_a_guarded_route_wins_and_both_are_told():
    crowd = [route(f"r{n}", None, f"/a.{{{n}}}", "regex", age=n) for n in range(500)]
    guarded = route("guarded", None, "/a" + "x" * 500, "exact", plugins=(plugin("jwt"),))
    written = routes_of([*crowd, guarded])
    assert kongs_priority(written.pop("guarded")) > max(map(kongs_priority, written.values()))
    warnings = rendered([SERVICE, *crowd], COMPATIBLE).warnings
    assert "too many routes overlap" in warnings[crowd[100].origin.key][0]


@pytest.mark.parametrize("dialect", [COMPATIBLE, TRADITIONAL], ids=lambda each: each.router)
def test_an_arrival_rewrites_no_route_that_it_shares_no_request_with(dialect):
    routes = overlapping_routes(random.Random(3), 30)
    routes = [each for each in routes if each.match.host and not each.match.host.is_wildcard]
    before = routes_of(routes, dialect)
    arrivals = [route("elsewhere", "new.test", **PUSHY), route("default", None, last_resort=True)]
    after = routes_of([*routes, *arrivals], dialect)
    assert {name: after[name] for name in before} == before
