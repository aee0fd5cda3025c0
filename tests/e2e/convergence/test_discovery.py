"""Finding proxies and keeping them configured, with `fleetgate run` on a real API server."""

from types import SimpleNamespace

import pytest
import trustme

from tests.support.convergence import FAST, fleet_size, host, pending, polls, program, pushes, route, serving
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.usefixtures("gateway")


def admin_slice(name, *kongs, address=None):
    endpoints = [
        m.endpoint(address or kong.address, targetRef={"kind": "Pod", "name": kong.name, "uid": kong.uid})
        for kong in kongs
    ]
    return m.endpoint_slice("proxy-admin", endpoints, name=name, ports=[{"name": "admin-tls", "port": 8444}])


async def test_new_wiped_and_drifted_proxies_converge_with_the_cluster_idle(
    kube, fleet, kongs, start_fleetgate
):
    wiped, drifted, untouched = [await kongs.add() for _ in range(3)]
    await fleet.publish(*kongs)
    gate = await start_fleetgate(*fleet.flags, *FAST)
    await program(kube, "a")
    before = pushes(kongs)

    wiped.wipe()
    drifted.load({"_format_version": "3.0", "upstreams": [{"name": "foreign"}]})
    new = await kongs.add()
    await fleet.publish(new, ready=False)
    await serving(kongs, "a")
    await polls(kongs)

    assert pushes(kongs) == [before[0] + 1, before[1] + 1, before[2], 1]
    assert {kong.hash for kong in kongs} == {untouched.hash}
    for cause, count in {"new": 4, "restarted": 1, "drifted": 1}.items():
        assert await gate.metric("fleetgate_repairs_total", cause=cause) == count
    assert await gate.metric("fleetgate_pushes_total", outcome="accepted") == sum(pushes(kongs))
    assert await gate.metric("ingress_controller_configuration_push_count", dataplane=new.admin_url) == 1


async def test_an_idle_cluster_causes_no_push_and_no_write(kube, fleet, kongs, start_fleetgate):
    await fleet.publish(await kongs.add(), await kongs.add())
    await start_fleetgate(*fleet.flags, "--proxy-poll-interval", "10ms")
    await program(kube, "a")

    async def gateway_is_settled():
        return (await kube.get("Gateway", "gw"))["status"]["listeners"][0]["attachedRoutes"] == 1

    await eventually(gateway_is_settled)
    await kube.wait_for("Gateway", "gw", "Programmed")
    await polls(kongs, 20)
    kube.audit.reset()
    before = pushes(kongs), [kong.requests["beacon"] for kong in kongs]

    await polls(kongs, 120)

    assert (pushes(kongs), [kong.requests["beacon"] for kong in kongs]) == before
    assert kube.audit.writes(ignore=["leases"]) == []


async def test_one_hung_proxy_of_twenty_holds_up_no_other_and_is_named(kube, fleet, kongs, start_fleetgate):
    straggler, *others = [await kongs.add() for _ in range(20)]
    await fleet.publish(*kongs)
    # Nothing here can pass by outwaiting a timeout.
    timeouts = ("--proxy-timeout-seconds", "600", "--gateway-discovery-readiness-check-timeout", "600s")
    gate = await start_fleetgate(*fleet.flags, *timeouts)
    await program(kube, "before")
    straggler.hang()

    for name in "abc":
        await kube.apply(route(name))
        await serving(others, name)

    await pending(kube, "c", straggler.name)
    lags = [sample for sample in await gate.metrics() if sample.name == "fleetgate_proxy_lag_seconds"]
    assert [sample.labels["proxy"] for sample in lags if sample.value] == [straggler.name]
    straggler.recover()
    await kube.wait_for("HTTPRoute", "c", "Programmed")


async def test_vanished_and_terminating_proxies_hold_up_nothing(kube, fleet, kongs, start_fleetgate):
    vanishing, draining, _ = [await kongs.add() for _ in range(3)]
    await fleet.publish(*kongs)
    gate = await start_fleetgate(*fleet.flags, "--proxy-timeout-seconds", "600")
    await program(kube, "before")
    vanishing.on_push = lambda kong: kong.black_hole()
    draining.lag = 600
    await fleet.publish(draining, terminating=True)
    await kube.apply(route("a"))
    await eventually(lambda: vanishing.holds(host("a")))

    await fleet.withdraw(vanishing)

    await kube.wait_for("HTTPRoute", "a", "Programmed")
    await eventually(lambda: vanishing.admin_server.open_connections == 0)
    await program(kube, "b")
    await eventually(lambda: draining.holds(host("b")))
    assert not draining.serves(host("b"))
    labels = {value for sample in await gate.metrics() for value in sample.labels.values()}
    assert draining.admin_url in labels
    assert not labels & {vanishing.name, vanishing.admin_url}


async def test_a_proxy_is_its_pod_and_not_its_address(kube, fleet, kongs, start_fleetgate):
    old = await kongs.add()
    await fleet.publish(old)
    gate = await start_fleetgate(*fleet.flags)
    await program(kube, "a")

    await old.kill()
    new = await kongs.add(address=old.address, load_time=0.1)
    await fleet.publish(new)
    await serving([new], "a")
    await program(kube, "listed-twice")
    await fleet.withdraw(old)
    await fleet_size(gate, 1)
    await program(kube, "b")
    assert new.serves(host("b"))
    assert new.most_in_flight == 1

    moved = await kongs.add()
    await fleet.publish(SimpleNamespace(uid=new.uid, name=new.name, address=moved.address, admin_port=8444))
    await serving([moved], "b")
    await program(kube, "c")
    assert (moved.serves(host("c")), new.holds(host("c"))) == (True, False)


