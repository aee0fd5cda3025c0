"""Off loopback: a leader that takes client certificates, and a standby that takes tokens."""

import asyncio
from types import SimpleNamespace

import grpc
import httpx
import pytest
import trustme

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1 import history_pb2
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.admin.v1.history_pb2_grpc import HistoryServiceStub
from tests.support.admin_rig import refusal
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import METRICS_PORT, Fleetgate
from tests.support.sandbox.simulated_kong import SimulatedKong

RIGHTS = {"nobody": [], "reader": ["get"], "changer": ["update"]}


def with_tls(kube, *flags):
    gate = Fleetgate(kube, *flags)
    gate.grpc_address = f"{gate.address}:10257"
    gate.identity = pki.issue(gate.address)
    gate.env |= {
        "CONTROLLER_ADMIN_BIND_ADDRESS": gate.grpc_address,
        "CONTROLLER_ADMIN_TLS_CERT_FILE": gate.identity.cert_file,
        "CONTROLLER_ADMIN_TLS_KEY_FILE": gate.identity.key_file,
    }
    return gate


@pytest.fixture(scope="module")
async def rig(cluster):
    async with cluster.scope() as kube, SimulatedKong() as kong:
        fleet, tokens = Fleet(kube), {}
        await fleet.publish(kong)
        scraping = [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
        for name, verbs in RIGHTS.items():
            rules = [m.rule("fleetgate.io", ["fleets"], verbs)] if verbs else []
            await kube.service_account(name, rules, scraping if name == "reader" else [])
            tokens[name] = await kube.token(name)
        async with with_tls(kube, *fleet.flags, f"--admin-tls-client-ca-file={pki.ca_file()}") as leader:
            await leader.until(lambda: kong.pushes)
            async with with_tls(kube, *fleet.flags, "--metrics-access-filter=rbac") as standby:
                await standby.until(lambda: "Standing by" in standby.logs)
                yield SimpleNamespace(**locals())


async def outcomes(gate, token=None, identity=None, ca=pki.CA):
    """The codes that reading, watching and changing get."""
    pair = (identity.key_pem.encode(), identity.cert_pem.encode()) if identity else ()
    credentials = grpc.ssl_channel_credentials(ca.cert_pem.bytes(), *pair)
    options = {"metadata": [("authorization", f"Bearer {token}")] if token else [], "timeout": 60}
    async with grpc.aio.secure_channel(gate.grpc_address, credentials) as channel:
        api, codes = FleetServiceStub(channel), []
        for call in (
            api.GetConfig(pb.GetConfigRequest(), **options),
            api.WatchFleet(pb.WatchFleetRequest(), **options).read(),
            api.Resync(pb.ResyncRequest(), **options),
        ):
            try:
                await call
                codes.append("OK")
            except grpc.aio.AioRpcError as error:
                codes.append(error.code().name)
        return codes


def account(rig, name):
    return f"system:serviceaccount:{rig.kube.namespace}:{name}"


async def test_callers_without_valid_credentials_are_refused(rig):
    assert await outcomes(rig.standby) == ["UNAUTHENTICATED"] * 3
    assert await outcomes(rig.standby, token=rig.tokens["reader"][:-9]) == ["UNAUTHENTICATED"] * 3
    # These fail in the handshake.
    stranger = pki.issue("x.test", ca=trustme.CA(), common_name=account(rig, "reader"))
    assert await outcomes(rig.leader) == ["UNAVAILABLE"] * 3
    assert await outcomes(rig.leader, identity=stranger) == ["UNAVAILABLE"] * 3
    async with grpc.aio.insecure_channel(rig.standby.grpc_address) as channel:
        assert (await refusal(FleetServiceStub(channel).GetFleet(pb.GetFleetRequest())))[0] == "UNAVAILABLE"


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("nobody", ["PERMISSION_DENIED"] * 3),
        ("reader", ["OK", "OK", "PERMISSION_DENIED"]),
        ("changer", ["PERMISSION_DENIED", "PERMISSION_DENIED", "OK"]),
    ],
)
async def test_reading_and_changing_are_separate_rights(rig, name, codes):
    assert await outcomes(rig.standby, token=rig.tokens[name]) == codes
    assert await outcomes(rig.leader, identity=pki.issue("x.test", common_name=account(rig, name))) == codes
    changes = [
        line
        for line in rig.leader.logs.splitlines()
        if "Change requested" in line and account(rig, name) in line
    ]
    assert len(changes) == (2 if name == "changer" else 0)
    assert rig.tokens[name] not in rig.leader.logs + rig.standby.logs


async def test_a_reader_may_see_the_history_but_not_roll_back_or_resume(rig):
    credentials = grpc.ssl_channel_credentials(pki.CA.cert_pem.bytes())
    options = {"metadata": [("authorization", f"Bearer {rig.tokens['reader']}")], "timeout": 60}
    async with grpc.aio.secure_channel(rig.standby.grpc_address, credentials) as channel:
        api = HistoryServiceStub(channel)
        await api.ListHistory(history_pb2.ListHistoryRequest(), **options)
        assert (await refusal(api.Rollback(history_pb2.RollbackRequest(), **options)))[
            0
        ] == "PERMISSION_DENIED"
        assert (await refusal(api.Resume(history_pb2.ResumeRequest(), **options)))[0] == "PERMISSION_DENIED"


async def test_commands_take_a_token(rig):
    tls = ("--ca-file", pki.ca_file(), "--token", rig.tokens["reader"])
    allowed, refused = await asyncio.gather(
        rig.standby.cli("status", *tls), rig.standby.cli("resync", *tls, check=False)
    )
    assert rig.kong.name in allowed.stdout
    assert refused.returncode == 4 and "may not update fleets.fleetgate.io" in refused.stderr


async def test_metrics_can_be_kept_to_those_with_the_right(rig):
    async with httpx.AsyncClient(base_url=f"http://{rig.standby.address}:{METRICS_PORT}", timeout=60) as http:
        assert (await http.get("/metrics")).status_code == 401
        for token, status in (("wrong", 401), (rig.tokens["nobody"], 403), (rig.tokens["reader"], 200)):
            assert (
                await http.get("/metrics", headers={"Authorization": f"Bearer {token}"})
            ).status_code == status


async def test_the_certificate_rotates_without_a_restart(rig):
    """Last, as it changes the CA."""
    ca, files, token = trustme.CA(), rig.standby.identity, rig.tokens["reader"]
    renewed = pki.issue(rig.standby.address, ca=ca)
    files.cert_file.write_text(renewed.cert_pem)
    assert (await outcomes(rig.standby, token))[0] == "OK", "half a rotation keeps the earlier pair"
    files.key_file.write_text(renewed.key_pem)
    assert (await outcomes(rig.standby, token, ca=ca))[0] == "OK"
