"""What the Kong plugin costs a request: `python -m tests.bench.request_path`.

Two Kongs of one worker take turns, so that both meet the same noise. The figure is the worker's CPU time,
whose inverse is its throughput.
"""

import argparse
import asyncio
import statistics
from pathlib import Path

from tests.support.filters import backend_ref, mirror, request_headers, under
from tests.support.gateway_api import Translated, route, to
from tests.support.kong_entities import dialect_of
from tests.support.kong_plugin import LiveKong
from tests.support.sandbox import manifests as m
from tests.support.sandbox import namespace, network
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

CONNECTIONS, REQUESTS = 8, 125
RULES = {
    "plain": to("a"),
    "backends": to("a", backend_ref("b", 1, request_headers(set={"Lane": "b"}))),
    "timeout": to("a", timeouts={"request": "10s"}),
    "retry": to("a", retry={"codes": [503]}),
    "mirror": to("a", filters=[mirror("b")]),
}


class Backend(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, _request):
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


async def load(kong, address):
    rules = [
        rule | {"matches": under(f"/{name}")} for name, rule in RULES.items() if kong.live or name == "plain"
    ]
    result = Translated(
        m.gateway(listeners=[m.listener(port=kong.http_port)]),
        [m.backend("a", address), m.backend("b", address), route("HTTPRoute", "web", *rules)],
        dialect=dialect_of(kong.flavour, live_protocol=1 if kong.live else None),
    )
    (await kong.load(result.build.body())).raise_for_status()

    async def serves():
        return (await kong.request("/plain")).is_success

    await eventually(serves)


async def microseconds(kong, name):
    async def ask():
        reader, writer = await asyncio.open_connection(kong.address, kong.http_port)
        for _ in range(REQUESTS):
            writer.write(f"GET /{name} HTTP/1.1\r\nHost: a.test\r\n\r\n".encode())
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        writer.close()

    def spent():
        return int(Path(f"/proc/{worker.pid}/schedstat").read_text().split()[0]) / 1000

    (worker,) = LiveKong(kong).workers()
    before = spent()
    await asyncio.gather(*(ask() for _ in range(CONNECTIONS)))
    return (spent() - before) / (CONNECTIONS * REQUESTS)


async def compare(router, address, rounds):
    async with Kong(router, 1) as stock, Kong(router, 1, live=True) as live:
        for kong in (stock, live):
            await load(kong, address)
            for _ in range(5):  # Until LuaJIT has compiled it.
                await microseconds(kong, "plain")
        pairs = [
            (await microseconds(stock, "plain"), await microseconds(live, "plain")) for _ in range(rounds)
        ]
        figures = {"stock": statistics.median(each[0] for each in pairs)}
        figures["plain"] = figures["stock"] * statistics.median(ours / theirs for theirs, ours in pairs)
        for name in list(RULES)[1:]:
            figures[name] = statistics.median([await microseconds(live, name) for _ in range(5)])
        return figures


async def main(options):
    address = network.address()
    async with await asyncio.get_running_loop().create_server(Backend, address, 8080):
        # What LuaJIT compiles differs from one process to the next, by more than the plugin costs.
        runs = [await compare(options.router, address, options.rounds) for _ in range(options.starts)]
    for name in runs[0]:
        ratios = sorted(run[name] / run["stock"] - 1 for run in runs)
        spread = f"({ratios[0]:+.1%} to {ratios[-1]:+.1%})"
        time = statistics.median(run[name] for run in runs)
        print(f"{name:9}{time:5.0f} µs  {statistics.median(ratios):+.1%}  {spread}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--router", default="expressions")
    parser.add_argument("--starts", type=int, default=7, help="how many pairs of Kongs")
    parser.add_argument("--rounds", type=int, default=20, help="of 1,000 requests, for each pair")
    chosen = parser.parse_args()
    namespace.enter()
    asyncio.run(main(chosen))
