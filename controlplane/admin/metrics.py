"""The Prometheus endpoint, and the metrics of the process itself."""

import asyncio
from importlib.metadata import version
from typing import NoReturn

import structlog
from aiohttp import web
from prometheus_client import REGISTRY, Gauge, Histogram, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from controlplane.admin.address import Address
from controlplane.admin.http import serve_http
from controlplane.admin.reviews import Reviews, bearer_token
from controlplane.kube.client import Api, ApiError, ApiUnreachable
from controlplane.rejections.metrics import USE
from controlplane.util.tasks import BACKGROUND_SLICE, exhaust

log = structlog.get_logger()

SAMPLE_INTERVAL = 0.25

BUILD = Gauge("fleetgate_build_info", "Always 1, with the version as a label.", ["version"])
LOOP_LAG = Histogram(
    "fleetgate_event_loop_lag_seconds",
    "How late a timer fired, sampled four times a second.",
    buckets=(0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
)


async def serve_metrics(address: Address | None, checked_by: Api | None = None) -> None:
    """With `checked_by`, a scraper needs a token that may get the URL /metrics."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    reviews = Reviews(checked_by) if checked_by else None

    async def metrics(request: web.Request) -> web.Response:
        if reviews:
            await _admit(reviews, bearer_token(request.headers.get("Authorization", "")))
        await exhaust(USE.measure(), BACKGROUND_SLICE)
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


async def measure_vitals() -> NoReturn:
    BUILD.labels(version("fleetgate")).set(1)
    clock = asyncio.get_running_loop().time
    while True:
        due = clock() + SAMPLE_INTERVAL
        await asyncio.sleep(SAMPLE_INTERVAL)
        LOOP_LAG.observe(max(0, clock() - due))
