"""What the Kong plugin costs a request.

A Kong with it and one without serve at the same time, with their one worker each on the same core, so that
both meet the same noise. What LuaJIT compiles differs from one process to the next, so each pair is fresh.
"""

import asyncio
import contextlib
import os
import re
import time
from pathlib import Path

from tests.bench.real_proxies import ROUTERS
from tests.support.filters import backend_ref, mirror, request_headers, under
from tests.support.gateway_api import Translated, route, to
from tests.support.kong_entities import dialect_of
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

LOAD_GENERATOR, SECONDS = "wrk", 270
HOST = "a.test"
FEATURES = {
    "backends": to("a", backend_ref("b", 1, request_headers(set={"Lane": "b"}))),
    "timeout": to("a", timeouts={"request": "10s"}),
    "retry": to("a", retry={"codes": [503]}),
    "mirror": to("a", filters=[mirror("b")]),
}
# The hostnames of the Gateway's HTTPS listeners. With two, the plugin sees each request, to answer 421.
GATEWAYS = {"plain": [HOST], "watched": [HOST, "b.test"]}


class Backend(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, _request):
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


async def throughput(scale):
    """For each router, its rounds. Each has, for each case, the rates without the plugin and with it."""
    address = network.address()
    async with await asyncio.get_running_loop().create_server(Backend, address, 8080):
        pairs, end = {router: [] for router in ROUTERS}, time.monotonic() + SECONDS * scale
        while True:
            for router, own in pairs.items():
                plain = await _pair(router, address, "plain", () if own else FEATURES)
                own.append(plain | await _pair(router, address, "watched", ()))
            if time.monotonic() > end:
                return pairs


async def _pair(router, address, gateway, features):
    kongs = Kong(router, 1), Kong(router, 1, live=True)
    async with contextlib.AsyncExitStack() as stack:
        await asyncio.gather(*map(stack.enter_async_context, kongs))
        await asyncio.gather(*(_load(kong, address, GATEWAYS[gateway]) for kong in kongs))
        rates = {gateway: await _warm_rates(kongs, "plain")}
        return rates | {name: await _warm_rates(kongs, name) for name in features}


async def _load(kong, address, hostnames):
    """Both Kongs get the same paths to choose from, and serve each of them once."""
    rules = {"plain": to("a")} | {name: rule if kong.live else to("a") for name, rule in FEATURES.items()}
    secure = [m.listener(name, kong.https_port, "HTTPS", name, "cert") for name in hostnames]
    web = route("HTTPRoute", "web", *(rule | {"matches": under(f"/{name}")} for name, rule in rules.items()))
    web["spec"]["hostnames"] = [HOST]
    result = Translated(
        m.gateway(listeners=[m.listener(port=kong.http_port), *secure]),
        [m.backend("a", address), m.backend("b", address), m.tls_secret("cert", HOST), web],
        dialect=dialect_of(kong.flavour, live_protocol=1 if kong.live else None),
    )
    (await kong.load(result.build.body())).raise_for_status()

    async def serves():
        return all([(await kong.request(f"/{name}", host=HOST)).is_success for name in rules])

    await eventually(serves)


async def _warm_rates(kongs, path):
    workers = [worker.pid for kong in kongs for worker in kong.worker_processes()]
    with _sharing_a_core(workers):
        for _ in ("until LuaJIT has compiled it", "measured"):
            rates = await asyncio.gather(*(_rate(*each, path) for each in zip(kongs, workers, strict=True)))
    return rates


@contextlib.contextmanager
def _sharing_a_core(workers):
    """The backend and the load generator keep to the others."""
    cores = os.sched_getaffinity(0)
    for pid in workers:
        os.sched_setaffinity(pid, {max(cores)})
    os.sched_setaffinity(0, cores - {max(cores)} or cores)
    try:
        yield
    finally:
        for pid in (0, *workers):
            os.sched_setaffinity(pid, cores)


async def _rate(kong, worker, path):
    """Requests for each second of the worker's CPU time, which is its throughput on a core of its own."""

    def spent():
        return int(Path(f"/proc/{worker}/schedstat").read_text().split()[0]) / 1e9

    url, before = f"http://{kong.address}:{kong.http_port}/{path}", spent()
    options = "-t1", "-c32", "-d1s", "--timeout=30s", f"-HHost: {HOST}"
    load = await asyncio.create_subprocess_exec(LOAD_GENERATOR, *options, url, stdout=asyncio.subprocess.PIPE)
    told = (await load.communicate())[0].decode()
    assert load.returncode == 0 and "Non-2xx" not in told and "Socket errors" not in told, told
    return int(re.search(r"(\d+) requests in", told)[1]) / (spent() - before)
