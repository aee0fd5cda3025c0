"""Fleetgate in the pods that Kong's Helm charts make, and beside the Kongs that they run."""

import socket

from tests.support import kong_charts
from tests.support.sandbox.fleetgate import GRPC_PORT, PEER_PORT, Fleetgate
from tests.support.sandbox.waiting import eventually


async def test_a_shadow_starts_with_kics_environment_and_no_certificate(site, fleet, start_fleetgate):
    environment = kong_charts.environment(fleet.publish_service, fleet.admin_service)
    shadow = await start_fleetgate("--shadow", env=environment)
    with socket.create_server((shadow.address, 8080)):  # The webhook's port.
        assert site.activity() == (0, 0)


async def test_the_ports_of_kubernetes_own_controllers_may_be_taken(site, kube):
    gate = Fleetgate(kube, *site.fleet.flags)
    loopback = gate.grpc_address.partition(":")[0]
    with socket.create_server((loopback, GRPC_PORT)), socket.create_server((gate.address, PEER_PORT)):
        async with gate:
            await site.settled()
            assert "kube-controller-manager's: give --admin-bind-address another" in gate.logs
            assert "cloud-controller-manager's: give --admin-peer-bind-address another" in gate.logs
            assert await gate.terminate() == 0


async def test_any_other_port_that_is_taken_stops_it(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "{}:{}".format(*taken.getsockname())
        gate = await site.replica(f"--admin-bind-address={address}", ready=False)
        assert await gate.wait() == 1
    assert f"Cannot serve the admin API on {address}" in gate.logs


async def test_an_enterprise_kong_gets_a_warning_about_its_licence_before_any_push(site):
    site.kong.version = "3.9.1.2"
    gate = await site.leader()
    await eventually(lambda: "pushed config" in gate.logs)
    assert gate.logs.count("KONG_LICENSE_DATA") == 1
    assert gate.logs.index("Kong 3.9.1.2 is Kong Enterprise") < gate.logs.index("pushed config")
    assert "is Kong Enterprise" in (await gate.cli("status")).stdout
    reach = (f"--kong-admin-url={site.kong.admin_url}", "--kong-admin-tls-skip-verify")
    compared = await gate.cli("compare", f"--kubeconfig={site.kube.cluster.kubeconfig}", *reach, check=False)
    assert "Warning: Kong 3.9.1.2 is Kong Enterprise" in compared.stderr


async def test_an_open_source_kong_gets_none(site):
    assert "Enterprise" not in (await site.leader()).logs
