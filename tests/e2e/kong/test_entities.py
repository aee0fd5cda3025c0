"""Consumers, TLS, gRPC and streams through a real Kong."""

import asyncio
import socket
import uuid

import grpc
import pytest

from controlplane.model.origin import Sensitive
from controlplane.model.plugins import Consumer, Vault
from controlplane.model.routes import StreamRoute
from controlplane.model.tls import CaCertificate, Certificate, Sni
from tests.support.kong_entities import backend, credential, origin, plugin, route
from tests.support.kong_versions import skip_before
from tests.support.sandbox import network, pki
from tests.support.sandbox.echo import Echo, StreamEcho
from tests.support.sandbox.waiting import eventually


def certificate(issued):
    chain, key = (
        text.decode() if isinstance(text, bytes) else text for text in (issued.cert_pem, issued.key_pem)
    )
    return Certificate(str(uuid.uuid4()), origin("tls", "Secret"), chain, Sensitive(key))


async def test_consumers_credentials_and_plugins_limited_to_them(served):
    credentials = (
        credential("key-auth", key="k1"),
        credential("basic-auth", username="ann", password="pw"),
        credential("acl", group="staff"),
        credential("hmac-auth", username="ann", secret="s"),
        credential("jwt", key="iss", algorithm="HS256", secret="s"),
        credential("oauth2", name="app", client_id="c", client_secret="s", redirect_uris=["http://a.test/"]),
    )
    refuse = {"status_code": 402}
    limited = [
        plugin("request-termination", refuse, consumer=name, instance_name="no") for name in ("bob", "gone")
    ]
    await served.load(
        Consumer("ann", origin("ann", "KongConsumer"), "ann", "", credentials),
        Consumer("bob", origin("bob", "KongConsumer"), "", "bob", (credential("key-auth", key="k2"),)),
        Vault("mine", origin("vault", "KongVault"), "env", '{"prefix":"MINE_"}'),
        route("key", plugins=(plugin("key-auth"), *limited)),
        route("basic", "b.test", plugins=(plugin("basic-auth"), plugin("acl", {"allow": ["staff"]}))),
    )
    assert [await served.winner(headers={"apikey": key}) for key in ("k1", "k2", "k3")] == ["key", 402, 401]
    assert (await served.seen(host="b.test", auth=("ann", "pw")))["headers"]["x-consumer-username"] == "ann"
    assert (await served.kong.admin.get("/vaults/mine")).json()["config"]["prefix"] == "MINE_"


async def test_certificates_by_server_name(served):
    names = {"a.test": "a.test", "*.b.test": "x.b.test", "*": "other.test"}
    certificates = {sni: certificate(pki.issue(asked)) for sni, asked in names.items()}
    await served.load(
        route("r", None),
        *certificates.values(),
        *(Sni(sni, each.name) for sni, each in certificates.items()),
        Sni("orphan.test", str(uuid.uuid4())),
    )
    assert [await served.winner(host=name, tls=True, verify=True) for name in names.values()] == ["r"] * 3


async def test_a_backends_certificate_is_verified(served):
    authority = CaCertificate(str(uuid.uuid4()), origin("ca", "ConfigMap"), pki.CA.cert_pem.bytes().decode())
    client = certificate(pki.issue("client.test"))
    tls = {"tls_verify": True, "ca_certificates": (authority.name,), "client_certificate": client.name}
    async with Echo("secure", tls=pki.issue("a.test")) as secure:
        service = backend("secure", secure, protocol="https", **tls)
        await served.load(authority, client, *service, route("r", None, service="secure"))
        assert [await served.winner(host=host) for host in ("a.test", "b.test")] == ["r", 502]


@pytest.mark.parametrize("protocol", ["grpc", "h2c"])
async def test_grpc_and_h2c(served, protocol):
    skip_before(3, 6, "gRPC beside HTTP/1 on a plain port")

    async def shout(request, _context):
        return request.upper()

    class Listening:
        address, port = network.address(), 50051

    methods = {"Shout": grpc.unary_unary_rpc_method_handler(shout)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("test.Echo", methods)])
    server.add_insecure_port(f"{Listening.address}:{Listening.port}")
    await server.start()
    try:
        await served.load(
            *backend("h2", Listening, protocol=protocol, path="/"),
            route("r", None, "/test.Echo/Shout", "exact", service="h2", grpc=protocol == "grpc"),
            route("closed", None, "/test.Echo", grpc=True).closed(),
        )
        async with grpc.aio.insecure_channel(f"{served.kong.address}:8000") as channel:
            assert await channel.unary_unary("/test.Echo/Shout")(b"hi") == b"HI"
            assert await channel.unary_unary("/test.Echo/Other")(b"hi").code() is grpc.StatusCode.UNAVAILABLE
            unmatched = "NOT_FOUND" if served.dialect.router == "traditional" else "UNIMPLEMENTED"
            assert (await channel.unary_unary("/other.Echo/Shout")(b"hi").code()).name == unmatched
    finally:
        await server.stop(None)


async def test_stream_routes(served):
    def stream(name, protocol, port, service, *snis, rank=0):
        return StreamRoute(name, origin(name, "TCPRoute"), protocol, (rank,), service, (port,), snis)

    async def over_tcp(port, server_name=None):
        tls = {"ssl": pki.unverified_context(), "server_hostname": server_name} if server_name else {}
        reader, writer = await asyncio.open_connection(served.kong.address, port, **tls)
        writer.write(b"hi")
        answer = await reader.read(100)
        writer.transport.abort()
        return answer

    async def over_udp():
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.setblocking(False)
            client.sendto(b"hi", (served.kong.address, 9000))
            return await asyncio.wait_for(asyncio.get_running_loop().sock_recv(client, 100), 30)

    async with (
        StreamEcho("a") as a,
        StreamEcho("b") as b,
        StreamEcho("own", tls=pki.issue("own.test")) as own,
    ):
        # The traditional routers cannot tell TCP from UDP on one port.
        tcp_port = 9001 if served.is_traditional else 9000
        await served.load(
            *backend("a", a, protocol="tcp"),
            *backend("b", b, protocol="udp"),
            *backend("own", own, protocol="tcp"),
            stream("tcp", "tcp", tcp_port, "a"),
            stream("udp", "udp", 9000, "b"),
            stream("tls", "tls", 9443, "a", "ends.test"),
            stream("through", "tls_passthrough", 9443, "own", "own.test"),
        )

        async def tcp_is_served():
            return await over_tcp(tcp_port) == b"a:hi"

        await eventually(tcp_is_served)
        assert await over_udp() == b"b:hi"
        assert await over_tcp(9443, "ends.test") == b"a:hi"
        assert await over_tcp(9443, "own.test") == b"own:hi"
