"""Each annotation of an Ingress, by its effect on real requests."""

import asyncio

import grpc
import httpx
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tests.support.ingress_cases import given
from tests.support.kong_versions import skip_before
from tests.support.objects import ADDRESSES, HOST, backend, ingress, older, plugin, regex_ingress, stamp
from tests.support.sandbox.waiting import eventually

BACKENDS = [backend(name) for name in ADDRESSES]
SPECIAL = "192.0.2.110"
FORCE_SSL = {"ingress.kubernetes.io/force-ssl-redirect": "true"}


@given(BACKENDS, ingress("on", "/on", strip_path="True"), ingress("off", "/off"))
async def test_strip_path(case):
    paths = [(await case.seen(path))["path"] for path in ("/on", "/on/", "/on/x/y?q=1", "/off/x")]
    assert paths == ["/", "/", "/x/y?q=1", "/off/x"]


@given(BACKENDS, ingress("on", "/on"), ingress("off", "/off", preserve_host="false"))
async def test_preserve_host(case):
    assert (await case.seen("/on"))["headers"]["host"] == case.host
    assert (await case.seen("/off"))["headers"]["host"] == f"{ADDRESSES['a']}:8080"


@given(BACKENDS, ingress("on", "/on"), ingress("off", "/off", request_buffering="false"))
async def test_request_buffering(case, echoes):
    async def chunks(is_time_for_more):
        yield b"first"
        await eventually(is_time_for_more)
        yield b"second"

    hits = echoes["a"].hits
    streamed = await case.seen("/off", method="POST", content=chunks(lambda: echoes["a"].hits > hits))
    buffered = await case.seen("/on", method="POST", content=chunks(lambda: True))
    assert streamed["headers"]["transfer-encoding"] == "chunked"
    assert buffered["headers"]["content-length"] == "11"


@given(
    backend("slow", SPECIAL),
    ingress("on", "/on", to="slow"),
    ingress("off", "/off", to="slow", response_buffering="false"),
)
async def test_response_buffering(case):
    async def send_half(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nhalf")
        await reader.read()
        writer.close()

    async def first_bytes(path, patience):
        url = f"http://{case.kong.address}:{case.kong.http_port}{path}"
        async with (
            httpx.AsyncClient(timeout=httpx.Timeout(30, read=patience), verify=False) as client,
            client.stream("GET", url, headers={"Host": case.host}) as response,
        ):
            return await anext(response.aiter_raw())

    async with await asyncio.start_server(send_half, SPECIAL, 8080):
        assert await first_bytes("/off", 30) == b"half"
        with pytest.raises(httpx.ReadTimeout):
            await first_bytes("/on", 0.2)


@given(BACKENDS, ingress("open", to="b"), ingress("secure", "/secure", protocols="https"))
async def test_protocols_https_refuses_plain_http_rather_than_pass_it_on(case):
    assert await case.answer("/secure", tls=True) == "a"
    assert await case.answer("/secure") == 426


@given(backend("rpc", SPECIAL, 9090, protocol="grpc"), ingress(to="rpc", protocols="grpc, grpcs"))
async def test_protocols_grpc(case):
    skip_before(3, 6, "gRPC beside HTTP/1 on a plain port")
    server = grpc.aio.server()
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    server.add_insecure_port(f"{SPECIAL}:9090")
    await server.start()
    try:
        options = [("grpc.default_authority", case.host), ("grpc.enable_http_proxy", 0)]
        async with grpc.aio.insecure_channel(
            f"{case.kong.address}:{case.kong.http_port}", options
        ) as channel:
            reply = await health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(), timeout=30
            )
    finally:
        await server.stop(None)
    assert reply.status == health_pb2.HealthCheckResponse.SERVING


@given(BACKENDS, ingress(protocols="https", https_redirect_status_code="308"))
async def test_https_redirect_status_code(case):
    response = await case.request("/x?q=1")
    assert (response.status_code, response.headers["location"]) == (308, f"https://{case.host}/x?q=1")


@given(
    BACKENDS, ingress(**FORCE_SSL), ingress("moved", "/moved", https_redirect_status_code="301", **FORCE_SSL)
)
async def test_force_ssl_redirect(case):
    assert [await case.answer("/"), await case.answer("/moved"), await case.answer(tls=True)] == [
        302,
        301,
        "a",
    ]


@given(BACKENDS, ingress(methods="get, Post"))
async def test_methods(case):
    assert [await case.answer(method=method) for method in ("GET", "POST", "DELETE")] == ["a", "a", 404]


@given(BACKENDS, ingress(snis=HOST, protocols="https", host_aliases=f"other.{HOST}"))
async def test_snis(case):
    assert await case.answer(tls=True) == "a"
    assert await case.answer(tls=True, host=f"other.{HOST}") == 404


