"""One object's fault stays its own, on the real API server and a fleet that mixes Kong's three routers."""

import asyncio
import json

import pytest

from controlplane.model.dialect import Dialect
from dataplane_client._kong_errors import rejection
from tests.support.objects import from_secret, plugin
from tests.support.proxy_client import AWKWARD_SECRET, fragments_in
from tests.support.rejecting_replica import Replica
from tests.support.rejections import (
    FLAGS,
    KONG_API,
    OUR_CLASS,
    RECORD,
    all_answer,
    answer,
    hashes,
    ingress,
    kong_plugin,
    pushes_stop,
    recorded,
    regex_ingress,
    stored_record,
    wait_to_lead,
    warnings_about,
)
from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.kong

BAD_LIMIT = {"minute": "plenty", "policy": "local"}
CRASHES_THE_VALIDATOR = {"add": {"querystring": [":x"]}}
MARKER = "marker-9f2c41"
KICS_REJECTED = "ingress_controller_configuration_push_broken_resource_count"


async def has_address(kube, name):
    return (await kube.get("Ingress", name))["status"]["loadBalancer"].get("ingress")


async def is_told(kube, name, *words):
    async def check():
        told = await warnings_about(kube, name)
        assert all(word in told for word in words), told

    await eventually(check, asserts=True)


async def test_bad_objects_beside_a_good_one(kube, kongs, fleet, start_echo, start_fleetgate):
    first, second, guarded = [await start_echo(name) for name in ("first", "second", "guarded")]
    await fleet.publish(*kongs)
    secret_config = {"configFrom": {"secretKeyRef": {"name": "limits", "key": "config"}}}
    await kube.apply(
        m.ingress_class(),
        m.backend("web", first),
        m.backend("guarded", guarded),
        ingress("good"),
        regex_ingress("regex", "/files/(unclosed", "guarded"),
        kong_plugin("absent", "no-such-plugin"),
        kong_plugin("limit", "rate-limiting", BAD_LIMIT),
        kong_plugin("crash", "request-transformer", CRASHES_THE_VALIDATOR),
        m.resource(KONG_API, "KongPlugin", "secret", plugin="ip-restriction", **secret_config),
        m.secret("limits", {"config": f"allow: [{MARKER}]"}),
        *(
            ingress(f"with-{name}", "guarded", plugins=name)
            for name in ("absent", "limit", "crash", "secret")
        ),
    )
    gate = await start_fleetgate(*fleet.flags, *FLAGS)

    closed = {"regex": 404} | {f"with-{name}": 500 for name in ("absent", "limit", "crash", "secret")}
    await all_answer(kongs, {"good": "first", **closed})
    await eventually(lambda: has_address(kube, "good"))
    await is_told(kube, "regex", "(unclosed")
    await is_told(kube, "with-absent", "no-such-plugin")
    await is_told(kube, "with-limit", "config.minute", "expected a number")
    await is_told(kube, "with-crash", "internal error")
    await is_told(kube, "limit", "KongConfigurationApplyFailed")
    await kube.wait_for("KongPlugin", "secret", "Programmed", status="False", reason="Invalid")
    await pushes_stop(gate, kongs)
    await recorded(kube, rejections={"limit", "crash", "secret"}, accepted=set())
    shown = [await kube.list("Event"), await kube.list("KongPlugin"), await stored_record(kube), gate.logs]
    assert MARKER not in str(shown)
    # Every push since has been accepted, where KIC's would all be refused.
    assert await gate.metric(KICS_REJECTED, dataplane=kongs[0].admin_url) >= 3

    await kube.apply(m.backend("web", second))
    await all_answer(kongs, {"good": "second"})

    # A controller and proxies that have lost everything need one push each.
    await gate.terminate()
    await kube.apply(m.backend("web", first))
    for kong in kongs:
        await kong.load({"_format_version": "3.0"})
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await all_answer(kongs, {"good": "first", **closed})
    assert await pushes_stop(gate, kongs) == len(kongs)
    assert guarded.hits == 0

    await kube.apply(
        kong_plugin("limit", "rate-limiting", BAD_LIMIT | {"minute": 100}),
        m.secret("limits", {"config": "allow: [0.0.0.0/0]"}),
    )
    await kube.delete("KongPlugin", "crash")
    await all_answer(kongs, {"with-limit": "guarded", "with-secret": "guarded"})
    await recorded(kube, rejections=set())
    assert await gate.metric(KICS_REJECTED) == 0


