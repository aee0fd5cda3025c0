"""Each annotation of a Service, by its effect on real requests."""

import asyncio
import socket
import ssl
from types import SimpleNamespace

import pytest
import trustme

from tests.support.ingress_cases import given
from tests.support.objects import ADDRESSES, backend, ingress, upstream_policy
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.waiting import eventually

SPECIAL = "192.0.2.111"
SERVER_NAME = "backend.test"
CA_PEM = pki.CA.cert_pem.bytes().decode()
CA_ID = "0b6bd3a2-6a41-4d0c-8f60-3c1f5d7f2a11"


def to(name, port=8080, **annotations):
    """A path of that name, to a Service of that name at the special address."""
    return [
        backend(name, SPECIAL, port, **annotations),
        ingress(name, f"/{name}", to=name, preserve_host="false"),
    ]


def over_tls(name, port=8443, **annotations):
    return to(name, port, protocol="https", host_header=SERVER_NAME, **annotations)


@pytest.fixture(scope="module")
async def tls_backends():
    identity = pki.issue(SERVER_NAME)
    distant = pki.issue(SERVER_NAME, ca=pki.CA.create_child_ca().create_child_ca())
    demanding = identity.server_context()
    demanding.verify_mode = ssl.CERT_REQUIRED
    pki.CA.configure_trust(demanding)
    async with (
        Echo("tls", SPECIAL, 8443, identity),
        Echo("distant", SPECIAL, 8444, distant),
        Echo("mutual", SPECIAL, 8445, SimpleNamespace(server_context=lambda: demanding)),
    ):
        yield


@given(over_tls("secure"), to("plain", 8443))
async def test_protocol(case, tls_backends):
    assert [await case.answer("/secure"), await case.answer("/plain")] == ["tls", 502]


@given(backend(path="/base/"), ingress())
async def test_path(case):
    assert (await case.seen("/x"))["path"] == "/base/x"


@given(backend(host_header="inner.test"), ingress(preserve_host="false"))
async def test_host_header(case):
    assert (await case.seen())["headers"]["host"].partition(":")[0] == "inner.test"


@given(backend(read_timeout="50", retries="0"), ingress())
async def test_read_timeout(case):
    assert await case.answer("/?delay=30") == 504


@given(to("deaf", connect_timeout="50", retries="0"))
async def test_connect_timeout(case):
    # With its backlog full, a listener leaves new connections unanswered.
    with socket.create_server((SPECIAL, 8080), backlog=0), socket.create_connection((SPECIAL, 8080)):
        assert await case.answer("/deaf", timeout=30) == 504


@given(to("full", write_timeout="50", retries="0"))
async def test_write_timeout(case):
    with socket.create_server((SPECIAL, 8080)) as never_read:
        never_read.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        assert await case.answer("/full", method="POST", content=bytes(16 * 2**20), timeout=30) == 504


@given(to("twice", retries="2"))
async def test_retries(case):
    attempts = []

    async def hang_up(reader, writer):
        attempts.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(hang_up, SPECIAL, 8080):
        assert await case.answer("/twice") == 502
    assert len(attempts) == 3


@given(
    m.tls_secret("client", "kong.test"),
    over_tls("with", 8445, client_cert="client"),
    over_tls("without", 8445),
)
async def test_client_cert(case, tls_backends):
    assert [await case.answer("/with"), await case.answer("/without")] == ["mutual", 502]


@given(
    m.secret("ours", {"cert": CA_PEM, "id": CA_ID}, labels={"konghq.com/ca-cert": "true"}),
    m.resource("v1", "ConfigMap", "ours", data={"ca.crt": CA_PEM}),
    m.secret("other", {"ca.crt": trustme.CA().cert_pem.bytes().decode()}),
    over_tls("secret", tls_verify="true", ca_certificates_secrets="other, ours"),
    over_tls("configmap", tls_verify="true", ca_certificates_configmaps="ours"),
    over_tls("other", tls_verify="true", ca_certificates_secrets="other"),
    over_tls("unchecked", tls_verify="false", ca_certificates_secrets="other"),
    over_tls("shallow", 8444, tls_verify="true", ca_certificates_secrets="ours", tls_verify_depth="1"),
    over_tls("deep", 8444, tls_verify="true", ca_certificates_secrets="ours", tls_verify_depth="2"),
)
async def test_tls_verify_with_its_depth_and_ca_certificates(case, tls_backends):
    names = "secret", "configmap", "other", "unchecked", "shallow", "deep"
    assert [await case.answer(f"/{name}") for name in names] == ["tls", "tls", 502, "tls", 502, "distant"]
    assert (await case.entity(f"/ca_certificates/{CA_ID}"))["cert"] == CA_PEM


@given(
    backend(),
    ingress("open"),
    to("protocol", protocol="htps"),
    to("path", path="no-slash"),
    over_tls("tls-verify", tls_verify="yes"),
    over_tls("ca-certificates-secrets", tls_verify="true", ca_certificates_secrets="absent"),
)
async def test_a_guard_that_cannot_be_used_closes_the_routes_to_the_service(case):
    for name in ("protocol", "path", "tls-verify", "ca-certificates-secrets"):
        assert await case.answer(f"/{name}") == 500
        assert f"konghq.com/{name} of Service {case.namespace}/{name}" in case.problems(name)


@given(
    m.service(
        "a", [m.port("http", 8080)], "by-name", annotations={"ingress.kubernetes.io/service-upstream": "true"}
    ),
    m.endpoint_slice("a", [ADDRESSES["a"]], namespace="by-name"),
    m.ingress("web", "a", "by-name.test", port=8080, namespace="by-name"),
)
async def test_service_upstream(case):
    assert await case.answer(host="by-name.test") == "c"


def pods(policy, *addresses):
    return [
        *m.backend("pods", *addresses, annotations={"konghq.com/upstream-policy": policy}),
        ingress(to="pods"),
    ]


@given(
    upstream_policy("by-user", algorithm="consistent-hashing", hashOn={"header": "x-user"}),
    pods("by-user", *ADDRESSES.values()),
)
async def test_upstream_policy_hashing(case):
    assert len({await case.answer(headers={"X-User": "one"}) for _ in range(6)}) == 1
    assert len({await case.answer(headers={"X-User": f"user-{n}"}) for n in range(12)}) > 1


@given(
    upstream_policy(
        "wary", healthchecks={"passive": {"unhealthy": {"httpFailures": 1, "httpStatuses": [500]}}}
    ),
    pods("wary", ADDRESSES["a"]),
)
async def test_upstream_policy_health_checks(case):
    async def is_taken_out():
        return await case.answer("/?status=500") == 503

    assert await case.answer() == "a"
    await eventually(is_taken_out)


@given(backend(override="legacy", retries="many", upstream_policy="absent"), ingress())
async def test_settings_that_guard_nothing_are_reported_and_left_out(case):
    assert await case.answer() == "a"
    for cause in ("konghq.com/override", "konghq.com/retries", "absent does not exist"):
        assert cause in case.problems("web")
