"""What holds a takeover, and what the message says would cure it."""

from dataclasses import replace

import pytest

from controlplane.app.comparison import Objects, Proxy, compare
from controlplane.app.offline import build
from controlplane.cli.manifests import resource_of
from controlplane.proxies.drivers import ASSUMED
from controlplane.proxies.kong.answers.reader import KongReader
from controlplane.translate.core.options import Options
from tests.support.gateway_api import BACKEND_CA, backend_tls_policy, route, to
from tests.support.objects import backend, consumer, credential, ingress, plugin, tcp_ingress
from tests.support.sandbox import manifests as m

AUTH = [backend(), plugin("auth", "key-auth")]


def verdict(before, after, **options):
    """Our config for `before` stands for KIC's."""
    old, new = ([*map(resource_of, m.documents(each))] for each in (before, after))
    held = KongReader().load(build(old, Options(**options), ASSUMED["kong"]).body())
    return compare(Proxy("kong", ASSUMED["kong"], held), Objects.of_manifests(new, Options(**options)))


def lost(before, after):
    return [loss.what for loss in verdict(before, after).losses]


def test_a_stream_that_would_be_closed_is_lost():
    served = [backend(), tcp_ingress("")]
    assert lost(served, served) == []
    assert lost(served, [backend(), tcp_ingress("missing")]) == ["route default.web.0"]


def test_a_route_is_lost_if_some_of_its_paths_would_be_closed():
    before = [AUTH, ingress("web", "/~/admin/[0-9]+", "ImplementationSpecific", plugins="auth")]
    after = [AUTH, ingress("web", "/~/admin/[0-9]+", plugins="auth")]
    assert lost(before, before) == []
    assert lost(before, after) == ["route default.web.a.case-host.test.80"]


def test_a_credential_is_lost_only_if_its_consumer_still_names_it():
    before = [consumer("ada", "key"), credential("key", "key-auth", key="k")]
    assert lost(before, [consumer("ada", "key")]) == ["consumer ada"]
    revoked = verdict(before, [consumer("ada")])
    assert not revoked.holds and [each.change.aspect for each in revoked.findings] == ["credential"]


@pytest.mark.parametrize("matching", ["spec", "kic"])
def test_a_request_that_falls_to_an_open_route_holds_it_unless_its_object_is_deleted(matching):
    before = [AUTH, ingress("site"), ingress("admin", "/admin", plugins="auth")]
    moved = verdict(
        before, [AUTH, ingress("site"), ingress("admin", "/b", plugins="auth")], matching=matching
    )
    ((change, cure),) = moved.holding
    assert str(change.request) == "GET http://case-host.test/admin"
    assert [key.name for key in moved.holding_objects] == ["admin"]
    assert "uard Ingress default/site alike" in cure and ("--matching=kic" in cure) == (matching == "spec")
    deleted = verdict(before, [AUTH, ingress("site")], matching=matching)
    assert deleted.findings and not deleted.holds


def test_plain_text_to_a_backend_that_had_tls_holds_it():
    ((change, cure),) = verdict([backend(protocol="https"), ingress()], [backend(), ingress()]).holding
    assert (change.aspect, change.then) == ("tls", "plain text") and "BackendTLSPolicy" in cure


def test_pods_that_have_come_and_gone_change_no_answer():
    def pods(*addresses):
        return [m.backend("a", *addresses, target_port=8080), ingress()]

    assert verdict(pods("192.0.2.1", "192.0.2.2"), pods("192.0.2.2", "192.0.2.3")).findings == []


def test_a_backend_that_the_plugin_chooses_is_still_the_routes_backend():
    rule = to("a", timeouts={"request": "5s"})
    manifests = [m.gateway_class(), m.gateway(), backend(plugins="auth"), plugin("auth", "key-auth")]
    manifests += [BACKEND_CA, backend_tls_policy("p"), route("HTTPRoute", "web", rule)]
    resources = [*map(resource_of, m.documents(manifests))]
    held = KongReader().load(build(resources, Options(), ASSUMED["kong"]).body())

    found = compare(
        Proxy("kong", replace(ASSUMED["kong"], live_protocol=1), held),
        Objects.of_manifests(resources, Options()),
    )

    assert not found.holds and found.findings