async def test_only_a_config_from_a_secret_loses_kongs_own_words(kube, kongs, fleet, start_fleetgate):
    header = {"add": {"headers": [f"{AWKWARD_SECRET}:x"]}}
    patch = {"path": "/access", "valueFrom": from_secret("values", "lua")}
    await fleet.publish(*kongs)
    await kube.apply(
        m.ingress_class(),
        m.backend("web", "192.0.2.10"),
        m.secret("values", {"header": json.dumps(header), "lua": json.dumps([AWKWARD_SECRET])}),
        plugin("whole", "request-transformer", configFrom=from_secret("values", "header")),
        kong_plugin("patched", "post-function", configPatches=[patch]),
        kong_plugin("inline", "ip-restriction", {"allow": ["10.0.0.300"]}),
        *(ingress(f"with-{name}", plugins=name) for name in ("whole", "patched", "inline")),
    )
    gate = await start_fleetgate(*fleet.flags, *FLAGS)

    await is_told(kube, "whole", "config.add", "is not a valid header")
    await is_told(kube, "patched", "config.access: error parsing")
    await is_told(kube, "inline", "config.allow.1: invalid ip or cidr range: '10.0.0.300'")
    await pushes_stop(gate, kongs, 0.2)
    await recorded(kube, rejections={"whole", "patched", "inline"})
    shown = [await kube.list("Event"), await kube.list("KongPlugin"), await stored_record(kube), gate.logs]
    assert not fragments_in(f"{shown} {(await gate.cli('status', check=False)).stdout}")


async def test_a_broken_edit_keeps_the_last_accepted_version(kube, kongs, fleet, start_echo, start_fleetgate):
    first, second = await start_echo("first"), await start_echo("second")
    await fleet.publish(*kongs)

    def policy(**spec):
        return m.resource("configuration.konghq.com/v1beta1", "KongUpstreamPolicy", "spread", spec=spec)

    def backend(echo):
        return m.backend("web", echo, annotations={"konghq.com/upstream-policy": "spread"})

    await kube.apply(
        m.ingress_class(),
        backend(first),
        policy(algorithm="least-connections"),
        regex_ingress("edited", "/v[0-9]"),
        kong_plugin("auth", "key-auth"),
        ingress("locked", plugins="auth"),
    )
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await kube.wait_for("KongPlugin", "auth", "Programmed")
    await eventually(lambda: has_address(kube, "edited"))
    await pushes_stop(gate, kongs, 0.2)
    before = await hashes(kongs)

    await kube.apply(
        regex_ingress("edited", "/v[0-9"),
        kong_plugin("auth", "key-auth", {"key_names": "not a list"}),
        policy(algorithm="consistent-hashing", hashOn={"header": "no spaces allowed"}),
    )
    condition = await kube.wait_for("KongPlugin", "auth", "Programmed", status="False", reason="Invalid")
    assert (
        "key_names" in condition["message"] and "last accepted version (generation 1" in condition["message"]
    )
    await recorded(kube, accepted={"edited", "auth", "spread"})
    await pushes_stop(gate, kongs, 0.2)
    assert await hashes(kongs) == before

    # It outlives the controller, and its endpoints stay live.
    await gate.terminate()
    await kube.apply(backend(second))
    await start_fleetgate(*fleet.flags, *FLAGS)
    await all_answer(kongs, {"edited": "second", "locked": 401}, "/v1")

    # A revocation is no broken edit.
    await kube.delete("KongPlugin", "auth")
    await kube.apply(regex_ingress("edited", "/w[0-9]"), policy())
    await all_answer(kongs, {"edited": 404, "locked": 500}, "/v1")
    await recorded(kube, accepted=set(), rejections=set())


