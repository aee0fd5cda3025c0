"""Backends that differ, mirrors and retries, as translation and the renderer see them."""

import json

import pytest

from controlplane.cli.offline_options import parse_dialect
from controlplane.model.backends import Service, Upstream
from controlplane.model.routes import HeaderChanges, Retry
from controlplane.translate.core.outcome import Effect
from tests.support import objects
from tests.support.filters import backend_ref, mirror, new_prefix, request_headers, under
from tests.support.gateway_api import BACKEND_CA, CADDY, KONG, Translated, backend_tls_policy, route, to
from tests.support.sandbox import manifests as m

LIVE = parse_dialect("kong", "bundled,fleetgate")
BASE = [m.gateway(), m.backend("a", "10.0.0.1"), m.backend("b", "10.0.0.2")]
LANE = request_headers(set={"Lane": "b"})
PATIENT = objects.backend("c", "10.0.0.3", read_timeout="120000")
GUARDED = [objects.backend("c", "10.0.0.3", plugins="key"), objects.plugin("key", "key-auth")]
URI_POLICY = [BACKEND_CA, backend_tls_policy("p", subjectAltNames=[{"type": "URI", "uri": "spiffe://a/b"}])]


def served(rule, *more, dialect=LIVE, **options):
    return Translated(BASE, more, route("HTTPRoute", "r", rule), dialect=dialect, **options)


def said(result):
    return " ".join(each.message for each in result.outcome("HTTPRoute", "r").problems)


def changed_sections(one, other):
    before, after = (json.loads(each.build.body()) for each in (one, other))
    return {name for name in before | after if before.get(name) != after.get(name)}


@pytest.mark.parametrize(
    "rule",
    [
        to("a"),
        to("a", "b"),
        to(backend_ref("a", 9, LANE), backend_ref("b", 1, LANE)),
        to("a", timeouts={"backendRequest": "1s"}),
    ],
)
def test_a_rule_that_needs_nothing_of_the_plugin_is_served_as_without_it(rule):
    live, plain = served(rule), served(rule, dialect=KONG)
    assert [live.entities(Service), live.routes] == [plain.entities(Service), plain.routes]
    assert live.build.body().count(b'"name":"fleetgate"') == 1  # The beacon's.


@pytest.mark.parametrize(
    ("rule", "more"),
    [
        (to("a", backend_ref("b", 1, LANE)), []),
        (to(backend_ref("b", 1, new_prefix("/b")), filters=[new_prefix("/a")]), []),
        (to("a", "c"), objects.backend("c", "10.0.0.3", path="/v2")),
        (to("a", "b"), [BACKEND_CA, backend_tls_policy("p")]),
        (to("a"), URI_POLICY),
        (to("a", filters=[mirror("b")]), []),
        (to("a", retry={"codes": [503]}), []),
    ],
)
def test_a_refusal_says_that_the_plugin_would_cure_it_and_it_does(rule, more):
    plain, live = served(rule, more, dialect=KONG), served(rule, more)
    assert "the fleetgate plugin for Kong would cure this" in said(plain)
    assert (plain.routes[0].service, bool(live.routes[0].service), said(live)) == (None, True, "")


def canary(weight):
    return to(backend_ref("a", 100 - weight), backend_ref("b", weight, LANE))


@pytest.mark.parametrize("combined", [False, True])
@pytest.mark.parametrize("weights", [(0, 10), (10, 50), (50, 100)])
def test_a_canary_step_changes_one_plugin_and_so_keeps_health_checks(weights, combined):
    steps = [served(canary(each), combined_services=combined) for each in weights]
    assert changed_sections(*steps) <= {"plugins"} and steps[0].routes != steps[1].routes


def test_an_endpoint_change_touches_only_targets():
    rule = route("HTTPRoute", "r", canary(10) | {"filters": [mirror("b")]})
    versions = (
        Translated(BASE[:2], m.backend("b", each), rule, dialect=LIVE) for each in ("10.0.0.2", "10.0.0.9")
    )
    assert changed_sections(*versions) == {"targets"}


def test_a_rule_counts_as_guarded_if_one_backend_is():
    result = served(to("a", "c"), GUARDED)
    front = next(each for each in result.entities(Service) if each.name == result.routes[0].service)
    assert [each.name for each in front.plugins] == ["key-auth"]
    assert not next(each for each in result.entities(Upstream) if each.name == front.upstream).targets


