"""Runs the small HTTP servers: probes, metrics and the webhook."""

import asyncio
import os
import ssl

from aiohttp import web

from controlplane.admin.address import Address, CannotListen


async def serve_http(
    purpose: str,
    address: Address | None,
    routes: list[web.RouteDef],
    *,
    tls: ssl.SSLContext | None = None,
    max_body: int = 2**20,
) -> None:
    """Runs until cancelled, also where there is no address and so nothing to serve."""
    app = web.Application(client_max_size=max_body)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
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
