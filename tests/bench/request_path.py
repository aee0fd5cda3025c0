"""What the Kong plugin costs a request: `python -m tests.bench.request_path`.

Two Kongs of one worker take turns, so that both meet the same noise. The figure is the worker's CPU time,
whose inverse is its throughput. The row `kong-throughput` measures that too, and needs `wrk`.
"""

import argparse
import asyncio
import contextlib
import re
import statistics
from pathlib import Path

from tests.bench.real_proxies import ROUTERS
from tests.support.filters import backend_ref, mirror, request_headers, under
from tests.support.gateway_api import Translated, route, to
from tests.support.kong_entities import dialect_of
from tests.support.kong_plugin import LiveKong
from tests.support.sandbox import manifests as m
from tests.support.sandbox import namespace, network, process
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

CONNECTIONS, REQUESTS = 8, 125
LOAD_GENERATOR, PAIRS = "wrk", 9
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
    """Both routers get the same paths to choose from."""
    rules = [
        (rule if kong.live else RULES["plain"]) | {"matches": under(f"/{name}")}
        for name, rule in RULES.items()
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


def spent(kong):
    """Its one worker's CPU time, in microseconds."""
    (worker,) = LiveKong(kong).workers()
    return int(Path(f"/proc/{worker.pid}/schedstat").read_text().split()[0]) / 1000


async def microseconds(kong, name):
    async def ask():
        reader, writer = await asyncio.open_connection(kong.address, kong.http_port)
        for _ in range(REQUESTS):
            writer.write(f"GET /{name} HTTP/1.1\r\nHost: a.test\r\n\r\n".encode())
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        writer.close()

    before = spent(kong)
    await asyncio.gather(*(ask() for _ in range(CONNECTIONS)))
    return (spent(kong) - before) / (CONNECTIONS * REQUESTS)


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


async def _flat_out(kong):
    """For a second: requests a second, and the worker's microseconds for each."""
    url, before = f"http://{kong.address}:{kong.http_port}/plain", spent(kong)
    told = (await process.run(LOAD_GENERATOR, "-t1", "-c32", "-d1s", "--timeout=30s", url)).stdout
    assert "Non-2xx" not in told and "Socket errors" not in told, told
    requests = int(re.search(r"(\d+) requests in", told)[1])
    return float(re.search(r"Requests/sec:\s*(\S+)", told)[1]), (spent(kong) - before) / requests


async def _flat_out_in_turns(router, address, live_is_first):
    async def start(kong):
        await load(await stack.enter_async_context(kong), address)
        for name in RULES:  # The other routes are in use too, which bears on what LuaJIT compiles.
            (await kong.request(f"/{name}")).raise_for_status()
        await _flat_out(kong)

    kongs = {"stock": Kong(router, 1), "plugin": Kong(router, 1, live=True)}
    first, second = sorted(kongs, reverse=not live_is_first)
    samples = {side: [] for side in kongs}
    async with contextlib.AsyncExitStack() as stack:
        await asyncio.gather(*map(start, kongs.values()))
        for side in (first, second, second, first):
            samples[side].append(await _flat_out(kongs[side]))
    return {
        side: dict(zip(("rate", "microseconds"), map(statistics.mean, zip(*each, strict=True)), strict=True))
        for side, each in samples.items()
    }


async def throughput(scale):
    """Each router's pairs of Kongs."""
    async with _backend() as address:
        pairs = range(max(1, round(PAIRS * scale)))
        return {
            router: [await _flat_out_in_turns(router, address, number % 2) for number in pairs]
            for router in ROUTERS
        }


@contextlib.asynccontextmanager
async def _backend():
    address = network.address()
    async with await asyncio.get_running_loop().create_server(Backend, address, 8080):
        yield address


async def main(options):
    async with _backend() as address:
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
