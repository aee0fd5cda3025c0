"""First steps, against a model of Kong's load: routes change one by one, and the plugins only afterwards."""

import json
import random
import uuid
from functools import cache
from itertools import pairwise

import pcre2
import pytest

from controlplane.model.dialect import Dialect
from controlplane.proxies.contents import Contents, Diff, EntityId
from controlplane.proxies.drivers import driver_of
from tests.support.guarded_edits import KONG, PATHS, built, random_rules, route
from tests.support.rejections import ingress
from tests.support.sandbox import manifests as m

regex = cache(pcre2.compile)


class Listing:
    """A Kong that holds a config, and can only be asked about it."""

    def __init__(self, config):
        self._sections = json.loads(config.body)

    async def get(self, path):
        return {"data": self._sections.get(path.partition("?")[0].rpartition("/")[2], [])}


async def steps(held, wanted, dialect=KONG, is_known=True):
    contents = (held.contents if held else Contents()) if is_known else None
    return await driver_of(dialect).first_steps(held and Listing(held), dialect, contents, wanted.contents)


def guards_met(routes, plugins, host, path):
    """None where the request reaches no backend."""
    matching = (
        route
        for route in routes
        if host in route.get("hosts", ()) and any(regex(each[1:]).match(path) for each in route["paths"])
    )
    route = max(matching, key=lambda each: (each["regex_priority"], each["id"]), default={})
    if "service" not in route:
        return None
    own = (route["id"], route["service"])
    return {each["name"] for each in plugins if each.get("route", each.get("service")) in own}


def moments(*configs):
    """The routes and plugins at each point of loading each config over the one before."""
    documents = [json.loads(each.body) for each in configs]
    for old, new in pairwise(documents):
        routes = {each["id"]: each for each in old["routes"]}
        for edited in sorted(new["routes"], key=lambda each: each["id"]):
            routes[edited["id"]] = edited
            yield list(routes.values()), old.get("plugins", ())
        yield new["routes"], old.get("plugins", ())
        yield new["routes"], new.get("plugins", ())


def met_in(config, host, path="/"):
    document = json.loads(config.body)
    return guards_met(document["routes"], document.get("plugins", ()), host, path)


def leaks(held, *loaded):
    """Requests that pass with fewer guards than both the first config and the last would give them."""
    first, last = (json.loads(each.body) for each in (held, loaded[-1]))
    found = set()
    for path in PATHS:
        before, after = (
            guards_met(it["routes"], it.get("plugins", ()), "a.test", path) for it in (first, last)
        )
        for moment in moments(held, *loaded) if after else ():
            met = guards_met(*moment, "a.test", path)
            if met is not None and not (met >= after or (before is not None and met >= before)):
                found.add(path)
    return found


@pytest.mark.parametrize("is_known", [True, False], ids=["known", "read back"])
async def test_no_edit_of_a_route_opens_a_guard_though_one_push_alone_often_would(is_known):
    draw, unaided = random.Random(0), 0
    held, earlier = built(), ()
    for _ in range(150):
        wanted = built(route(*(rules := random_rules(draw))))
        first = [each.config for each in (await steps(held, wanted, is_known=is_known))[:1]]
        assert not leaks(held, *first, wanted), (earlier, rules)
        unaided += bool(leaks(held, wanted))
        held, earlier = wanted, rules
    assert unaided > 50


@pytest.mark.parametrize(
    "after",
    [
        [ingress("guarded", plugins="key"), ingress("open")],
        [ingress("guarded", plugins="key"), ingress("logged", plugins="log")],
        [ingress("guarded", plugins="key", path="/moved")],
        [ingress("guarded", plugins="key,ip")],
        [ingress("guarded", plugins="missing")],
        [ingress("guarded", plugins="key"), m.backend("web", "192.0.2.9")],
        [],
    ],
)
async def test_other_changes_take_one_push(after):
    assert await steps(built(ingress("guarded", plugins="key")), built(*after)) == []


async def test_the_traditional_router_takes_one_push():
    old = Dialect("kong", "traditional", (3, 9))
    assert await steps(None, built(ingress("new", plugins="key"), dialect=old), old) == []


async def test_a_renamed_route_is_served_throughout():
    held, wanted = (built(route(name, ("/", "web", None), ("/a", "web", "key"))) for name in ("one", "two"))
    gentle, _ = await steps(held, wanted)
    assert gentle.keeps_serving
    for moment in moments(held, gentle.config, wanted):
        assert [guards_met(*moment, "a.test", path) for path in ("/", "/a")] == [set(), {"key-auth"}]


