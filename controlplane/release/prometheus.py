"""Asks Prometheus whether the proxies that have a change are doing well."""

import asyncio
import math
import re
from collections.abc import Collection

import httpx
import orjson

from controlplane.release.options import Query

TIMEOUT = 5.0
MAX_ANSWER_BYTES = 8 * 2**20


class NoAnswer(Exception):
    """The message says why."""


async def breach(query: Query, pods: Collection[str]) -> str | None:
    """Says how the query is out of its bounds, if it is."""
    # Names go inside a quoted regular expression, where a backslash would need escaping in turn.
    names = "|".join(
        re.sub(r"[^\w:-]", lambda it: "[.]" if it[0] == "." else ".", pod) for pod in sorted(pods)
    )
    status, answer = await _ask(query.url, query.text.replace("$pods", names))
    values = [value for value in _values(status, answer) if not math.isnan(value)]
    if not values:
        raise NoAnswer("the query has no data")
    if query.highest is not None and max(values) > query.highest:
        return f"the query gave {max(values):g}, above {query.highest:g}"
    if query.lowest is not None and min(values) < query.lowest:
        return f"the query gave {min(values):g}, below {query.lowest:g}"
    return None


async def _ask(url: str, text: str) -> tuple[int, bytes]:
    client, answer = _client(url), bytearray()
    try:
        async with (
            asyncio.timeout(TIMEOUT),
            client,
            client.stream("POST", f"{url}/api/v1/query", data={"query": text}) as reply,
        ):
            async for piece in reply.aiter_bytes():
                answer += piece
                if len(answer) > MAX_ANSWER_BYTES:
                    break
    # An odd address, ours or a proxy variable's, raises more than httpx's own errors.
    except Exception as error:
        raise NoAnswer(f"Prometheus cannot be reached ({type(error).__name__})") from None
    if len(answer) > MAX_ANSWER_BYTES:
        raise NoAnswer(f"the answer is longer than {MAX_ANSWER_BYTES >> 20} MiB")
    return reply.status_code, bytes(answer)


def _client(url: str) -> httpx.AsyncClient:
    try:
        return httpx.AsyncClient(timeout=TIMEOUT, verify=url.lower().startswith("https:"))
    except OSError as error:
        cause = f"the authorities in SSL_CERT_FILE or SSL_CERT_DIR cannot be loaded ({error.strerror})"
    except (ValueError, ImportError, httpx.InvalidURL):
        cause = "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY cannot be used"  # They may hold a password.
    raise NoAnswer(cause)


def _values(status: int, answer: bytes) -> list[float]:
    try:
        match orjson.loads(answer):
            case {"data": {"resultType": "scalar", "result": [_, value]}}:
                return [float(value)]
            case {"data": {"resultType": "vector", "result": list(series)}}:
                return [float(each["value"][1]) for each in series]
            case {"error": str(error)}:
                raise NoAnswer(f"Prometheus refused the query: {error[:200]}")
    except (ValueError, LookupError, TypeError):
        pass
    raise NoAnswer(f"the answer (HTTP {status}) is not a scalar or an instant vector")
