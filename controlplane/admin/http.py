"""The small HTTP servers: running one, and the probes."""

import asyncio
import os
import ssl
from collections.abc import Callable

from aiohttp import web

from controlplane.admin.address import Address, CannotListen


async def serve_http(
    purpose: str,
    address: Address | None,
    routes: list[web.RouteDef],
    *,
    tls: ssl.SSLContext | None = None,
    max_body: int = 2**20,
    cancel_abandoned: bool = False,
) -> None:
    """Runs until cancelled, also where there is no address and so nothing to serve."""
    app = web.Application(client_max_size=max_body)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, handler_cancellation=cancel_abandoned)
    await runner.setup()
    try:
        if address is not None:
            # As in Go, any wildcard means both families: Kong's charts say 0.0.0.0 on IPv6 clusters too.
            host = None if address.is_wildcard else address.host
            try:
                await web.TCPSite(runner, host, address.port, ssl_context=tls).start()
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise CannotListen(f"Cannot serve {purpose} on {address}: {cause}.") from None
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def serve_health(address: Address | None, unready: Callable[[], list[str]]) -> None:
    """`unready` lists what is lacking. Both probes answer from the main loop, so a stuck one fails them."""

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(request: web.Request) -> web.Response:
        if lacking := unready():
            return web.Response(status=500, text="not ready:\n" + "".join(f"- {it}\n" for it in lacking))
        return web.Response(text="ok")

    await serve_http("health probes", address, [web.get("/healthz", healthz), web.get("/readyz", readyz)])
