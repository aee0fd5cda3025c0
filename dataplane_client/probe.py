"""Asks a Kong's beacon, through its proxy port, which config it is serving."""

import asyncio
import re

import anyio

from dataplane_client import beacon
from dataplane_client._admin_api import describe
from dataplane_client.client import BeaconAddress
from dataplane_client.errors import ProxyUnreachable

# Workers swap routers one by one, and one that is busy building takes no connections, so the others can
# agree for a while without it. That while grows with the time that the config took to load.
SETTLING_IN_LOAD_TIMES = 0.5
MIN_SETTLING_TIME = 0.15
ASSUMED_LOAD_TIME = 1.0
ROUNDS = 6
PROBES_PER_WORKER = 2
MAX_PROBES_PER_ROUND = 32


async def confirm(
    address: BeaconAddress,
    digest: str,
    *,
    workers: int = 1,
    load_time: float | None = None,
    timeout: float = 5.0,
) -> bool:
    """Whether the proxy routes by the config with this digest. Returns at the first sign that it does not.

    One request proves one worker. With several, rounds of fresh connections must all agree.
    """
    if not re.fullmatch(r"[a-z0-9-]{1,63}", digest):
        raise ValueError("a beacon's digest must be one lower-case DNS label")
    if not await _ask(address, digest, timeout):
        return False
    settling_time = max(MIN_SETTLING_TIME, SETTLING_IN_LOAD_TIMES * (load_time or ASSUMED_LOAD_TIME))
    for _ in range(ROUNDS if workers > 1 else 0):
        await asyncio.sleep(settling_time / ROUNDS)
        probes = range(min(workers * PROBES_PER_WORKER, MAX_PROBES_PER_ROUND))
        answers = await asyncio.gather(*(_ask(address, digest, timeout) for _ in probes))
        if not all(answers):
            return False
    return True


async def _ask(address: BeaconAddress, digest: str, timeout: float) -> bool:
    # Written by hand because HTTP clients cannot send a PROXY line first.
    preamble = "PROXY UNKNOWN\r\n" if address.proxy_protocol else ""
    request = (
        f"{preamble}{beacon.METHOD} {beacon.PATH} HTTP/1.1\r\n"
        f"Host: {beacon.host(digest)}\r\n"
        f"{beacon.HEADER}: {beacon.HEADER_VALUE}\r\n"
        "User-Agent: fleetgate-beacon\r\n"
        "Connection: close\r\n\r\n"
    )
    serving, reply = b"HTTP/1.1 %d" % beacon.SERVING, b""
    try:
        async with asyncio.timeout(timeout), await anyio.connect_tcp(address.host, address.port) as stream:
            await stream.send(request.encode())
            while len(reply) < len(serving):
                reply += await stream.receive()
    except (OSError, anyio.EndOfStream, anyio.BrokenResourceError) as error:
        cause = f"no answer within {timeout:g} s" if isinstance(error, TimeoutError) else describe(error)
        raise ProxyUnreachable(f"proxy port {address.port} cannot be reached: {cause}") from None
    return reply.startswith(serving)
