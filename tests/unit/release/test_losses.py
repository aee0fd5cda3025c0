"""Which changes count as taking a plugin off a route."""

import pytest

from controlplane.app.offline import build
from controlplane.cli.manifests import resource_of
from controlplane.proxies.drivers import ASSUMED
from controlplane.release.losses import find_losses
from controlplane.translate.core.options import Options
from tests.support.sandbox import manifests as m

KONG, AUTH = "configuration.konghq.com/v1", {"konghq.com/plugins": "auth"}
PLUGIN = m.resource(KONG, "KongPlugin", "auth", plugin="key-auth")
OURS = {"kubernetes.io/ingress.class": "kong"}
GLOBAL = m.resource(
    KONG, "KongClusterPlugin", "g", plugin="key-auth", labels={"global": "true"}, annotations=OURS
)
SERVICE, GUARDED_SERVICE = m.service("web"), m.service("web", annotations=AUTH)
OPEN, GUARDED = (m.ingress("admin", "web", "a.test", "/admin", annotations=it) for it in (None, AUTH))
GUARDED_ROOT = m.ingress("all", "web", "a.test", annotations=AUTH)
CASES = {
    "off the route": ([GUARDED], [OPEN], True),
    "off its Service": ([OPEN, GUARDED_SERVICE], [OPEN], True),
    "a global one": ([OPEN, GLOBAL], [OPEN], True),
    "disabled": ([GUARDED], [GUARDED, PLUGIN | {"disabled": True}], True),
    "falls to a broader route": ([GUARDED], [m.ingress("all", "web", "*.test")], True),
    "goes, with nothing behind it": ([GUARDED], [m.ingress("shop", "web", "a.test", "/shop")], False),
    "moves to the Service": ([GUARDED], [OPEN, GUARDED_SERVICE], False),
    "an open route appears under it": ([GUARDED_ROOT], [GUARDED_ROOT, OPEN], True),
    "a guarded route appears under it": ([GUARDED_ROOT], [GUARDED_ROOT, GUARDED], False),
    "an open route stays under it": ([GUARDED_ROOT, OPEN], [GUARDED_ROOT, OPEN], False),
    "an open route appears beside it": ([GUARDED], [GUARDED, m.ingress("b", "web", "a.test", "/b")], False),
    "is added": ([OPEN], [GUARDED], False),
}


def at(name, host, path, annotations=None):
    if path.startswith("~"):
        return m.ingress(name, "web", host, f"/{path}", "ImplementationSpecific", annotations=annotations)
    return m.ingress(name, "web", host, path, annotations=annotations)


WILD, WILD_ROOT = at("wild", "*.test", "/admin", AUTH), at("wild", "*.test", "/", AUTH)
EXACT, GUARDED_EXACT = at("admin", "a.test", "/"), at("admin", "a.test", "/", AUTH)
# What stays, what appears, and whether that takes requests from a guard.
APPEARING = {
    "the same path": ([WILD], OPEN, True),
    "a longer path": ([WILD_ROOT], OPEN, True),
    "a shorter path": ([WILD], EXACT, True),
    "a regex": ([WILD], at("admin", "a.test", "~/.*"), True),
    "a regex for another path": ([WILD], at("admin", "a.test", "~/shop/.*"), False),
    "over a regex": ([at("wild", "*.test", "~^/admin/.*", AUTH)], EXACT, True),
    "under a regex": ([at("wild", "*.test", "~/admin/.*", AUTH)], at("admin", "a.test", "/admin/x"), True),
    "beside a regex": ([at("wild", "*.test", "~/admin/.*", AUTH)], at("admin", "a.test", "/shop"), False),
    "over a route for any host": ([at("any", None, "/admin", AUTH)], EXACT, True),
    "a wildcard over a route for any host": ([at("any", None, "/x", AUTH)], at("admin", "*.test", "/"), True),
    "beside an open wildcard": ([WILD, at("open", "*.test", "/")], EXACT, True),
    "beside an open path that only starts alike": ([WILD_ROOT, at("open", "*.test", "/ad")], OPEN, True),
    "with the same guard": ([WILD], GUARDED_EXACT, False),
    "another path": ([WILD], at("admin", "a.test", "/shop"), False),
    "a path that only starts alike": ([WILD], at("admin", "a.test", "/ad"), False),
    "another domain": ([WILD], at("admin", "a.example", "/"), False),
    "too deep for the wildcard": ([WILD], at("admin", "a.b.test", "/"), False),
    "the host guards that path itself": ([WILD, at("own", "a.test", "/admin", AUTH)], EXACT, False),
    "the host had taken that path before": ([WILD, at("own", "a.test", "/admin")], EXACT, False),
}
CASES |= {
    f"a narrower host appears: {name}": (staying, [*staying, new], is_lost)
    for name, (staying, new, is_lost) in APPEARING.items()
}
OPEN_WILD = at("wild", "*.test", "/x")
CASES |= {
    "a narrower host stays": ([WILD, EXACT], [WILD, EXACT], False),
    "falls in part to a wildcard": ([GUARDED_EXACT, OPEN_WILD], [OPEN_WILD], True),
    "falls in part to a guarded wildcard": ([GUARDED_EXACT, WILD], [WILD], False),
    "goes, and its host keeps that part": (
        [GUARDED_EXACT, OPEN_WILD, at("own", "a.test", "/x")],
        [OPEN_WILD, at("own", "a.test", "/x")],
        False,
    ),
}
OWN, OWN_REGEX = at("own", "a.test", "/admin", AUTH), at("own", "a.test", "~/.*", AUTH)
ANY_PATH, OPEN_WILD_REGEX = at("admin", "a.test", "~/.*"), at("wild", "*.test", "~/.*")
CASES |= {
    "a regex appears over a prefix": ([OWN], [OWN, ANY_PATH], True),
    "a regex appears beside a prefix": ([OWN], [OWN, at("admin", "a.test", "~/shop/.*")], False),
    "a prefix appears behind a regex": ([OWN_REGEX], [OWN_REGEX, OPEN], False),
    "a regex goes from over a prefix": (
        [at("admin", "a.test", "~/.*", AUTH), at("own", "a.test", "/x")],
        [at("own", "a.test", "/x")],
        True,
    ),
    "falls to a wildcard's regex": ([GUARDED, OPEN_WILD_REGEX], [OPEN_WILD_REGEX], True),
}
GATEWAY = [m.gateway_class(), m.gateway(), at("open", "*.test", "/")]
WILD_ROUTE = m.httproute("wild", "web", hostnames=["*.test"], path="/admin", annotations=AUTH)
CASES["a narrower host appears under wildcards of both kinds"] = (
    [*GATEWAY, WILD_ROUTE],
    [*GATEWAY, WILD_ROUTE, OPEN],
    True,
)


def outcomes(manifests):
    resources = map(resource_of, [m.ingress_class(), SERVICE, PLUGIN, *manifests])
    return build(resources, Options(), ASSUMED["kong"]).outcomes


@pytest.mark.parametrize(("before", "after", "is_lost"), CASES.values(), ids=CASES)
def test_a_loss_is_a_request_that_would_reach_a_backend_without_it(before, after, is_lost):
    losses = set()
    list(find_losses(outcomes(before), outcomes(after), set(), losses))
    assert [(each.route.name, each.plugin) for each in losses] == [("admin", "key-auth")] * is_lost
