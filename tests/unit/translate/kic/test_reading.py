"""Manifests that KIC reads in a way of its own."""

import json

import pytest

from controlplane.model.backends import Service
from controlplane.model.plugins import Consumer, Vault
from controlplane.model.tls import Certificate
from tests.support import gateway_api as g
from tests.support import kic_faults
from tests.support.objects import backend, consumer, credential, ingress, older, vault
from tests.support.sandbox import manifests as m
from tests.support.world import World

KONNECT = {"controlPlaneRef": {"type": "konnectNamespacedRef", "konnectNamespacedRef": {"name": "cloud"}}}


def test_the_core_group_may_be_called_core_in_every_reference():
    def built(group):
        listener = m.listener("https", 443, "HTTPS")
        listener["tls"] = {
            "certificateRefs": [{"group": "", "kind": "Secret", "name": "tls", "namespace": "far"}]
        }
        far = {"group": "", "kind": "Service", "name": "a", "namespace": "far", "port": 80}
        policy = g.backend_tls_policy("p")
        objects = [
            m.gateway(listeners=[listener]),
            g.route("HTTPRoute", "r", g.to(far)),
            g.reference_grant("Gateway", "app", "Secret", "far"),
            g.reference_grant("HTTPRoute", "app", "Service", "far"),
            *(each | {"metadata": each["metadata"] | {"namespace": "far"}} for each in (*fixed, policy)),
        ]
        return g.Translated(json.loads(json.dumps(objects).replace('"group": ""', f'"group": "{group}"')))

    fixed = [m.service("a"), m.tls_secret("tls", "a.test"), g.BACKEND_CA]
    spelled = built("core")
    (service,), (_,) = spelled.entities(Service), spelled.entities(Certificate)
    assert (service.protocol, service.tls_verify) == ("https", True)
    assert spelled.build.body() == built("").build.body()


@pytest.mark.parametrize(
    ("spec", "is_ours"), [({"controlPlaneRef": {"type": "kic"}}, True), (KONNECT, False)]
)
def test_what_is_meant_for_another_control_plane_is_left_alone(spec, is_ours):
    store = vault("env", "other")
    world = World(consumer("kim", spec=spec), store | {"spec": store["spec"] | spec})
    assert len(world.entities(Consumer)) == len(world.entities(Vault)) == is_ours
    assert bool(world.outcome("kim", "KongConsumer")) == bool(world.outcome("env", "KongVault")) == is_ours


def test_another_control_planes_consumer_claims_no_name_or_key_of_ours():
    theirs = older(consumer("theirs", "key", username="kim", spec=KONNECT))
    world = World(credential("key", "key-auth", key="1"), theirs, consumer("kim", "key"))
    assert world.problems("kim", "KongConsumer") == ""


def test_a_consumer_that_moves_to_another_control_plane_goes_at_once():
    world = World(consumer("kim")).accept()
    world.apply(consumer("kim", spec=KONNECT))
    assert world.entities(Consumer) == []


@pytest.mark.parametrize(
    ("type", "fields"),
    [
        ("basic-auth", {"username": "kim", "password": "{vault://env/MARKER}"}),
        ("key-auth", {"key": "{vault://env/MARKER}\n"}),
        ("hmac-auth", {"username": "kim", "secret": " {vault://env/MARKER}"}),
        ("jwt", {"key": "kim", "algorithm": "HS256", "secret": "{vault://env/MARKER}"}),
    ],
)
def test_a_credential_with_a_vault_reference_is_left_out(type, fields):
    secrets = credential("referring", type, **fields), credential("plain", "key-auth", key="1")
    world = World(secrets, consumer("kim", "referring", "plain"))
    assert [each.origin.key.name for each in world.entities(Consumer)[0].credentials] == ["plain"]
    told = world.problems("kim", "KongConsumer")
    assert "Secret default/referring is a vault reference" in told
    assert "MARKER" not in told and b"MARKER" not in world.series.config.body


def rendered(world, section):
    return {each["name"]: each for each in json.loads(world.series.config.body).get(section, ())}


def test_the_service_for_a_port_that_is_missing_is_tagged_as_the_service():
    assert (
        "k8s-kind:Service" in rendered(World(backend(), ingress(port=81)), "services")["default.a.81"]["tags"]
    )


def test_a_stream_route_has_its_rules_name_and_the_version_that_kic_reads():
    gateway = m.gateway(listeners=[m.listener("tcp", 9000, "TCP")])
    world = World(m.gateway_class(), gateway, backend(), g.route("TCPRoute", "db", g.to("a", name="main")))
    tags = rendered(world, "routes")["tcproute.default.db.0.0"]["tags"]
    assert {"k8s-named-route-rule:main", "k8s-version:v1alpha2"} <= set(tags)


@pytest.mark.parametrize("route", [kic_faults.route({}), kic_faults.redirect(hostname="to.test")])
@pytest.mark.parametrize(
    ("options", "services"),
    [
        ({}, []),
        ({"matching": "kic"}, ["httproute.default.web.0"]),
        ({"matching": "kic", "combined_services": True}, ["httproute.default.svc._"]),
    ],
)
def test_a_rule_that_asks_for_no_backend_has_a_service_under_kics_matching(route, options, services):
    assert list(rendered(World(m.gateway_class(), m.gateway(), route, **options), "services")) == services
