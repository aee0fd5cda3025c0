"""The client's HTTP, against servers that follow a script byte by byte."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import socket

import psutil
import pytest

from dataplane_client.caddy import CaddyClient
from dataplane_client.errors import ConfigTooLarge, ProxyError, ProxyUnreachable
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions, Tls
from tests.support.sandbox import pki
from tests.support.sandbox.waiting import eventually

STATUS = b'{"configuration_hash": "abc"}'
OK = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(STATUS), STATUS)
CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"
# More than the kernel's buffers take, so that sending has to wait.
LARGE = random.Random(1).randbytes(24 * 1024 * 1024)


class Scripted:
    def __init__(self, scheme):
        self.scheme, self.heads, self.connections = scheme, [], 0

    async def head(self, reader):
        self.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())

    @contextlib.asynccontextmanager
    async def client(self, script, url="{scheme}://127.0.0.1:{port}", **options):
        tasks = []

        async def serve(reader, writer):
            self.connections += 1
            tasks.append(asyncio.current_task())
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
                await self.head(reader)
                await script(reader, writer)

        tls = pki.issue("127.0.0.1", "localhost").server_context() if self.scheme == "https" else None
        async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
            url = url.format(scheme=self.scheme, port=server.sockets[0].getsockname()[1])
            async with KongClient(url, ClientOptions(tls=Tls(ca=pki.ca_file()), **options)) as client:
                yield client
            for task in tasks:
                task.cancel()

    async def answer_all(self, reader, writer):
        while True:
            writer.write(OK)
            await self.head(reader)


@pytest.fixture(params=["http", "https"])
def server(request):
    return Scripted(request.param)


def say(reply):
    async def script(reader, writer):
        writer.write(reply)

    return script


def our_connections(client):
    port = client._api.url.port
    return [each for each in psutil.Process(os.getpid()).net_connections() if each.raddr[1:] == (port,)]


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n"
        % (STATUS[:5], len(STATUS) - 5, STATUS[5:]),
        b"HTTP/1.0 200 OK\r\n\r\n" + STATUS,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK,
    ],
    ids=["chunked", "until closed", "after an interim reply"],
)
async def test_every_framing_is_read_even_a_byte_at_a_time(server, reply):
    async def script(reader, writer):
        for byte in reply:
            writer.write(bytes([byte]))
            await asyncio.sleep(0)

    async with server.client(script) as client:
        assert await client.read_hash() == "abc"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "closed before the reply"),
        (OK[:-3], "closed before the reply"),
        (b"-ERR hunter2\r\n\r\n", "the reply is not HTTP"),
    ],
)
async def test_a_broken_reply_is_explained_and_not_quoted(server, reply, cause):
    async with server.client(say(reply)) as client:
        with pytest.raises(ProxyUnreachable, match=cause) as caught:
            await client.read_hash()
    assert "hunter2" not in str(caught.value)
    assert server.connections == 1


async def test_a_large_config_arrives_whole_despite_an_interim_reply(server):
    received = []

    async def script(reader, writer):
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        received.append(await reader.readexactly(len(LARGE)))
        writer.write(CREATED)

    async with server.client(script) as client:
        await client.push(LARGE)
    assert received == [LARGE]


async def test_an_early_refusal_is_heard_from_a_server_that_drains_the_config_as_nginx_does(server):
    async def script(reader, writer):
        writer.write(b"HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        while await reader.read(2**20):
            pass

    async with server.client(script) as client:
        with pytest.raises(ConfigTooLarge):
            await client.push(LARGE)
        assert not our_connections(client)


async def test_a_push_that_is_cut_off_half_way_is_in_doubt(server):
    async def script(reader, writer):
        writer.transport.abort()

    async with server.client(script) as client:
        with pytest.raises(ProxyUnreachable) as caught:
            await client.push(LARGE)
        assert caught.value.maybe_delivered
        assert not our_connections(client)


async def test_a_handshake_that_times_out_leaves_no_connection():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        async with KongClient(url, ClientOptions(tls=Tls(skip_verify=True), timeout=0.2)) as client:
            with pytest.raises(ProxyUnreachable, match="no answer"):
                await client.read_hash()
            assert not our_connections(client)


async def test_proxy_variables_and_cookies_are_ignored(server, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "")

    async def script(reader, writer):
        while True:
            writer.write(OK.replace(b"OK\r\n", b"OK\r\nSet-Cookie: a=b\r\n"))
            await server.head(reader)

    async with server.client(script) as client:
        assert [await client.read_hash() for _ in range(2)] == ["abc", "abc"]
    assert "cookie" not in server.heads[1].lower()


async def test_the_body_of_an_accepted_push_is_not_waited_for(server):
    async def script(reader, writer):
        writer.write(b"HTTP/1.1 201 Created\r\nContent-Length: 1000000\r\n\r\n{")
        await asyncio.Future()

    async with server.client(script) as client:
        await client.push(b"{}")
        assert not our_connections(client)


async def test_a_read_is_repeated_if_its_idle_connection_is_cut_but_a_push_is_not(server):
    async def script(reader, writer):
        writer.write(OK)
        await server.head(reader)

    async with server.client(script) as client:
        assert [await client.read_hash() for _ in range(2)] == ["abc", "abc"]
        assert server.connections == 2
        with pytest.raises(ProxyUnreachable) as caught:
            await client.push(b"{}")
    assert caught.value.maybe_delivered
    assert [head.split()[0] for head in server.heads] == ["GET", "GET", "GET", "POST"]


async def test_a_push_does_not_use_a_connection_that_the_proxy_has_closed(server):
    async def script(reader, writer):
        writer.write(OK if server.connections == 1 else CREATED)
        if server.connections == 1:
            writer.transport.abort()
        await asyncio.Future()

    async with server.client(script) as client:
        await client.read_hash()
        await eventually(lambda: [each.status for each in our_connections(client)] != ["ESTABLISHED"])
        await client.push(b"{}")
    assert server.connections == 2


async def test_overlapping_requests_leave_one_connection_and_closing_leaves_none(server):
    async with server.client(server.answer_all) as client:
        assert await asyncio.gather(*(client.read_hash() for _ in range(5))) == ["abc"] * 5
        assert len(our_connections(client)) == 1
        await client.close()
        assert not our_connections(client)


async def test_closing_ends_a_stalled_push(server):
    async with server.client(lambda *_: asyncio.Future(), push_timeout=3600) as client:
        stalled = asyncio.create_task(client.push(LARGE))
        await eventually(lambda: server.heads)
        await client.close()
        with pytest.raises(ProxyUnreachable) as caught:
            await stalled
        assert caught.value.maybe_delivered
        assert not our_connections(client)


async def test_the_late_reply_to_a_cancelled_request_is_not_taken_for_the_next(server):
    cancelled = asyncio.Event()

    async def script(reader, writer):
        is_first = server.connections == 1
        await cancelled.wait()
        writer.write(OK.replace(b"abc", b"old") if is_first else OK)
        await asyncio.Future()

    async with server.client(script) as client:
        first = asyncio.create_task(client.read_hash())
        await eventually(lambda: server.heads)
        first.cancel()
        await asyncio.wait([first])
        cancelled.set()
        assert await client.read_hash() == "abc"


async def test_a_url_may_have_a_name_a_password_and_a_prefix(server):
    async with server.client(say(OK), "{scheme}://ops:p%40ss@localhost:{port}/kong/") as client:
        await client.get("/routes?tags=a b")
    assert server.heads[0].startswith("GET /kong/routes?tags=a+b HTTP/1.1\r\n")
    assert "\r\nAuthorization: Basic b3BzOnBAc3M=\r\n" in server.heads[0]
    assert "\r\nHost: localhost:" in server.heads[0]


async def test_a_header_of_the_options_replaces_the_usual_one_but_cannot_ask_for_compression(server):
    async with server.client(
        say(OK), headers=(("host ", " admin.test "), ("Accept-Encoding", "gzip"))
    ) as client:
        await client.read_hash()
    assert "gzip" not in server.heads[0]
    assert [line for line in server.heads[0].splitlines() if line.lower().startswith("host")] == [
        "host: admin.test"
    ]


ODD_BODIES = [
    [],
    None,
    {"code": 14, "flattened_errors": 3, "configuration_hash": 1, "config": [], "error": "PEM pair 0"},
    {"code": 14, "flattened_errors": [{"entity": [], "entity_tags": 1}], "fields": [[{"@entity": 1}]]},
    {"code": 14, "flattened_errors": [{"errors": [{"field": {}}]}], "fields": "text"},
    {"code": 14, "fields": "DEEP"},
    {"version": "3." + "9" * 5000, "node_id": "", "plugins": {"available_on_server": 1}, "configuration": {}},
]


@pytest.mark.parametrize("kind", [KongClient, CaddyClient])
@pytest.mark.parametrize("status", [200, 201, 302, 400, 429])
async def test_whatever_the_answer_only_a_proxy_error_is_raised(kind, status):
    async def script(reader, writer):
        head = f"HTTP/1.0 {status} X\r\nEtag: x\r\nRetry-After: \u00b2\r\nLocation: http://[\r\n\r\n"
        writer.write(head.encode() + json.dumps(body).replace('"DEEP"', "[" * 1020 + "]" * 1020).encode())
        writer.write_eof()
        await reader.read()

    server = Scripted("http")
    async with server.client(script) as kong, kind(str(kong._api.url)) as client:
        calls = [client.identify, client.read_hash, client.dump, lambda: client.push(b"[]")]
        calls += [lambda: client.validate("plugins", {"config": {}}), lambda: client.confirm("a")]
        for body, call in itertools.product(ODD_BODIES, calls):  # noqa: B007
            with contextlib.suppress(ProxyError):
                await call()
    assert server.connections >= len(ODD_BODIES)
