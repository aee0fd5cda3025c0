"""The Prometheus endpoint."""

import structlog
from aiohttp import web
from prometheus_client import REGISTRY, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from controlplane.admin.address import Address
from controlplane.admin.http import serve_http
from controlplane.admin.reviews import Reviews, bearer_token
from controlplane.kube.client import Api, ApiError, ApiUnreachable

log = structlog.get_logger()


async def serve_metrics(address: Address | None, checked_by: Api | None = None) -> None:
    """With `checked_by`, a scraper needs a token that may get the URL /metrics."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    reviews = Reviews(checked_by) if checked_by else None

    async def metrics(request: web.Request) -> web.Response:
        if reviews:
            await _admit(reviews, bearer_token(request.headers.get("Authorization", "")))
        # On the loop, not in a thread: collectors read live state that only the loop may touch.
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})

    await serve_http("metrics", address, [web.get("/metrics", metrics)])


async def _admit(reviews: Reviews, token: str) -> None:
    try:
        user = await reviews.user_of(token) if token else None
        if user is None:
            raise web.HTTPUnauthorized
        if not await reviews.allows(user, nonResourceAttributes={"path": "/metrics", "verb": "get"}):
            raise web.HTTPForbidden
    except (ApiError, ApiUnreachable) as error:
        log.warning("Cannot check a scraper", cause=str(error))
        raise web.HTTPServiceUnavailable from None
