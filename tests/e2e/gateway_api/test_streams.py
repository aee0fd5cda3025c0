import asyncio
import socket

import pytest

from tests.support.gateway_api import route, stream_ingress, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.echo import StreamEcho
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.waiting import eventually


def stream_backend(echo):
    ports = [m.port(protocol.lower(), 80, echo.port, protocol) for protocol in ("TCP", "UDP")]
    pod_ports = [{"name": each["name"], "port": echo.port, "protocol": each["protocol"]} for each in ports]
    return [m.service(echo.name, ports), m.endpoint_slice(echo.name, [echo], ports=pod_ports)]


async def over_tcp(kong, port, server_name=None):
    context = pki.client_context() if server_name else None
    reader, writer = await asyncio.open_connection(
        kong.address, port, ssl=context, server_hostname=server_name
    )
    try:
        writer.write(b"hi")
        return await asyncio.wait_for(reader.read(100), 10)
    except ConnectionResetError:
        return b""
    finally:
        writer.transport.abort()


async def over_udp(kong, port):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setblocking(False)
        client.sendto(b"hi", (kong.address, port))
        return await asyncio.wait_for(asyncio.get_running_loop().sock_recv(client, 100), 2)


@pytest.mark.parametrize("flavour", ["expressions", "traditional"])
async def test_every_kind_of_stream_reaches_its_backend(flavour, kube, start_kong, start_fleetgate):
    kong = await start_kong(
        flavour, stream={"tcp": [9000, 9001, 9002], "tls": [9443, 9444], "udp": [9998, 9999]}
    )
    listeners = [
        m.listener("tcp", 5000, "TCP"),
        m.listener("dead", 5002, "TCP"),
        m.listener("udp", 53, "UDP"),
        m.listener("ends", 6443, "TLS", "ends.test", secret="ends"),
        m.listener("passes", 6443, "TLS", "passes.test", tls={"mode": "Passthrough"}),
    ]
    ports = [
        m.port("tcp", 5000, 9000),
        m.port("dead", 5002, 9002),
        m.port("tls", 6443, 9443),
        m.port("udp", 53, 9999, "UDP"),
    ]
    fleet = Fleet(kube, ports=ports)
    await fleet.publish(kong)

    def on(kind, listener, service, **more):
        return route(kind, listener, to(service), parents=[{"name": "gw", "sectionName": listener}], **more)

    routes = [
        on("TCPRoute", "tcp", "a"),
        on("TCPRoute", "dead", "absent"),
        on("UDPRoute", "udp", "a"),
        on("TLSRoute", "ends", "a", hostnames=["ends.test"]),
        on("TLSRoute", "passes", "secure", hostnames=["*.test"]),
    ]
    async with (
        StreamEcho("a") as a,
        StreamEcho("b") as b,
        StreamEcho("secure", tls=pki.issue("passes.test")) as secure,
    ):
        await kube.apply(
            [m.gateway_class(), m.gateway(listeners=listeners), routes, map(stream_backend, (a, b, secure))],
            [m.tls_secret("ends", "ends.test"), m.tls_secret("named", "named.test")],
            stream_ingress("TCPIngress", "plain", 9001, "b"),
            stream_ingress(
                "TCPIngress",
                "named",
                9444,
                "b",
                "named.test",
                tls=[{"hosts": ["named.test"], "secretName": "named"}],
            ),
            stream_ingress("UDPIngress", "plain", 9998, "b"),
        )
        await start_fleetgate(*fleet.flags)
        for each in routes:
            await kube.wait_for(each["kind"], each["metadata"]["name"], "Programmed")

        async def all_answer():
            assert await over_tcp(kong, 9000) == b"a:hi"
            assert await over_udp(kong, 9999) == b"a:hi"
            assert await over_tcp(kong, 9443, "ends.test") == b"a:hi"
            assert await over_tcp(kong, 9443, "passes.test") == b"secure:hi"
            assert await over_tcp(kong, 9001) == b"b:hi"
            assert await over_tcp(kong, 9444, "named.test") == b"b:hi"
            assert await over_udp(kong, 9998) == b"b:hi"

        # Kong's stream router is rebuilt apart from the one that confirms a config.
        await eventually(all_answer, asserts=True)
        assert await over_tcp(kong, 9002) == b""