def test_a_backend_whose_guard_is_missing_closes_the_rule_once_it_has_a_weight():
    idle, weighted = (served(to("a", backend_ref("c", each)), GUARDED[0]) for each in (0, 1))
    assert len(idle.routes[0].choices) == 1 and "c cannot be given a weight" in said(idle)
    assert not idle.outcome("HTTPRoute", "r").faults
    assert (weighted.routes[0].service, weighted.routes[0].choices) == (None, ())


@pytest.mark.parametrize(
    ("target", "more", "cause"),
    [
        (mirror("gone"), [], "gone"),
        (mirror("b", backendRef={"name": "b", "namespace": "other", "port": 80}), [], "ReferenceGrant"),
        (mirror("c"), GUARDED, "plugins of its Service"),
        (mirror("c"), GUARDED[0], "key"),
        (mirror("c"), objects.backend("c", "10.0.0.3", protocol="grpc"), "HTTP/1.1"),
    ],
)
def test_a_mirror_that_cannot_be_served_is_left_out_and_its_route_is_served(target, more, cause):
    result = served(to("a", filters=[target, mirror("b", percent=5)]), more)
    assert result.routes[0].service and [each.share for each in result.routes[0].mirrors] == [0.05]
    assert cause in said(result) and "left out" in said(result)
    assert {each.effect for each in result.outcome("HTTPRoute", "r").problems} == {Effect.WARNING}


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (to("a", filters=[mirror("b", percent=101)]), "101 of 100"),
        (to("a", filters=[mirror("b", fraction={"numerator": 0, "denominator": 0})]), "0 of 0"),
        (to("a", filters=[mirror("b", percent=1, fraction={"numerator": 1})]), "both"),
        (to("a", filters=[mirror("b")] * 17), "more than 16"),
        (to("a", retry={"attempts": 33}), "at most 32"),
        (to("a", retry={"codes": [200]}), "400 to 599"),
        (to("a", backend_ref("b", 1, {"type": "CORS", "cors": {}})), "same for all"),
        (to("a", backend_ref("b", 1, request_headers(set={"a.b": "c"}))), "header name"),
    ],
)
def test_what_the_plugin_cannot_do_either_is_refused(rule, cause):
    result = served(rule)
    assert cause in said(result) and "cure" not in said(result)
    assert result.routes[0].service is None


def test_each_route_is_charged_for_its_copy_of_the_backends_filters():
    long = request_headers(set={f"h{number}": "x" * 4000 for number in range(16)})
    rule = to("a", backend_ref("b", 1, long), matches=under(*(f"/{number}" for number in range(64))))
    twice = route("HTTPRoute", "r", rule, hostnames=["a.test", "b.test"])
    assert "--max-object-kibibytes" in said(Translated(BASE, twice, dialect=LIVE))


def test_caddy_serves_backends_that_differ_and_joins_header_filters():
    assert [each.share for each in served(to("a", "c"), PATIENT, dialect=CADDY).routes] == [0.5, 1]
    first = request_headers(set={"Lane": "a", "Kept": "1"}, add={"Gone": "1"})
    second = request_headers(set={"lane": "b"}, remove=["gone"])
    (joined,) = served(to(backend_ref("a", 1, second), filters=[first]), dialect=CADDY).routes
    assert joined.handling.request_headers == HeaderChanges((("Kept", "1"), ("lane", "b")), (), ("gone",))


def test_caddy_retries_but_not_by_status():
    (retrying,) = served(to("a", retry={"attempts": 3, "backoff": "1s"}), dialect=CADDY).routes
    assert retrying.handling.retry == Retry(3, (), 1000)
    assert "cannot retry by status" in said(served(to("a", retry={"codes": [503]}), dialect=CADDY))


def test_requests_depend_on_the_weighted_backends_together_and_on_no_mirror():
    rule = to("a", backend_ref("b", 1, LANE), backend_ref("c", 0), filters=[mirror("d")])
    (placement,) = served(rule, m.backend("c"), m.backend("d")).outcome("HTTPRoute", "r").placements
    assert [[ref.backends[0].service for ref in pool] for pool in placement.pools()] == [["a", "b"]]