async def test_an_open_rule_is_served_while_a_guarded_one_takes_its_id():
    held = built(route("one", ("/c", "web", None)))
    wanted = built(route("one", ("/a", "other", "key"), ("/c", "web", None)))
    gentle, _ = await steps(held, wanted)
    assert all(guards_met(*each, "a.test", "/c") == set() for each in moments(held, gentle.config, wanted))


async def test_an_empty_kong_serves_its_open_routes_from_the_first_step():
    (step,) = await steps(None, built(route("one", ("/", "web", None), ("/a", "web", "key"))))
    config = json.loads(step.config.body)
    met = [guards_met(config["routes"], config["plugins"], "a.test", path) for path in ("/", "/a")]
    assert met == [set(), None] and "key-auth" in [each["name"] for each in config["plugins"]]


@pytest.mark.parametrize("is_known", [True, False], ids=["known", "read back"])
@pytest.mark.parametrize("before", [[], [ingress("new", plugins="missing")]], ids=["new", "closed"])
async def test_a_neighbours_route_does_not_wait_for_the_second_push(before, is_known):
    wanted = built(ingress("new", plugins="key"), ingress("open"))
    step, _ = await steps(built(*before), wanted, is_known=is_known)
    assert step.is_ahead and step.keeps_serving
    assert [met_in(step.config, host) for host in ("open.test", "new.test")] == [set(), None]
    assert await steps(step.config, wanted) == []


async def test_a_step_that_is_ahead_serves_what_the_last_one_was_for():
    rules = {name: route(name, (f"/{name}", "web", "key")) for name in "ac"}
    held, wanted = built(), built(*rules.values())
    first, _ = await steps(held, built(rules["a"]))
    second, _ = await steps(first.config, wanted)
    assert second.is_ahead
    assert [met_in(second.config, "a.test", path) for path in ("/a", "/c")] == [{"key-auth"}, None]
    assert not leaks(held, first.config, second.config, wanted)


@pytest.mark.parametrize(
    "broad", [("/", "web", None), ("/", "web", "ip"), ("/", "other", "key"), ("/c", "web", "key")]
)
async def test_an_edit_of_the_route_that_has_a_new_ones_requests_waits_for_it(broad):
    held = built(route("one", ("/", "web", "key")))
    wanted = built(route("one", broad), route("two", ("/a", "web", "key")))
    step, _ = await steps(held, wanted)
    assert not step.is_ahead


async def test_no_run_of_steps_opens_a_guard_as_routes_come():
    draw, ahead = random.Random(0), 0
    for _ in range(60):
        rules = [(path, "web", draw.choice([None, "key", "key", "ip"])) for path in draw.sample(PATHS, 3)]
        routes = [route(f"r{number}", rule) for number, rule in enumerate(rules)]
        loaded = built(routes[0])
        for wanted in (built(*routes[:2]), built(*routes)):
            first = (await steps(loaded, wanted))[:1]
            assert not leaks(loaded, *(each.config for each in first), wanted), rules
            is_ahead = any(each.is_ahead for each in first)
            loaded, ahead = first[0].config if is_ahead else wanted, ahead + is_ahead
    assert ahead > 40


@pytest.mark.parametrize(
    ("expression", "may_overtake"),
    [
        ('lower(http.host) == "b.test" && http.path ^= "/"', False),
        ('((lower(http.host) == "b.test" && http.path == "/") || (lower(http.host) == "c.test"))', False),
        ('(http.path ^= "/") && ((http.host == "b.test") || (http.host == "c.test"))', False),
        ('lower(http.host) == "new.test" && http.path ^= "/"', True),
        ('lower(http.host) =^ ".test" && http.path ^= "/"', True),
        ('!(lower(http.host) == "b.test") && http.path ^= "/"', True),
        ('((lower(http.host) == "b.test" && http.path == "/") || (http.path ^= "/"))', True),
        ('any(http.headers.x) == r#"" && http.host == "b.test" && "."# && http.path ^= "/"', True),
    ],
)
async def test_an_open_expression_holds_a_guarded_route_back_only_if_it_may_have_its_host(
    expression, may_overtake
):
    dialect = Dialect("kong", "expressions", (3, 9))
    held, wanted = built(dialect=dialect), built(ingress("new", plugins="key"), dialect=dialect)
    id_ = EntityId("routes", str(uuid.UUID(int=1)))
    rival = {"id": id_.id, "expression": expression, "service": json.loads(held.body)["services"][0]["id"]}
    wanted = wanted.contents.apply(Diff({id_: json.dumps(rival, separators=(",", ":")).encode()}))
    step, _ = await driver_of(dialect).first_steps(None, dialect, held.contents, wanted)
    assert step.is_ahead != may_overtake
