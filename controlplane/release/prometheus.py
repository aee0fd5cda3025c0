"""Asks Prometheus whether the proxies that have a change are doing well."""

import math
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from controlplane.release.options import Query

if TYPE_CHECKING:
    import httpx

TIMEOUT = 5.0


class NoAnswer(Exception):
    """The message says why."""


async def breach(query: Query, pods: Collection[str]) -> str | None:
    """Says how the query is out of its bounds, if it is."""
    import httpx  # Slow to load, and most replicas have no query to ask.

    # Names go inside a quoted regular expression, where a backslash would need escaping in turn.
    names = "|".join(
        re.sub(r"[^\w:-]", lambda it: "[.]" if it[0] == "." else ".", pod) for pod in sorted(pods)
    )
    try:
        async with httpx.AsyncClient(timeout=TIMEOUT) as client:
            reply = await client.post(
                f"{query.url}/api/v1/query", data={"query": query.text.replace("$pods", names)}
            )
    except httpx.HTTPError as error:
        raise NoAnswer(f"Prometheus cannot be reached ({type(error).__name__})") from None
    values = [value for value in _values(reply) if not math.isnan(value)]
    if not values:
        raise NoAnswer("the query has no data")
    if query.highest is not None and max(values) > query.highest:
        return f"the query gave {max(values):g}, above {query.highest:g}"
    if query.lowest is not None and min(values) < query.lowest:
        return f"the query gave {min(values):g}, below {query.lowest:g}"
    return None


def _values(reply: "httpx.Response") -> list[float]:
    try:
        match reply.json():
            case {"data": {"resultType": "scalar", "result": [_, value]}}:
                return [float(value)]
            case {"data": {"resultType": "vector", "result": list(series)}}:
                return [float(each["value"][1]) for each in series]
            case {"error": str(error)}:
                raise NoAnswer(f"Prometheus refused the query: {error[:200]}")
    except (ValueError, LookupError, TypeError):
        pass
    raise NoAnswer(f"the answer (HTTP {reply.status_code}) is not a scalar or an instant vector")
