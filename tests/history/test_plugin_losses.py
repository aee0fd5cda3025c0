"""Which changes count as taking a plugin off a route."""

import pytest

from controlplane.cli.manifests import resource_of
from controlplane.model.dialect import ASSUMED
from controlplane.rollout.preview import find_losses
from controlplane.runtime.offline import build
from controlplane.translate.options import Options
from tests.sandbox import manifests as m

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


def outcomes(manifests):
    resources = map(resource_of, [m.ingress_class(), SERVICE, PLUGIN, *manifests])
    return build(resources, Options(), ASSUMED["kong"]).outcomes


@pytest.mark.parametrize(("before", "after", "is_lost"), CASES.values(), ids=CASES)
def test_a_loss_is_a_request_that_would_reach_a_backend_without_it(before, after, is_lost):
    losses = set()
    list(find_losses(outcomes(before), outcomes(after), set(), losses))
    assert [(each.route.name, each.plugin) for each in losses] == [("admin", "key-auth")] * is_lost