@pytest.fixture
async def older():
    async with SimulatedKong(version="3.4.2") as kong:
        kong.reject("private_network", message="unknown field", field="config.private_network")
        yield kong


async def test_one_dialects_rejection_withdraws_nothing_from_another(
    kube, kongs, older, fleet, start_echo, start_fleetgate
):
    """The simulated Kong stands for an older release, which has another idea of a valid plugin."""
    expressions, _, traditional = kongs
    real = [expressions, traditional]
    await fleet.publish(*real, older)
    await kube.apply(
        m.ingress_class(),
        m.backend("web", await start_echo("web")),
        ingress("good"),
        regex_ingress("look-ahead", "/(?!private)"),
        kong_plugin("cors", "cors", {"private_network": True}),
        ingress("with-cors", plugins="cors"),
    )
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await all_answer([expressions], {"good": "web", "look-ahead": 404, "with-cors": "web"})
    await all_answer([traditional], {"good": "web", "look-ahead": "web", "with-cors": "web"})
    await eventually(lambda: has_address(kube, "good"))
    proxies = [*real, older]
    await pushes_stop(gate, proxies, 0.2)
    await recorded(kube, rejections={"cors"})
    assert [each["dialect"][:8] for each in (await stored_record(kube))["rejections"]] == ["kong-3.4"]

    await gate.terminate()
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await wait_to_lead(gate)
    assert await pushes_stop(gate, proxies) == 0


async def test_it_waits_for_the_record_and_says_so_if_it_is_forbidden(
    kube, kongs, fleet, api_proxy, start_echo, start_fleetgate
):
    await fleet.publish(kongs[0])
    await kube.apply(m.ingress_class(), m.backend("web", await start_echo("web")), ingress("good"))
    await kube.apply(kong_plugin("limit", "rate-limiting", BAD_LIMIT), ingress("bad", plugins="limit"))
    outage = api_proxy.fail(503, resource="configmaps", verb="list")
    gate = await start_fleetgate(*fleet.flags, *FLAGS, kubeconfig=api_proxy.kubeconfig, ready=False)

    async def names_the_record():
        return f"{RECORD} cannot be read" in (await gate.readyz()).text

    await eventually(names_the_record)
    assert await gate.metric("fleetgate_pushes_total") == 0

    refusal = api_proxy.fail(403, resource="configmaps", verb="create")
    outage.lift()
    await all_answer(kongs[:1], {"good": "web", "bad": 500})
    await eventually(lambda: gate.metric("fleetgate_broken_objects_unsaved"))
    assert refusal.hits == 1 and "not being recorded" in gate.logs


def broken_objects(number):
    """Nine objects, of five kinds, that translation or only Kong can fault."""
    vault = {"backend": "env", "prefix": f"v{number}x", "config": {"unknown": 1}}
    jwt = {"key": f"k{number}", "algorithm": "RS256", "rsa_public_key": "not a key"}
    consumer = {"username": f"u{number}", "credentials": [f"jwt-{number}"], "annotations": OUR_CLASS}
    bad_regex = [{"matches": [{"path": {"type": "RegularExpression", "value": "/("}}]}]
    return [
        regex_ingress(f"regex-{number}", "/(unclosed"),
        ingress(f"missing-{number}", plugins="missing"),
        kong_plugin(f"limit-{number}", "rate-limiting", BAD_LIMIT),
        ingress(f"limit-{number}", plugins=f"limit-{number}"),
        kong_plugin(f"absent-{number}", "no-such-plugin"),
        ingress(f"absent-{number}", plugins=f"absent-{number}"),
        m.secret(f"jwt-{number}", jwt, labels={"konghq.com/credential": "jwt"}),
        m.resource(KONG_API, "KongConsumer", f"user-{number}", **consumer),
        m.resource(f"{KONG_API}alpha1", "KongVault", f"vault-{number}", spec=vault, annotations=OUR_CLASS),
        m.httproute(f"broken-{number}", hostnames=[f"broken-{number}.test"], rules=bad_regex),
    ]


