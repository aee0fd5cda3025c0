"""No id or name that a tenant chooses takes the place of what is derived for another team."""

import json

import pytest
import trustme

from controlplane.model.tls import CaCertificate
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.world import World

REAL, FORGED = (trustme.CA().cert_pem.bytes().decode() for _ in range(2))


@pytest.fixture(scope="module")
def victim():
    """Has an entity in every section of Kong's config that a namespace can fill."""
    leaf = trustme.CA().issue_cert(o.HOST)
    pair = {
        "tls.crt": leaf.cert_chain_pems[0].bytes().decode(),
        "tls.key": leaf.private_key_pem.bytes().decode(),
    }
    return [
        m.secret("ca", {"ca.crt": REAL}),
        m.secret("tls", pair),
        o.backend(protocol="https", tls_verify="true", ca_certificates_secrets="ca"),
        o.plugin("guard", "key-auth"),
        o.credential("key", "key-auth", key="k"),
        o.credential("group", "acl", group="g"),
        o.consumer("alice", "key", "group"),
        o.ingress(tls="tls", plugins="guard"),
        m.gateway_class(),
        m.gateway(),
        m.httproute("shop", "a", hostnames=["shop.test"]),
    ]


def entities(world):
    sections = json.loads(world.series.config.body)
    return {
        (section, each["id"]): each
        for section, listed in sections.items()
        for each in (listed if isinstance(listed, list) else ())
        if not each.get("name", "").startswith("fleetgate")
    }


def of_tenant(manifest, namespace="tenant"):
    return o.older(manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}})


def authority(name, id_):
    return of_tenant(m.secret(name, {"id": id_, "cert": FORGED}, labels={"konghq.com/ca-cert": "true"}))


@pytest.mark.parametrize("spelling", [str, str.upper, "{{{}}}".format, "urn:uuid:{}".format])
def test_an_older_ca_cannot_have_the_id_of_a_backends(victim, spelling):
    (derived,) = World(victim).entities(CaCertificate)
    assert World(victim, authority("claim", spelling(derived.name))).entities(CaCertificate) == [derived]


def test_claiming_every_id_in_the_config_changes_none_of_its_entities(victim):
    before = entities(World(victim))
    assert len({section for section, _ in before}) == 11
    ids = [id_ for _, id_ in before]
    claims = [authority(f"ca{number}", id_) for number, id_ in enumerate(ids)]
    claims += [
        of_tenant(o.consumer(f"c{number}", username=id_, custom_id=id_)) for number, id_ in enumerate(ids)
    ]
    after = entities(World(victim, claims))
    assert {place: after.get(place) for place in before} == before
    # Kong looks a reference up among usernames first.
    consumers = [each for (section, _), each in after.items() if section == "consumers"]
    assert not {each["id"] for each in consumers} & {each.get("username") for each in consumers}


def test_a_username_cannot_pose_as_the_name_of_a_custom_id():
    owner = o.consumer("owner", username="", custom_id="7")
    before = entities(World(owner))
    after = entities(World(owner, of_tenant(o.consumer("claim", username="custom_id=7"))))
    assert len(after) == 2 and before.items() <= after.items()


def test_an_ingress_in_a_namespace_named_after_a_kind_takes_no_routes_name(victim):
    before = entities(World(victim))
    (name,) = (
        each["name"]
        for (section, _), each in before.items()
        if section == "routes" and "shop" in each["name"]
    )
    claim = m.ingress(name.removeprefix("httproute."), "a")
    claim["spec"]["defaultBackend"] = claim["spec"].pop("rules")[0]["http"]["paths"][0]["backend"]
    after = entities(World(victim, of_tenant(claim, "httproute")))
    assert len(after) > len(before) and {place: after.get(place) for place in before} == before
