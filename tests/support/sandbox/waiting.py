"""Waiting on conditions."""

import asyncio
import inspect
import time

import aiohttp
import httpx

NOT_YET = (AssertionError, LookupError, OSError, httpx.HTTPError, aiohttp.ClientError)


async def eventually(check, timeout=60, *, asserts=False, interval=0.05):
    """Return the first truthy result of `check`; with `asserts`, the first that does not raise."""
    deadline = time.monotonic() + timeout
    pause = min(0.005, interval)
    while True:
        error = None
        try:
            result = await _call(check)
            if result or asserts:
                return result
        except NOT_YET as raised:
            error = raised
        if time.monotonic() > deadline:
            last = f"raised {error!r}" if error else f"returned {result!r}"
            raise AssertionError(f"After {timeout} s, {_describe(check)} still {last}") from error
        await asyncio.sleep(pause)
        pause = min(pause * 2, interval)


async def consistently(check, duration=1, *, asserts=False, interval=0.05):
    """Fail unless `check` holds every time it is tried for this long."""
    deadline = time.monotonic() + duration
    while True:
        result = await _call(check)
        assert result or asserts, f"{_describe(check)} returned {result!r}"
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(interval)


async def _call(check):
    result = check()
    return await result if inspect.isawaitable(result) else result


def _describe(check):
    return getattr(check, "__qualname__", repr(check))
