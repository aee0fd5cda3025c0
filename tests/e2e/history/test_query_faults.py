"""Whatever Prometheus answers, and whatever the environment says, a query only goes unanswered."""

import asyncio
import contextlib

import pytest

from controlplane.release import prometheus
from controlplane.release.options import Query
from controlplane.release.prometheus import NoAnswer, breach

SCALAR = b'{"data": {"resultType": "scalar", "result": [0, %s]}}'


@contextlib.asynccontextmanager
async def answering(body, trickles=False):
    async def serve(reader, writer):
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            await reader.readuntil(b"query=up")
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)
            while trickles:
                writer.write(b" ")
                await writer.drain()
                await asyncio.sleep(0.01)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield Query(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "up", None, 1)


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SSL_CERT_FILE", "/absent/ca.crt"),
        ("SSL_CERT_FILE", __file__),
        ("HTTPS_PROXY", "ftp://127.0.0.1:1"),
        ("HTTPS_PROXY", "http://127.0.0.1:port"),
    ],
    ids=["no file", "no certificates", "scheme", "port"],
)
async def test_a_wrong_variable_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(NoAnswer, match=variable):
        await breach(Query("https://127.0.0.1:1", "up", None, 1), [])


async def test_a_proxy_variable_with_an_impossible_port(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:99999")
    with pytest.raises(NoAnswer, match="cannot be reached"):
        await breach(Query("http://127.0.0.1:1", "up", None, 1), [])


async def test_plain_http_needs_no_authorities(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/absent/ca.crt")
    async with answering(SCALAR % b'"2"') as query:
        assert await breach(query, []) == "the query gave 2, above 1"


@pytest.mark.parametrize(
    "body",
    [b"[]", b"\xff", b"[" * 100_000, SCALAR % (b"9" * 400), SCALAR % b"{}", b" " * 9 * 2**20],
    ids=["list", "binary", "deep", "huge number", "no number", "long"],
)
async def test_an_odd_answer(body):
    async with answering(body) as query:
        with pytest.raises(NoAnswer, match="the answer"):
            await breach(query, [])


async def test_an_answer_that_never_ends(monkeypatch):
    monkeypatch.setattr(prometheus, "TIMEOUT", 0.2)
    async with answering(b"", trickles=True) as query:
        with pytest.raises(NoAnswer, match="Timeout"):
            await breach(query, [])
