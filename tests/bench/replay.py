"""Stands in front of the API server, and lists far more routes than there is time to create.

The extra objects are copies of stored ones under other names, encoded ahead of time. Every other request
is passed on.
"""

import contextlib
import itertools
import uuid

import aiohttp
import orjson
from aiohttp import web

from tests.bench import workload
from tests.bench.bare import PAGE_SIZE
from tests.bench.site import KINDS
from tests.sandbox import network, pki


@contextlib.asynccontextmanager
async def replaying(site, routes):
    """Yields the URL of a server that has this many routes."""
    pages = {site.kube.path(kind, namespace="*"): await _pages(site, kind, routes) for kind in KINDS}

    async def answer(request):
        if request.path in pages and "watch" not in request.query:
            page = pages[request.path][int(request.query.get("continue", 0))]
            return web.Response(body=page, content_type="application/json")
        headers = {name: request.headers[name] for name in _PASSED if name in request.headers}
        body = await request.read() or None
        async with upstream.request(request.method, request.path_qs, headers=headers, data=body) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
            return response

    address = network.address()
    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True), shutdown_timeout=0.01)
    connector = aiohttp.TCPConnector(ssl=pki.client_context(), limit=0)
    async with aiohttp.ClientSession(site.cluster.url, connector=connector) as upstream:
        await runner.setup()
        try:
            await web.TCPSite(runner, address, 6443, ssl_context=pki.issue(address).server_context()).start()
            yield f"https://{address}:6443"
        finally:
            await runner.cleanup()


_PASSED = ("Authorization", "Accept", "Content-Type")


async def _pages(site, kind, routes):
    listing = await site.kube.request("GET", site.kube.path(kind, namespace="*"))
    others = [each for each in listing["items"] if not each["metadata"]["name"].startswith("app-")]
    model = await site.kube.get(kind, workload.name(0))
    if kind == "HTTPRoute":
        model["spec"]["hostnames"] = [workload.host(0)]
    text, name, uid = orjson.dumps(model), workload.name(0).encode(), model["metadata"]["uid"].encode()
    copies = (
        orjson.Fragment(
            text.replace(name, workload.name(n).encode()).replace(uid, str(uuid.uuid4()).encode())
        )
        for n in range(routes)
    )
    items = list(itertools.chain(others, copies))
    pages = []
    for number, start in enumerate(range(0, len(items), PAGE_SIZE), 1):
        more = {"continue": str(number)} if start + PAGE_SIZE < len(items) else {}
        pages.append(
            orjson.dumps({"metadata": listing["metadata"] | more, "items": items[start : start + PAGE_SIZE]})
        )
    return pages
