"""A real Kong whose store and workers can be read, cheaply enough to do so thousands of times."""

import asyncio
import contextlib
import re
from pathlib import Path
from typing import NamedTuple

import orjson

from tests.equivalence import changes as c
from tests.support.sandbox import pki
from tests.support.sandbox.kong import Kong

HELD = """
location = /_held {
    rewrite_by_lua_block {return}
    access_by_lua_block {return}
    header_filter_by_lua_block {return}
    body_filter_by_lua_block {return}
    log_by_lua_block {return}
    content_by_lua_file %s;
}
"""
# No connection or session to the TLS backend is used again, so each request shows the present certificates.
HTTP_BACKENDS = """
server {
    %(plain)s
    return 200 "$server_addr $request_uri $host $http_x_stamp $http_x_consumer_username";
}
server {
    %(tls)s
    ssl_certificate %(cert)s;
    ssl_certificate_key %(key)s;
    ssl_verify_client optional_no_ca;
    ssl_session_tickets off;
    keepalive_timeout 0;
    return 200 "$server_addr $ssl_client_serial";
}
"""
STREAM_BACKEND = """
server {
    %s
    content_by_lua_block { ngx.req.socket():receive(5) ngx.print(ngx.var.server_addr) }
}
"""
TELLING_HEADERS = re.compile(rb"^(?:kong-route-id|kong-service-id|x-mark|ratelimit-limit):.*", re.I | re.M)
LENGTH = re.compile(rb"content-length: (\d+)", re.I)
ANY_CERTIFICATE = pki.unverified_context()
PATIENCE = 300  # A long run must outlast whatever else the machine does meanwhile.
TIMES = ("created_at", "updated_at")


class Seen(NamedTuple):
    workers: list
    connections: dict
    store: dict


class WatchedKong(Kong):
    def __init__(self, router, workers, changes):
        streams = {"tcp": c.TCP_PORTS, "tls": [c.TLS_PORT], "udp": [c.UDP_PORT]}
        super().__init__(router, workers, live=True, admin_tls=False, stream=streams)
        self._changes = changes
        self._include("PROXY", HELD % Path(__file__).with_name("held.lua"))
        for name in ("KONG_PROXY_LISTEN", "KONG_STREAM_LISTEN"):  # So that connections reach every worker.
            self.env[name] = ", ".join(f"{each} reuseport" for each in self.env[name].split(", "))
        self.env |= {
            "KONG_ALLOW_DEBUG_HEADER": "on",
            "KONG_LOG_LEVEL": "error",
            "FIRST_PASSWORD": "1",
            "SECOND_PASSWORD": "2",
        }

    def with_backends(self):
        """Its nginx also stands in for every pod."""

        def listen(port):
            return " ".join(
                f"listen {each}:{port};" for each in (*self._changes.singles, *self._changes.pool)
            )

        identity = pki.issue("tls.fixed")
        places = {"plain": listen(c.PLAIN_BACKEND), "tls": listen(f"{c.TLS_BACKEND} ssl")}
        self._include(
            "HTTP", HTTP_BACKENDS % (places | {"cert": identity.cert_file, "key": identity.key_file})
        )
        self._include("STREAM", STREAM_BACKEND % listen(c.STREAM_BACKEND))
        return self

    async def look(self, requests, with_tls):
        return Seen(*await asyncio.gather(self.answers(requests), self.connections(with_tls), self.store()))

    async def store(self):
        async with self._connection(c.HTTP_PORT) as connection:
            rows = await _held(connection, "store")
        for row in rows.values():
            if isinstance(row, dict):
                # On `traditional` a small `created_at` is a route's rank.
                row |= {name: None for name in TIMES if (row.get(name) or 0) > 10**9}
        # Kong lets two CAs share a digest. Nothing reads its index, and a whole load gives it to either.
        return {key: row for key, row in rows.items() if "|cert_digest|" not in key}

    async def answers(self, requests):
        """For each worker, its balancers and its answers."""
        found, unasked = {}, {}

        async def ask():
            while len(found) < self.workers or any(unasked.values()):
                async with self._connection(c.HTTP_PORT) as (reader, writer):
                    worker = await _held((reader, writer), "worker")
                    told = found.setdefault(worker["pid"], worker["upstreams"])
                    mine, unasked[worker["pid"]] = unasked.get(worker["pid"], requests), ()
                    writer.write(b"".join(_request(*each) for each in mine))
                    for number, each in enumerate(mine, 1):
                        head, body = await _reply(reader)
                        told[str(each)] = self._told(head, body)
                        if b"Connection: close" in head:  # As after a 500.
                            unasked[worker["pid"]] = mine[number:]
                            break

        await asyncio.gather(*(ask() for _ in range(self.workers)))
        return list(found.values())

    async def connections(self, with_tls):
        """What any one worker does with a handshake, and with a stream."""
        places = [(port, None) for port in c.TCP_PORTS]
        if with_tls:
            places += [(c.HTTPS_PORT, "a.test"), (c.HTTPS_PORT, "b.test"), (c.TLS_PORT, "a.test")]
        told = await asyncio.gather(*(self._connect(*place) for place in places))
        return dict(zip(places, told, strict=True))

    async def _connect(self, port, server_name):
        told = []
        with contextlib.suppress(OSError):
            async with self._connection(port, server_name) as (reader, writer):
                if server_name:
                    served = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
                    told.append("its own" if pki.ADMIN_SERVER_NAME.encode() in served else hash(served))
                if port != c.HTTPS_PORT:
                    writer.write(b"hello")
                    told += filter(None, [await reader.read(100)])
        return told

    def _told(self, head, body):
        status = int(head[9:12])
        address, _, rest = body.decode().partition(" ")
        text = ("the pool" if address in self._changes.pool else address, rest) if status == 200 else ()
        return status, sorted(TELLING_HEADERS.findall(head)), text

    @contextlib.asynccontextmanager
    async def _connection(self, port, server_name=None):
        tls = {"ssl": ANY_CERTIFICATE, "server_hostname": server_name} if server_name else {}
        reader, writer = await asyncio.open_connection(self.address, port, **tls)
        try:
            async with asyncio.timeout(PATIENCE):
                yield reader, writer
        finally:
            writer.transport.abort()

    def _include(self, place, text):
        path = self.folder / f"{place.lower()}.conf"
        path.write_text(text)
        self.env[f"KONG_NGINX_{place}_INCLUDE"] = path


def _request(method, host, path, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in ({"kong-debug": 1} | headers).items())
    return f"{method} {path} HTTP/1.1\r\nhost: {host}\r\n{lines}\r\n".encode()


async def _reply(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = LENGTH.search(head)
    return head, await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"0\r\n\r\n"))


async def _held(connection, part):
    reader, writer = connection
    writer.write(_request("GET", "kong", f"/_held?{part}", {}))
    return orjson.loads((await _reply(reader))[1])