@given(
    BACKENDS,
    ingress(host_aliases=f"alias.{HOST}, *.wild.{HOST}"),
    ingress("hostless", "/narrowed", to="b", host=None, host_aliases=f"only.{HOST}"),
)
async def test_host_aliases(case):
    hosts = HOST, f"alias.{HOST}", f"x.y.wild.{HOST}", f"other.{HOST}", f"only.{HOST}"
    assert [await case.answer("/narrowed", host=host) for host in hosts] == ["a", "a", "a", 404, "b"]


@given(
    BACKENDS,
    older(ingress("plain")),
    ingress("listed", to="b", **{"headers.X-Tier": "gold, silver"}),
    ingress("pattern", to="c", **{"headers.x-version": "~*^v[0-9]+$"}),
)
async def test_headers(case):
    sent = {"X-Tier": "silver"}, {"X-Tier": "tin"}, {"X-Version": "v12"}, {"X-Version": "v12b"}, {}
    assert [await case.answer(headers=headers) for headers in sent] == ["b", "a", "c", "a", "a"]


@given(BACKENDS, ingress(headers_separator=";", **{"headers.x-list": "a,b;c"}))
async def test_headers_separator(case):
    assert [await case.answer(headers={"X-List": text}) for text in ("a,b", "c", "a")] == ["a", "a", 404]


@given(
    BACKENDS,
    older(regex_ingress("long", "/item/[0-9]+$")),
    regex_ingress("short", "/.*", to="b", regex_priority="5"),
)
async def test_regex_priority(case):
    assert await case.answer("/item/1") == "b"


@given(BACKENDS, ingress("web", "/@/n/[0-9]+$", "ImplementationSpecific", regex_prefix="/@"))
async def test_regex_prefix(case):
    assert [await case.answer(path) for path in ("/n/1", "/n/x")] == ["a", 404]


@given(
    backend(path="/base"),
    ingress("v0", "/v0", "ImplementationSpecific", strip_path="true"),
    ingress("v1", "/v1", "ImplementationSpecific", strip_path="true", path_handling="v1"),
)
async def test_path_handling(case):
    assert (await case.seen("/v0x"))["path"] == "/base/x"
    # Kong has dropped v1 from its newer routers.
    assert (await case.seen("/v1x"))["path"] == (
        "/basex" if case.kong.flavour == "traditional" else "/base/x"
    )


@given(
    BACKENDS,
    plugin("stamp", "request-transformer", stamp("kept")),
    regex_ingress("groups", r"/old/(\w+)/(\w+)", rewrite="/new/$2/$1", plugins="stamp"),
    ingress("fixed", "/fixed", rewrite=r"/cost/\$5"),
    ingress("code", "/code", rewrite=r"/\$(1+1)"),
    ingress("groupless", "/groupless", rewrite="/$1"),
)
async def test_rewrite(case):
    seen = await case.seen("/old/x/y?q=1")
    assert (seen["path"], seen["headers"]["x-stamp"]) == ("/new/y/x?q=1", "kept")
    assert (await case.seen("/fixed/x"))["path"] in ("/cost/$5", "/cost/%245")
    assert (await case.seen("/code"))["path"] in ("/$(1+1)", "/%24(1+1)", "/%24%281%2B1%29")
    assert await case.answer("/groupless") == 500


@given(backend(tags="tier-1"), ingress(tags="team-a, on call, not/this, k8s-name:another"))
async def test_tags_and_kics_names(case):
    route = await case.entity(f"/routes/{case.namespace}.web.a.{case.host}.80")
    service = await case.entity(f"/services/{case.namespace}.a.80")
    assert [tag for tag in route["tags"] if not tag.startswith("k8s-")] == ["team-a", "on call"]
    assert [tag for tag in route["tags"] if tag.startswith("k8s-name:")] == ["k8s-name:web"]
    assert {"k8s-kind:Service", "tier-1"} <= set(service["tags"])
    assert service["host"] == f"a.{case.namespace}.80.svc"
    assert "'not/this'" in case.problems("web")


BAD_GUARDS = {
    "protocols": "htps",
    "methods": "GET;POST",
    "snis": "not a name",
    "headers.x-key": "~*(unclosed",
    "rewrite": "/$x",
    "ingress.kubernetes.io/force-ssl-redirect": "yes",
}


@given(
    BACKENDS,
    ingress("open"),
    [ingress(f"bad-{n}", f"/{n}", **{name: text}) for n, (name, text) in enumerate(BAD_GUARDS.items())],
)
async def test_a_guard_that_cannot_be_read_closes_its_route(case):
    for number, name in enumerate(BAD_GUARDS):
        assert await case.answer(f"/{number}") == 500, name
        assert name in case.problems(f"bad-{number}")


@given(BACKENDS, ingress("web", "/x", strip_path="yes", methods="", plugin="auth"))
async def test_any_other_annotation_that_cannot_be_read_is_reported_and_left_out(case):
    assert (await case.seen("/x/y"))["path"] == "/x/y"
    assert "konghq.com/strip-path is 'yes', but must be true or false" in case.problems("web")
    assert "did you mean konghq.com/plugins?" in case.problems("web")
