"""BackendTLSPolicy, where the plugin keeps the client's Host."""

import socket
import ssl

import grpc
import pytest

from tests.support.filters import under
from tests.support.gateway_api import BACKEND_CA, backend_tls_policy, route, to, with_spec
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki
from tests.support.sandbox.echo import Echo

URI = "spiffe://cluster.test/a"


class Watching:
    """An identity whose server notes each SNI, and may demand a client's certificate."""

    def __init__(self, *names, demands_client=False):
        self.asked_for, self.context = [], pki.issue(*names).server_context()
        self.context.sni_callback = lambda _socket, name, _context: self.asked_for.append(name)
        if demands_client:
            pki.CA.configure_trust(self.context)
            self.context.verify_mode = ssl.CERT_REQUIRED

    def server_context(self):
        return self.context


def policy_of(service, hostname="a.test", names=()):
    alt_names = [
        {"type": "URI", "uri": name} if "/" in name else {"type": "Hostname", "hostname": name}
        for name in names
    ]
    policy = backend_tls_policy(service, hostname, subjectAltNames=alt_names)
    return with_spec(policy, targetRefs=[{"group": "", "kind": "Service", "name": service}])


async def test_the_backend_gets_the_policys_name_in_tls_and_the_clients_in_http(site):
    identity = Watching("a.test")
    backend = m.backend("a", await site.start(Echo("a", tls=identity)), network.address())
    await site.serve(backend, BACKEND_CA, policy_of("a"), m.httproute("web", "a"))

    assert {each.json()["headers"]["host"] for each in await site.replies(4)} == {"public.test"}
    assert identity.asked_for == ["a.test"]


async def test_each_policy_verifies_for_itself_though_they_share_a_pod(site):
    echo = await site.start(Echo("a", tls=pki.issue("a.test", "*.pods.test", URI)))
    policies = {
        "host": ("a.test", [], "a"),
        "uri": ("a.test", ["spiffe://cluster.test/b", URI], "a"),
        "dns": ("a.test", ["one.pods.test"], "a"),
        "other-host": ("b.test", [], 502),
        "other-uri": ("a.test", [f"{URI}/b"], 502),
        "other-dns": ("a.test", ["one.two.pods.test"], 502),
    }
    await site.serve(
        [[m.backend(name, echo), policy_of(name, *policy[:2])] for name, policy in policies.items()],
        BACKEND_CA,
        route("HTTPRoute", "web", *(to(name, matches=under(f"/{name}")) for name in policies)),
    )

    answers = {name: set(await site.answers(2, f"/{name}")) for name in policies}

    assert answers == {name: {policy[2]} for name, policy in policies.items()}
    assert echo.hits == 6


async def test_only_endpoints_with_the_right_name_and_issuer_get_requests(site):
    identities = {
        "right": pki.issue("a.test", URI),
        "unnamed": pki.issue("a.test"),
        "foreign": pki.issue("a.test", URI, ca=pki.USER_CA),
    }
    servers = [await site.start(Echo(name, tls=identity)) for name, identity in identities.items()]
    await site.serve(
        m.backend("a", *servers), BACKEND_CA, policy_of("a", names=[URI]), m.httproute("web", "a")
    )

    assert await site.answers(6) == {"right": 6}

    # nginx's own connection is checked too, not only the plugin's first look.
    await servers[0].stop()
    impostor = await site.start(Echo("impostor", servers[0].address, tls=identities["unnamed"]))
    assert (await site.answers(3), impostor.hits) == ({502: 3}, 0)


@pytest.mark.parametrize("names", [[], [URI]], ids=["hostname", "subjectAltNames"])
async def test_the_gateways_client_certificate_is_shown(site, names):
    echo = await site.start(Echo("a", tls=Watching("a.test", URI, demands_client=True)))
    objects = [m.backend("a", echo), BACKEND_CA, policy_of("a", names=names), m.httproute("web", "a")]
    gateway = m.gateway(listeners=[m.listener(port=site.kong.http_port)])
    showing = with_spec(gateway, tls={"backend": {"clientCertificateRef": {"name": "client"}}})

    await site.serve(objects, m.tls_secret("client", "client.test"), gateway=showing)
    assert await site.answers(2) == {"a": 2}

    await site.serve(objects)
    assert await site.answers(2) == {502: 2}


async def test_a_grpc_backend_is_verified(site):
    async def answer(request, _context):
        return request

    identity, address = pki.issue("a.test"), network.address()
    handler = grpc.method_handlers_generic_handler("a.B", {"C": grpc.unary_unary_rpc_method_handler(answer)})
    server = grpc.aio.server(handlers=[handler])
    pair = (identity.key_pem.encode(), identity.cert_pem.encode())
    server.add_secure_port(f"{address}:8080", grpc.ssl_server_credentials([pair]))
    await server.start()
    listener = m.listener("tls", site.kong.https_port, "HTTPS", "public.test", "public")

    async def call(hostname):
        await site.serve(
            [
                m.backend("a", address),
                BACKEND_CA,
                policy_of("a", hostname),
                m.tls_secret("public", "public.test"),
            ],
            route("GRPCRoute", "rpc", to("a")),
            gateway=m.gateway(listeners=[listener]),
        )
        trust = grpc.ssl_channel_credentials(pki.CA.cert_pem.bytes())
        options = [("grpc.ssl_target_name_override", "public.test")]
        async with grpc.aio.secure_channel(
            f"{site.kong.address}:{site.kong.https_port}", trust, options
        ) as channel:
            return await channel.unary_unary("/a.B/C")(b"hello", timeout=10)

    try:
        assert await call("a.test") == b"hello"
        with pytest.raises(grpc.aio.AioRpcError):
            await call("other.test")
    finally:
        await server.stop(None)


async def test_an_endpoint_that_never_shakes_hands_is_passed_over(site):
    silent, right = network.address(), await site.start(Echo("a", tls=pki.issue("a.test", URI)))
    with socket.create_server((silent, 8080)):
        backend = m.backend("a", right, silent)
        await site.serve(backend, BACKEND_CA, policy_of("a", names=[URI]), m.httproute("web", "a"))

        assert await site.answers(2) == {"a": 2}
