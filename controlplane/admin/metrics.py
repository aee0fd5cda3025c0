"""The Prometheus endpoint."""

from aiohttp import web
from prometheus_client import REGISTRY, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from controlplane.admin.address import Address
from controlplane.admin.http import serve_http


async def serve_metrics(address: Address | None) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]

    async def metrics(request: web.Request) -> web.Response:
        # On the loop, not in a thread: collectors read live state that only the loop may touch.
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})

    await serve_http("metrics", address, [web.get("/metrics", metrics)])
