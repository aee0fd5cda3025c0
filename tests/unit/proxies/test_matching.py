from controlplane.model.dialect import Dialect
from controlplane.model.routes import FieldMatch, Host, Path
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.matching import Request
from tests.support.caddy_entities import route

CADDY = Dialect("caddy")
TRADITIONAL = Dialect("kong", "traditional", (3, 9))
REQUEST = Request("http", "a.b.test", 80, "/shop/cart")


def reasons(losers):
    return [(loser.route.name, loser.reason) for loser in losers]


def test_each_loser_is_told_why_with_the_runner_up_first():
    routes = [
        route(None, name="default", last_resort=True),
        route("*.b.test", "/shop/cart", name="wildcard"),
        route("a.b.test", "/", name="root"),
        route("a.b.test", "/shop", name="z-shop"),
        route("a.b.test", "/shop", name="shop"),
    ]
    verdict = driver_of(CADDY).explain(CADDY, routes, REQUEST)
    assert verdict.winner.name == "shop"
    assert reasons(verdict.beaten) == [
        ("z-shop", "its name sorts later"),
        ("root", "its path is shorter"),
        ("wildcard", "its host is less specific"),
        ("default", "a default backend is the last resort"),
    ]


def test_near_misses_are_those_of_the_host_with_the_nearest_first():
    routes = [
        route("other.test", "/shop", name="elsewhere"),
        route("a.b.test", Path("exact", "/shop"), name="far", match={"methods": ("PUT", "POST")}),
        route("a.b.test", "/shop", name="header", match={"headers": (FieldMatch("x-a", ("1",)),)}),
        route("a.b.test", name="secure", match={"schemes": ("https",)}),
        route(Host("*.test", one_label=True), name="shallow"),
    ]
    verdict = driver_of(CADDY).explain(CADDY, routes, REQUEST)
    assert verdict.winner is None
    assert reasons(verdict.near_misses) == [
        ("header", "the header x-a is not 1"),
        ("secure", "it is for HTTPS only"),
        ("shallow", "an Ingress's *.test covers one label only"),
        ("far", "the path is not /shop; the method is not PUT or POST"),
    ]


def test_the_router_is_named_where_it_departs_from_precedence():
    routes = [
        route("a.b.test", "/shop", name="path"),
        route("*.b.test", name="get", match={"methods": ("GET",)}),
    ]
    assert driver_of(CADDY).explain(CADDY, routes, REQUEST).winner.name == "path"
    assert reasons(driver_of(TRADITIONAL).explain(TRADITIONAL, routes, REQUEST).beaten) == [
        ("path", "Kong's traditional router prefers more kinds of match")
    ]


def test_a_route_that_was_cut_back_for_another_says_so():
    routes = [
        route("a.b.test", "/shop", name="path"),
        route("a.b.test", name="get", match={"methods": ("GET",)}),
    ]
    verdict = driver_of(TRADITIONAL).explain(TRADITIONAL, routes, REQUEST)
    assert verdict.winner.name == "path"
    assert reasons(verdict.near_misses) == [
        ("get", "it leaves /shop to another route, which this router would rank below it")
    ]


def test_a_regex_that_only_kong_can_run_leaves_a_doubt():
    verdict = driver_of(TRADITIONAL).explain(
        TRADITIONAL, [route("a.b.test", Path("regex", "/(?!admin)"))], REQUEST
    )
    assert "/(?!admin)" in verdict.doubt
