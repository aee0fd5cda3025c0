"""Connects to Redis, directly or through Sentinel."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, cast

from redis.asyncio import Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from controlplane.history.redis_options import RedisOptions


@asynccontextmanager
async def connect(options: RedisOptions) -> AsyncIterator[Redis]:
    """Files are read each time, so a rotated password or certificate needs no restart."""
    url = options.url
    transport: dict[str, Any] = {
        "socket_timeout": options.timeout,
        "socket_connect_timeout": options.timeout,
        # A transaction that was sent twice would add its entry twice.
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
    }
    if url.tls:
        files = {"ca_certs": options.ca_file, "certfile": options.cert_file, "keyfile": options.key_file}
        transport |= {"ssl": True, "ssl_check_hostname": True}
        transport |= {f"ssl_{name}": str(file) for name, file in files.items() if file}
    access: dict[str, Any] = {
        "db": url.database,
        "username": url.username or None,
        "password": _read(options.password_file) or url.password or None,
    }
    async with AsyncExitStack() as stack:
        if url.master:
            own = transport | {"password": _read(options.sentinel_password_file)}
            sentinel = cast(Any, Sentinel)(url.servers, sentinel_kwargs=own)  # It has no annotations.
            for each in sentinel.sentinels:
                stack.push_async_callback(each.aclose)
            client = sentinel.master_for(url.master, **transport, **access)
        else:
            ((host, port),) = url.servers
            client = Redis(host=host, port=port, **transport, **access)
        stack.push_async_callback(client.aclose)
        yield client


def _read(file: Path | None) -> str | None:
    return file.read_text(encoding="utf-8-sig").strip() if file else None
