"""A listener's port is the connection's, whatever the Host header and `port_maps` say."""

import asyncio
from contextlib import closing

import pytest

from tests.support.gateway_api import PUBLISHED, Translated, route, to
from tests.support.sandbox import manifests as m

# The number that clients dial for the second socket is the first one's.
SOCKETS = {80: 8000, 8000: 8080, 443: 8443}
NAMED = ("", ":80", ":8000", ":8080", ":30080")


def on(port, name, service=None, hostnames=("a.test",), **meta):
    parents = [{"name": "gw", "port": port}]
    return route("HTTPRoute", name, to(service or name), parents=parents, hostnames=hostnames, **meta)


async def serve(served, *routes):
    """Returns the objects that are warned."""
    listeners = [m.listener("a", 80), m.listener("b", 8000), m.listener("c", 443, "HTTPS", secret="cert")]
    ports = [{"name": f"p{port}", "port": port, "targetPort": target} for port, target in SOCKETS.items()]
    translated = Translated(
        [m.gateway(listeners=listeners), m.service("proxy", ports), m.tls_secret("cert", "a.test")],
        [
            m.backend(name, served.echo, annotations={"konghq.com/path": f"/{name}"})
            for name in ("pub", "inner")
        ],
        routes,
        dialect=served.dialect,
        default_fleet=PUBLISHED,
    )
    await served.load()
    await served.change(*translated.entities(object))
    return {key.name for key, each in translated.build.outcomes.items() if each.problems}


async def answers(served, socket):
    replies = [
        await served.request(host=f"a.test{named}", port=socket, tls=socket == 8443) for named in NAMED
    ]
    return {each.json()["path"].strip("/") if each.is_success else each.status_code for each in replies}


@pytest.mark.parametrize("hostnames", [["a.test"], ["*.test"], []], ids=["host", "wildcard", "any"])
@pytest.mark.parametrize("port", [80, 8000])
async def test_a_route_is_served_on_its_socket_and_no_other(served, port, hostnames):
    assert await serve(served, on(port, "pub", hostnames=hostnames)) == set()
    for socket in SOCKETS.values():
        assert await answers(served, socket) == {"pub" if socket == SOCKETS[port] else 404}


@pytest.mark.parametrize("hostnames", [["a.test"], []], ids=["host", "any"])
async def test_two_ports_have_the_same_host_and_path(served, hostnames):
    warned = await serve(served, on(80, "pub", hostnames=hostnames), on(8000, "inner", hostnames=hostnames))
    router = served.dialect.router
    is_exact = router == "expressions" or (router == "traditional_compatible" and hostnames)
    assert await answers(served, 8000) == {"pub"}
    assert (await answers(served, 8080), warned) == (
        ({"inner"}, set()) if is_exact else ({404}, {"pub", "inner"})
    )


@pytest.mark.parametrize("host", [None, "[::1]", "[::1]:8000", "a.test:8e3", "a.test:8000:8000", "a.test:"])
async def test_a_host_that_is_odd_or_missing_stays_on_its_socket(served, host):
    async def status(socket):
        reader, writer = await asyncio.open_connection(served.kong.address, socket)
        with closing(writer):
            writer.write(("GET / HTTP/1.0\r\n" + f"Host: {host}\r\n" * bool(host) + "\r\n").encode())
            return int((await reader.read()).split()[1])

    await serve(served, on(80, "pub", hostnames=[]))
    assert [await status(socket) for socket in (8000, 8080)] == [200, 404]


async def test_a_retry_keeps_a_rewritten_host(served):
    rewrite = {"type": "URLRewrite", "urlRewrite": {"hostname": "inside.test"}}
    rule = to("pub", filters=[rewrite], retry={"codes": [503], "attempts": 1})
    await serve(served, route("HTTPRoute", "pub", rule, parents=[{"name": "gw", "port": 80}]))
    reply = await served.request("/?status=503", host="a.test:8000")
    assert (reply.status_code, reply.json()["headers"]["host"]) == (503, "inside.test")


@pytest.mark.parametrize("annotations", [None, {"konghq.com/response-buffering": "false"}])
async def test_the_backend_gets_the_host_and_port_that_it_would_anyway(served, annotations):
    await serve(served, on(80, "pub", annotations=annotations))
    for named in NAMED:
        headers = (await served.seen(host=f"a.test{named}"))["headers"]
        assert (headers["host"], headers["x-forwarded-port"]) == (f"a.test{named}", "80")
