"""The baselines: the least that any Python program would have to do. Each runs as a process of its own."""

import asyncio
import gc
import json
import ssl
import sys
import time
from pathlib import Path

import aiohttp
import orjson

from controlplane.kube.reflector import Collection
from controlplane.resources.kinds import BY_NAME, parse

PUSHES_AT_ONCE = 64


async def follow(api, *, path, name, body_file, urls, rest=0):
    """Post ready-made bytes at each event: to `urls`, or without any to the slice's first endpoint."""
    body = Path(body_file).read_bytes()
    slots, events = asyncio.Semaphore(PUSHES_AT_ONCE), asyncio.Queue()
    connector = aiohttp.TCPConnector(ssl=False, limit=0, keepalive_timeout=60)

    async def connect(url):
        async with slots, proxies.get(f"{url}/status") as response:
            await response.read()

    async def push(url):
        async with slots:
            await post(proxies, url, body)

    async def watch():
        params = {"watch": "true", "resourceVersion": "0", "fieldSelector": f"metadata.name={name}"}
        async with api.get(path, params=params) as response:
            async for line in response.content:
                events.put_nowait(orjson.loads(line)["object"])

    async with aiohttp.ClientSession(connector=connector) as proxies, asyncio.TaskGroup() as tasks:
        tasks.create_task(watch())
        await events.get()
        while True:
            # Ahead of time, so that the baseline pays for no handshake that it could avoid.
            await asyncio.gather(*map(connect, urls))
            print("waiting", flush=True)
            changed = await events.get()
            while not events.empty():
                changed = events.get_nowait()
            targets = urls or [f"https://{changed['endpoints'][0]['addresses'][0]}:8444"]
            await asyncio.gather(*map(push, targets), asyncio.sleep(rest))


async def post(session, url, body):
    """The reply's body is dropped unread, which is quickest."""
    headers = {"Content-Type": "text/yaml"}
    async with session.post(f"{url}/config", data=_pieces(body), headers=headers | _length(body)) as response:
        response.raise_for_status()


def _length(body):
    return {"Content-Length": str(len(body))}


async def _pieces(body, size=256 * 1024):
    for start in range(0, len(body), size):
        yield memoryview(body)[start : start + size]


async def list_and_parse(api, *, paths):
    """Print how long it takes, not counting the interpreter's start and the imports."""

    async def read(kind, path):
        paging = Collection(kind, path, kind)
        objects, params = [], {"limit": paging.page_size}
        while params.get("continue") != "":
            async with api.get(path, params=params) as response:
                page = orjson.loads(await response.read())
            if not objects:
                params["limit"] = paging.page_size_for(page["metadata"].get("remainingItemCount", 0))
            objects += [parse(BY_NAME[kind], item) for item in page["items"]]
            params["continue"] = page["metadata"].get("continue", "")
        return objects

    gc.disable()  # As it is while Fleetgate starts.
    began = time.monotonic()
    lists = await asyncio.gather(*(read(kind, path) for kind, path in paths.items()))
    seconds = time.monotonic() - began
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(
        json.dumps({"seconds": seconds, "objects": sum(map(len, lists)), "mib": int(peak.split()[1]) / 1024})
    )


async def probe(_api, *, url, per_second, seconds):
    """Print how long each answer took. As for a kubelet, each has a new connection."""
    gc.disable()
    took = []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as probes:
        for _ in range(round(per_second * seconds)):
            began = time.monotonic()
            async with probes.get(url, raise_for_status=True):
                took.append(time.monotonic() - began)
            await asyncio.sleep(began + 1 / per_second - time.monotonic())
    print(json.dumps(took))


async def main(job, server, token, ca_file, **arguments):
    async with aiohttp.ClientSession(
        server,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file)),
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(total=None),
        raise_for_status=True,
    ) as api:
        await {"follow": follow, "list": list_and_parse, "probe": probe}[job](api, **arguments)


if __name__ == "__main__":
    asyncio.run(main(**json.loads(Path(sys.argv[1]).read_text())))