@pytest.mark.timeout(600)
async def test_fifty_broken_objects_among_a_thousand_good_ones(
    kube, kongs, fleet, start_echo, start_fleetgate
):
    first, second = await start_echo("first"), await start_echo("second")
    early, late = kongs[:2], kongs[2]
    await fleet.publish(*early)
    good = [ingress(f"good-{n}") for n in range(900)]
    good += [m.httproute(f"good-{n}", "web", hostnames=[f"good-{n}.test"]) for n in range(900, 1000)]
    broken = [each for number in range(6) for each in broken_objects(number)]
    assert sum(each["kind"] != "Secret" for each in broken) >= 50
    await kube.apply(m.ingress_class(), m.gateway_class(), m.gateway(), m.backend("web", first), good, broken)
    flags = (*fleet.flags, *FLAGS, "--apiserver-qps=1000")
    leader = await start_fleetgate(*flags)

    async def all_good_are_programmed():
        ingresses, routes = await asyncio.gather(kube.list("Ingress"), kube.list("HTTPRoute"))
        served = [each for each in ingresses if each["status"]["loadBalancer"]]
        for route in routes:
            conditions = [
                each for parent in route.get("status", {}).get("parents", ()) for each in parent["conditions"]
            ]
            served += [
                route for each in conditions if (each["type"], each["status"]) == ("Programmed", "True")
            ]
        return {each["metadata"]["name"] for each in served} == {each["metadata"]["name"] for each in good}

    await kube.wait_for("HTTPRoute", "good-999", "Programmed", timeout=300)
    await eventually(all_good_are_programmed, timeout=200)
    await kube.wait_for("KongVault", "vault-5", "Programmed", status="False", reason="Invalid")
    await kube.wait_for("KongConsumer", "user-5", "Programmed", status="False", reason="Invalid")

    standby = await start_fleetgate(*flags)
    await kube.apply(m.backend("web", second))
    await fleet.publish(late)
    await all_answer(kongs, {"good-0": "second", "good-999": "second", "limit-0": 500}, timeout=300)
    await pushes_stop(leader, kongs)
    before = await hashes(kongs)

    await leader.terminate()
    await wait_to_lead(standby)
    assert await pushes_stop(standby, kongs) == 0
    assert await hashes(kongs) == before
    assert await answer(late, "good-500") == "second"


@pytest.mark.parametrize("place", ["route", "service"])
async def test_a_shared_plugin_attached_where_it_cannot_be_costs_only_that_team(kongs, place):
    replica, kong = Replica(Dialect("kong", kongs[0].flavour, kongs[0].release)), kongs[0]
    shared = {"plugin": "acme", "config": {"account_email": "a@a.test"}, "annotations": OUR_CLASS}
    attaching = {"konghq.com/plugins": "shared"} if place == "service" else None
    replica.apply(
        m.resource(KONG_API, "KongClusterPlugin", "shared", labels={"global": "true"}, **shared),
        m.service("odd", annotations=attaching),
        ingress("odd", "odd", **({"plugins": "shared"} if place == "route" else {})),
    )

    async def push():
        headers = {"Content-Type": "text/yaml"}
        return await kong.admin.post("/config?flatten_errors=1", content=replica.config.body, headers=headers)

    await replica.reject(rejection((await push()).json()))
    assert replica.broken().keys() == {"odd"}
    assert "KongClusterPlugin shared cannot be attached" in replica.broken()["odd"].faults[0].message
    assert (await push()).status_code == 201
    await all_answer([kong], {"odd": 500})