@pytest.mark.skipif(not network.has_ipv6(), reason="this kernel has no IPv6")
async def test_ipv6_proxies_converge_and_a_dual_stack_pod_counts_once(kube, fleet, kongs, start_fleetgate):
    only_v6, dual = await kongs.add(address=network.address6()), await kongs.add()
    dual_by_v6 = await kongs.add(address=network.address6())
    await fleet.publish(only_v6, dual)
    await kube.apply(admin_slice("second-family", dual, address=dual_by_v6.address))
    gate = await start_fleetgate(*fleet.flags, *FAST)
    await program(kube, "a")
    before = sum(pushes([dual, dual_by_v6]))

    await program(kube, "b")

    assert only_v6.serves(host("b"))
    assert sum(pushes([dual, dual_by_v6])) == before + 1
    assert await gate.metric("fleetgate_proxies") == 2


async def test_proxies_are_found_across_pages_and_slices(kube, fleet, kongs, start_fleetgate):
    a, b, c = [await kongs.add() for _ in range(3)]
    await fleet.publish()
    await kube.apply(admin_slice("one", a), admin_slice("two", b), admin_slice("three", c), route("a"))
    gate = await start_fleetgate(*fleet.flags, *FAST, "--apiserver-page-size", "1")
    await serving(kongs, "a")
    assert len(kube.audit.requests(verb="list", resource="endpointslices")) >= 3
    before = pushes(kongs)

    await kube.apply(admin_slice("one"))
    await fleet_size(gate, 2)
    await kube.apply(admin_slice("two", a, b), admin_slice("three", b, c))
    await polls(kongs)
    await kube.delete("EndpointSlice", "three")
    await fleet_size(gate, 2)
    assert pushes(kongs) == before

    await program(kube, "b")
    assert [kong.holds(host("b")) for kong in kongs] == [True, True, False]


async def test_with_no_proxies_it_lives_and_programs_nothing_until_one_comes(
    kube, fleet, kongs, start_fleetgate
):
    await fleet.publish()
    await kube.apply(admin_slice("no-pods") | {"endpoints": None, "ports": None})
    gate = await start_fleetgate(*fleet.flags)
    await kube.apply(route("a"))
    await pending(kube, "a")
    assert (await gate.healthz()).is_success

    await fleet.publish(await kongs.add())

    await kube.wait_for("HTTPRoute", "a", "Programmed")
    assert kongs[0].serves(host("a"))


async def test_the_server_name_is_verified_always_and_tls_files_rotate(
    kube, fleet, kongs, start_fleetgate, tmp_path
):
    def install(ca):
        client = pki.issue("client.test", ca=ca)
        texts = {"ca": ca.cert_pem.bytes().decode(), "crt": client.cert_pem, "key": client.key_pem}
        for name, text in texts.items():
            (tmp_path / "next").write_text(text)
            (tmp_path / "next").replace(tmp_path / name)

    install(pki.CA)
    kong = await kongs.add(client_ca=pki.CA)
    impostor = await kongs.add(identity=pki.issue("other.test"))
    await fleet.publish(*kongs)
    await start_fleetgate(
        *FAST,
        *("--kong-admin-svc", fleet.admin_service, "--publish-service", fleet.publish_service),
        *(
            "--kong-admin-tls-server-name",
            pki.ADMIN_SERVER_NAME,
            "--kong-admin-ca-cert-file",
            str(tmp_path / "ca"),
        ),
        *("--kong-admin-tls-client-cert-file", str(tmp_path / "crt")),
        *("--kong-admin-tls-client-key-file", str(tmp_path / "key")),
    )
    await kube.apply(route("a"))
    await serving([kong], "a")
    await kong.restart()
    await serving([kong], "a")

    new_ca = trustme.CA()
    await kong.restart(identity=pki.issue(pki.ADMIN_SERVER_NAME, ca=new_ca), client_ca=new_ca)
    attempts = kong.admin_server.accepted
    await eventually(lambda: kong.admin_server.accepted > attempts + 2)
    assert not kong.holds(host("a"))
    install(new_ca)
    await serving([kong], "a")

    assert impostor.admin_server.accepted
    assert not impostor.requests


async def test_each_proxy_of_a_mixed_fleet_gets_its_own_dialect_or_is_reported(
    kube, fleet, kongs, start_fleetgate
):
    older, newer = (
        await kongs.add(flavour="traditional", version="3.4.2"),
        await kongs.add(flavour="expressions"),
    )
    with_database = await kongs.add(database="postgres")
    await fleet.publish(*kongs)
    gate = await start_fleetgate(*fleet.flags, *FAST)
    await kube.apply(route("a"))
    await serving([older, newer], "a")
    assert (older.holds('"expression"'), newer.holds('"expression"')) == (False, True)
    await pending(kube, "a", with_database.name)
    assert gate.logs.count("KONG_DATABASE=off") == 1
    assert not with_database.pushes

    # Its hash stays, so only its new identity can show that the config no longer suits it.
    await newer.restart(flavour="traditional", version="3.4.2", keep_config=True)

    await eventually(lambda: newer.hash == older.hash)
