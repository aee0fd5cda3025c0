"""What a process costs, read from outside it."""

import asyncio
import contextlib
import math
import os
import re
import statistics
import time
from pathlib import Path

import psutil

from tests.support.sandbox.waiting import eventually

RESTING_SHARE = 15


def mebibytes(program, field="VmHWM"):
    """The peak resident memory, or with VmRSS the present."""
    status = Path(f"/proc/{program.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) / 1024


def cpu_seconds(program):
    """With that of its children, which for Kong do all the work."""
    parent = psutil.Process(program.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children(recursive=True)))


async def at_rest(*programs):
    """Wait until what the last sample set going, such as Kong's balancers, cannot slow the next."""

    async def are_resting():
        shares = await asyncio.gather(*(share_of_a_core(each, asyncio.sleep(0.5)) for each in programs))
        return max(shares) < RESTING_SHARE

    await eventually(are_resting, 120)


async def share_of_a_core(program, during):
    """In percent, for as long as `during` takes."""
    began, used = time.monotonic(), cpu_seconds(program)
    await during
    return 100 * (cpu_seconds(program) - used) / (time.monotonic() - began)


@contextlib.contextmanager
def on_cores_of_their_own(*programs):
    """They get half of the cores, and all else that the benchmark runs gets the rest, as on another node."""
    cores, chosen = sorted(os.sched_getaffinity(0)), {each.pid for each in programs}
    half = len(cores) // 2
    _confine(lambda pid: cores[half:] if pid in chosen else cores[:half] or cores)
    try:
        yield
    finally:
        _confine(lambda _: cores)


def _confine(cores_of):
    for each in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            for thread in each.threads():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, cores_of(each.pid))


def spread(samples):
    p99 = sorted(samples)[math.ceil(0.99 * len(samples)) - 1]
    ends = {"least": min(samples), "worst": max(samples)}
    return {"samples": len(samples), "median": statistics.median(samples), "p99": p99, **ends}


async def steadily(action, per_second, seconds):
    """Start `action(n)` on schedule whether or not earlier ones have ended, and return the results."""
    began, started = time.monotonic(), []
    async with asyncio.TaskGroup() as tasks:
        for number in range(round(per_second * seconds)):
            await asyncio.sleep(began + number / per_second - time.monotonic())
            started.append(tasks.create_task(action(number)))
    return [task.result() for task in started]


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"
