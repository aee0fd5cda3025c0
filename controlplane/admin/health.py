"""The probes."""

from collections.abc import Callable

from aiohttp import web

from controlplane.admin.address import Address
from controlplane.admin.http import serve_http


async def serve_health(address: Address | None, unready: Callable[[], list[str]]) -> None:
    """`unready` lists what is lacking. Both probes answer from the main loop, so a stuck one fails them."""

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(request: web.Request) -> web.Response:
        if lacking := unready():
            return web.Response(status=500, text="not ready:\n" + "".join(f"- {it}\n" for it in lacking))
        return web.Response(text="ok")

    await serve_http("health probes", address, [web.get("/healthz", healthz), web.get("/readyz", readyz)])
