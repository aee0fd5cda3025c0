"""Manifests whose meaning under KIC is not the specs'. Real KIC, if installed, takes the same tests."""

import json
import uuid

import pytest

from tests.oracle import furniture as f
from tests.oracle.estates import Estate
from tests.oracle.probes import Probe
from tests.oracle.recorder import Recorder
from tests.oracle.replay import translate
from tests.support.kic_cases import ingress, route
from tests.support.objects import plugin

pytestmark = pytest.mark.kong
NEEDS_KIC = [pytest.mark.kic, pytest.mark.upstream_crds]  # KIC panics on a route that lacks their defaults.

ALLOWANCE = 3
LIMIT = {"year": ALLOWANCE, "policy": "local", "limit_by": "header", "header_name": "x-caller"}
KEY = (("apikey", f.API_KEY),)


def guarded(host, path):
    return [
        ingress(f"open-{host}", host, ("Prefix", "/")),
        ingress(f"guard-{host}", host, path, plugins="auth"),
    ]


CALLS = route("calls", "calls.test", "secure", ("rpc",)) | {"kind": "GRPCRoute"}
del CALLS["spec"]["rules"][0]["matches"]
FILTERED = route(
    "filtered", "filtered.test", "both", ("one", "/rewritten"), ("one", "/moved"), ("one", "/none")
)
REWRITTEN, MOVED, EMPTY = FILTERED["spec"]["rules"]
WITH_QUERY = {"path": {"type": "ReplaceFullPath", "replaceFullPath": "/find?all=1"}}
REWRITTEN["filters"] = [{"type": "URLRewrite", "urlRewrite": WITH_QUERY}]
MOVED["filters"] = [{"type": "RequestRedirect", "requestRedirect": {"hostname": "to.test", **WITH_QUERY}}]
del MOVED["backendRefs"], EMPTY["backendRefs"]
ESTATE = [
    *f.furniture(),
    plugin("few", "rate-limiting", LIMIT, namespace="shop"),
    *guarded("marked-prefix.test", ("Prefix", "/~/(billing|staff)")),
    *guarded("marked-exact.test", ("Exact", "/~/(billing|staff)")),
    *guarded("bare-exact.test", ("Exact", "/(billing|staff)")),
    *guarded("regex.test", ("ImplementationSpecific", "/~/(billing|staff)")),
    ingress("capturing", "capture.test", ("Prefix", "/books/(.*)"), plugins="capture"),
    ingress("nested", "nested.test", ("Prefix", "/s"), ("Prefix", "/shelf/top"), plugins="few"),
    ingress("between", "nested.test", ("Prefix", "/shelf"), to="two"),
    ingress(
        "mixed", "mixed.test", ("Prefix", "/s"), ("ImplementationSpecific", r"/~/isbn/\d+"), plugins="few"
    ),
    route("counted", "counted.test", "both", ("one", "/s"), ("one", "/shelf/top"), plugins="few"),
    route("pages", "pages.test", "secure", ("one", "/")),
    CALLS,
    FILTERED,
    ingress("aliased", "aliased.test", ("Prefix", "/"), host_aliases="alias.*"),
    ingress("any-name", "named.test", ("Prefix", "/"), to="two"),
    ingress("one-name", "named.test", ("Prefix", "/"), snis="named.test"),
]


@pytest.fixture(scope="module")
async def kics_configs(cluster, benches):
    async with cluster.scope() as kube, Recorder(kube, list(benches.values())) as recorder:
        _, configs = await recorder.translate(Estate("known-cases", ESTATE))
    return configs


@pytest.fixture(scope="module", params=["fleetgate", pytest.param("kic", marks=NEEDS_KIC)])
def configs(request, benches):
    if request.param == "kic":
        return {bench: found[-1] for bench, found in request.getfixturevalue("kics_configs").items()}
    flags = [*f.FLAGS, "--matching=kic"]
    return {bench: json.loads(translate(ESTATE, flags, bench.dialect).body()) for bench in benches.values()}


@pytest.fixture(scope="module")
async def ask(bench, configs):
    await bench.load(configs[bench])

    async def ask(host, path="/", **fields):
        (answer,) = await bench.ask_all([Probe(host, path, **fields)], ESTATE)
        return answer

    return ask


async def test_a_guard_written_as_a_regex_holds_wherever_kic_runs_it_as_one(bench, ask):
    as_regex = 200 if bench.router == "expressions" else 401
    assert (await ask("marked-prefix.test", "/staff/list")).status == as_regex
    assert (await ask("bare-exact.test", "/billing")).status == as_regex
    assert (await ask("regex.test", "/billing")).status == 401
    assert (await ask("regex.test", "/billing", headers=KEY)).backend == "shop/one"
    assert (await ask("marked-exact.test", "/billing")).status == 200
    for host in ("marked-prefix.test", "marked-exact.test", "bare-exact.test", "regex.test"):
        assert (await ask(host)).backend == "shop/one"


async def test_a_group_in_a_prefix_reaches_a_plugin(bench, ask):
    answer = await ask("capture.test", "/books/maps/7")
    assert (answer.status, answer.path) == (
        (404, None) if bench.router == "expressions" else (200, "/c/maps/7")
    )


@pytest.mark.parametrize(
    ("host", "other_path"),
    [("nested.test", "/shelf/top"), ("mixed.test", "/isbn/42"), ("counted.test", "/shelf/top")],
)
async def test_paths_of_one_kong_route_share_a_rate_limit(bench, ask, host, other_path):
    caller = (("x-caller", str(uuid.uuid4())),)
    statuses = [
        (await ask(host, path, headers=caller)).status for path in ("/s", other_path) * (ALLOWANCE + 1)
    ]
    # On the expressions router each match of an HTTPRoute is a Kong route.
    routes = 2 if (bench.router, host) == ("expressions", "counted.test") else 1
    assert sorted(statuses) == [200] * ALLOWANCE * routes + [429] * (len(statuses) - ALLOWANCE * routes)


async def test_plain_http_to_a_route_on_an_https_listener_is_told_to_upgrade(ask):
    assert (await ask("pages.test")).status == 426
    assert (await ask("pages.test", tls=True, sni="pages.test")).backend == "shop/one"


async def test_a_cleartext_call_passes_an_https_listener_on_the_traditional_routers(bench, ask):
    answer = await ask("calls.test", "/shop.Cart/Add", method="POST", grpc=True)
    assert answer.backend == (None if bench.router == "expressions" else "shop/rpc")


async def test_plain_http_meets_a_route_with_server_names_on_one_router_only(bench, ask):
    plain = "shop/one" if bench.router == "traditional_compatible" else "shop/two"
    assert (await ask("named.test")).backend == plain
    assert (await ask("named.test", tls=True, sni="named.test")).backend == "shop/one"


async def test_a_replaced_path_may_end_in_a_query(ask):
    assert (await ask("filtered.test", "/rewritten")).path == "/find?all=1"
    assert (await ask("filtered.test", "/moved")).location == "http://to.test/find?all=1"


async def test_a_rule_that_names_no_backend_is_unavailable(ask):
    assert (await ask("filtered.test", "/none")).status == 503


async def test_an_alias_may_end_in_a_wildcard_on_the_traditional_routers(bench, ask):
    assert (await ask("alias.example")).status == (404 if bench.router == "expressions" else 200)
