"""Metrics of the process itself: its version, and how long its one event loop keeps work waiting."""

import asyncio
from importlib.metadata import version
from typing import NoReturn

from prometheus_client import Gauge, Histogram

SAMPLE_INTERVAL = 0.25

BUILD = Gauge("fleetgate_build_info", "Always 1, with the version as a label.", ["version"])
LOOP_LAG = Histogram(
    "fleetgate_event_loop_lag_seconds",
    "How late a timer fired, sampled four times a second.",
    buckets=(0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
)


async def measure_vitals() -> NoReturn:
    BUILD.labels(version("fleetgate")).set(1)
    clock = asyncio.get_running_loop().time
    while True:
        due = clock() + SAMPLE_INTERVAL
        await asyncio.sleep(SAMPLE_INTERVAL)
        LOOP_LAG.observe(max(0, clock() - due))
