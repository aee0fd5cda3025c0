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

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_STRINGS_AND_COMMENTS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|#.*""")


class NoAnswer(Exception):
    """The message says why."""


class Breach(str):
    """A sentence that also knows by how much a value is out of bounds."""

    excess: float

    @classmethod
    def of(cls, value: float, bound: float) -> "Breach":
        breach = cls(f"the query gave {value:g}, {'above' if value > bound else 'below'} {bound:g}")
        breach.excess = abs(value - bound)
        return breach


def reach(text: str) -> float:
    """How many seconds back a query may look. Where ranges and offsets stand side by side, it is less."""
    text = _STRINGS_AND_COMMENTS.sub("", text)
    ranges = map(_seconds, re.findall(r"\[([^\]:]*)\]", text))
    subqueries = map(_seconds, re.findall(r"\[([^\]:]*):", text))
    offsets = map(_seconds, re.findall(r"\boffset\s+([\w.]+)", text, re.IGNORECASE))
    return max(ranges, default=0) + sum(subqueries) + max(offsets, default=0)


def _seconds(duration: str) -> float:
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)(ms|[smhdwy]?)", duration)
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


async def breach(query: Query, pods: Collection[str]) -> Breach | None:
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
        return Breach.of(max(values), query.highest)
    if query.lowest is not None and min(values) < query.lowest:
        return Breach.of(min(values), query.lowest)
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
