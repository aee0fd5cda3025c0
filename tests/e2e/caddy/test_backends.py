from collections import Counter
from types import SimpleNamespace

import grpc
import pytest

from controlplane.model.tls import CaCertificate
from tests.support.caddy_entities import ORIGIN, ask, backend, route, serve
from tests.support.sandbox import network, pki
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.waiting import eventually


async def tally(caddy, count, target="/", **options):
    answers = [await ask(caddy, target, "t.test", **options) for _ in range(count)]
    return Counter(answer.json()["name"] if answer.body else answer.status for answer in answers)


def nobody():
    return SimpleNamespace(address=network.address(), port=8080)


async def test_weights_hold_over_a_few_requests(caddy, a, b):
    await serve(caddy, route("t.test"), backend("a", a, b, nobody(), weights=[30001, 10000, 0], retries=0))
    assert await tally(caddy, 8) == {"a": 6, "b": 2}


async def test_a_refused_connection_is_retried_elsewhere(caddy, a):
    await serve(caddy, route("t.test", timeout_ms=60_000), backend("a", a, nobody()))
    assert await tally(caddy, 4, method="POST") == {"a": 4}


async def test_no_route_reaches_the_admin_api(caddy):
    own_admin = SimpleNamespace(address=caddy.address, port=caddy.admin_port)
    await serve(caddy, route("t.test"), backend("a", own_admin))
    assert await tally(caddy, 1, "/config/") == {503: 1}


async def test_an_ipv6_endpoint(caddy):
    async with Echo("six", address=network.address6()) as six:
        await serve(caddy, route("t.test"), backend("a", six))
        assert await tally(caddy, 1) == {"six": 1}


@pytest.mark.parametrize(
    ("policy", "request_with"),
    [
        ({"hash_on": "header", "hash_on_header": "x-user"}, lambda key: {"headers": [("X-User", key)]}),
        ({"hash_on": "cookie", "hash_on_cookie": "id"}, lambda key: {"headers": [("Cookie", f"id={key}")]}),
        ({"hash_on": "path"}, lambda key: {"target": f"/{key}"}),
        (
            {
                "hash_on": "header",
                "hash_on_header": "x",
                "hash_fallback": "query_arg",
                "hash_fallback_query_arg": "q",
            },
            lambda key: {"target": f"/?q={key}"},
        ),
    ],
)
async def test_hashing_keeps_a_key_on_one_endpoint(caddy, a, b, policy, request_with):
    await serve(
        caddy, route("t.test"), backend("a", a, b, balancing={"algorithm": "consistent-hashing", **policy})
    )
    reached = {tuple(await tally(caddy, 2, **request_with(key))) for key in range(24)}
    assert reached == {("a",), ("b",)}


async def test_a_missing_cookie_is_issued(caddy, a, b):
    await serve(
        caddy, route("t.test"), backend("a", a, b, balancing={"hash_on": "cookie", "hash_on_cookie": "id"})
    )
    first = await ask(caddy, "/", "t.test")
    cookie = [("Cookie", first.headers["set-cookie"].partition(";")[0])]
    assert "fleetgate-hash" not in first.json()["headers"]
    assert await tally(caddy, 6, headers=cookie) == {first.json()["name"]: 6}
    assert "set-cookie" not in (await ask(caddy, "/", "t.test", headers=cookie)).headers


@pytest.mark.parametrize(
    "checks",
    [
        {"active": {"http_path": "/up?x=1", "healthy": {"interval": 1}, "unhealthy": {"tcp_failures": 1}}},
        {"passive": {"unhealthy": {"tcp_failures": 1}}},
    ],
)
async def test_health_checks_take_an_endpoint_out(caddy, a, checks):
    await serve(
        caddy, route("t.test"), backend("a", a, nobody(), retries=0, balancing={"healthchecks": checks})
    )

    async def only_the_healthy_one_is_asked():
        return await tally(caddy, 4) == {"a": 4}

    await eventually(only_the_healthy_one_is_asked)


async def test_tls_to_a_backend(caddy):
    authority = CaCertificate("ca", ORIGIN, pki.ca_file().read_text())
    verified = {"tls_verify": True, "ca_certificates": ("ca",)}
    cases = {
        "unverified": ({}, 200),
        "named": (verified | {"tls_server_name": "backend.test"}, 200),
        "backend": (verified, 200),
        "other": (verified, 502),
        "misnamed": (verified | {"tls_server_name": "other.test"}, 502),
        "untrusted": ({"tls_verify": True, "tls_server_name": "backend.test"}, 502),
        "lost": ({"tls_verify": True, "ca_certificates": ("absent",)}, 500),
        "mutual": ({"client_certificate": "mine"}, 500),
    }
    async with Echo("tls", tls=pki.issue("backend.test")) as echo:
        services = (backend(name, echo, protocol="https", **fields) for name, (fields, _) in cases.items())
        await serve(caddy, authority, *services, [route(f"{name}.test", "/", name) for name in cases])
        for name, (_, status) in cases.items():
            answer = await ask(caddy, "/", f"{name}.test")
            assert answer.status == status, name
            assert status != 200 or answer.json()["headers"]["host"] == f"{name}.test"


@pytest.mark.parametrize("protocol", ["grpc", "h2c", "grpcs"])
async def test_grpc_streams_both_ways(caddy, protocol):
    async def shout(requests, context):
        async for request in requests:
            yield request.upper()

    at, server = nobody(), grpc.aio.server()
    methods = {"Shout": grpc.stream_stream_rpc_method_handler(shout)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", methods)])
    if protocol == "grpcs":
        issued = pki.issue("backend.test")
        credentials = grpc.ssl_server_credentials([(issued.key_pem.encode(), issued.cert_pem.encode())])
        server.add_secure_port(f"{at.address}:{at.port}", credentials)
    else:
        server.add_insecure_port(f"{at.address}:{at.port}")
    await server.start()
    await serve(caddy, route(None, "/Echo", grpc=True), backend("a", at, protocol=protocol))
    try:
        async with grpc.aio.insecure_channel(
            f"{caddy.address}:8000", [("grpc.enable_http_proxy", 0)]
        ) as channel:
            call = channel.stream_stream("/Echo/Shout")(timeout=60)
            for word in (b"one", b"two"):
                await call.write(word)
                assert await call.read() == word.upper()
            await call.done_writing()
            assert await call.code() == grpc.StatusCode.OK
    finally:
        await server.stop(None)
