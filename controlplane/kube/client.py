"""Calls to the API server, in raw JSON.

The typed client is not used: building its models costs far more than reading ours, it raises on the
nulls that Go writes for empty lists, and its watches wait forever on a silent connection.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import aiohttp
import orjson
import structlog

from controlplane.kube import metrics
from controlplane.kube.credentials import Credentials, load_credentials
from controlplane.kube.errors import ApiError, ApiUnreachable, ClusterUnavailable
from controlplane.kube.pacing import RateLimiter

__all__ = [
    "Api",
    "ApiError",
    "ApiUnreachable",
    "ClusterUnavailable",
    "KubeOptions",
    "Manifest",
    "RateLimiter",
    "connect",
]

log = structlog.get_logger()

Manifest = dict[str, Any]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
CONNECT_TIMEOUT = 10.0
REQUEST_TIMEOUT = 30.0
# The API server stores values 10,000 deep, and orjson reads 1,024. Nothing near this deep is ever served.
KEPT_DEPTH = 128
_TEXT_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


@dataclass(frozen=True)
class KubeOptions:
    kubeconfig: str = ""
    apiserver_host: str = ""
    qps: float = 100
    burst: int = 300


class Api:
    def __init__(self, options: KubeOptions, credentials: Credentials, session: aiohttp.ClientSession):
        # Callers await this themselves, so that the Lease skips it and a leadership check can follow it.
        self.limiter = RateLimiter(options.qps, options.burst)
        self._options = options
        self._credentials = credentials
        self._session = session
        self._reloading = asyncio.Lock()

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        params: Mapping[str, str] | None = None,
        content_type: str = "",
        accept: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
        is_bulky: bool = False,
    ) -> Manifest:
        headers = {"Accept": accept}
        if is_bulky:
            # A connection's TLS buffers never shrink, and in time every pooled one would have had its turn.
            headers["Connection"] = "close"
        if body is not None:
            headers["Content-Type"] = content_type or (MERGE_PATCH if method == "PATCH" else JSON)
        async with self._call(
            method,
            path,
            headers,
            params=params,
            data=None if body is None else orjson.dumps(body),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT),
        ) as response:
            return _decode(await response.read())

    @asynccontextmanager
    async def watch(
        self, path: str, *, params: Mapping[str, str], silence: float, accept: str = JSON
    ) -> AsyncIterator[AsyncIterator[Manifest]]:
        """Open a watch. Its events end in `ApiUnreachable` once nothing has come for `silence` seconds."""
        async with self._call(
            "GET",
            path,
            {"Accept": accept},
            params={**params, "watch": "true"},
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT, sock_read=silence),
        ) as response:
            yield _events(response)

    @asynccontextmanager
    async def _call(
        self, method: str, path: str, headers: Mapping[str, str], **arguments: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = self._credentials
        try:
            response = await self._send(credentials, method, path, headers, arguments)
            if response.status == 401:
                response.release()
                response = await self._send(await self._reload(credentials), method, path, headers, arguments)
            async with response:
                if response.status >= 300:
                    raise await _refusal(response)
                yield response
        except TimeoutError as error:
            raise ApiUnreachable("the API server did not answer in time") from error
        except orjson.JSONDecodeError as error:
            raise ApiUnreachable("the answer was not JSON") from error
        except (aiohttp.InvalidURL, UnicodeError) as error:
            raise ApiUnreachable("the address is not a valid URL") from error
        except (aiohttp.ClientError, OSError) as error:
            raise ApiUnreachable(str(error) or type(error).__name__) from error

    async def _send(
        self,
        credentials: Credentials,
        method: str,
        path: str,
        headers: Mapping[str, str],
        arguments: Mapping[str, Any],
    ) -> aiohttp.ClientResponse:
        code = "none"
        try:
            response = await self._session.request(
                method,
                credentials.server + path,
                headers={**headers, **await credentials.headers()},
                ssl=credentials.tls,
                server_hostname=credentials.configuration.tls_server_name,
                proxy=credentials.configuration.proxy,
                allow_redirects=False,
                **arguments,
            )
            code = str(response.status)
            return response
        except (aiohttp.ClientError, UnicodeError):
            raise
        except ValueError:
            raise ApiUnreachable("the token or the proxy's address cannot be used in a request") from None
        finally:
            metrics.API_REQUESTS.labels(method, code).inc()

    async def _reload(self, refused: Credentials) -> Credentials:
        """Read the credentials again, once for all the calls that were refused together."""
        async with self._reloading:
            if self._credentials is refused:
                try:
                    self._credentials = await load_credentials(
                        self._options.kubeconfig, self._options.apiserver_host
                    )
                except ClusterUnavailable as error:
                    log.warning("Could not read the API server credentials again", cause=str(error))
            return self._credentials


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Manifest]:
    # aiohttp's own line reader refuses lines as long as a large object.
    unfinished = b""
    async for chunk in response.content.iter_any():
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            yield _decode(line)


def _decode(text: bytes) -> Manifest:
    try:
        answer = orjson.loads(text)
    except orjson.JSONDecodeError:
        # One object that is nested too deep must not make its whole kind unreadable.
        answer = orjson.loads(_cut_deep_values(text))
    if not isinstance(answer, dict):
        raise ApiUnreachable("the answer was not a JSON object")
    return answer


def _cut_deep_values(text: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for found in _TEXT_OR_BRACKET.finditer(text):
        if found[1] and (depth := depth + 1) == KEPT_DEPTH + 1:
            kept += [text[start : found.start()], b"null"]
        elif found[2] and (depth := depth - 1) == KEPT_DEPTH:
            start = found.end()
    return b"".join([*kept, text[start:]])


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    """The status counts whatever the body is: a load balancer or a mesh may have answered."""
    message = response.reason or ""
    with suppress(orjson.JSONDecodeError):
        match orjson.loads(await response.read()) if response.content_type == JSON else None:
            case {"message": str(said)} if said:
                message = said
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, float(retry_after) if retry_after.isdecimal() else 0)


@asynccontextmanager
async def connect(options: KubeOptions) -> AsyncIterator[Api]:
    """Raises `ClusterUnavailable` unless an API server answers and accepts the credentials."""
    credentials = await load_credentials(options.kubeconfig, options.apiserver_host)
    async with aiohttp.ClientSession(
        # Each watch holds a connection, so any limit on them could starve the Lease.
        connector=aiohttp.TCPConnector(limit=0),
        headers={"User-Agent": f"fleetgate/{version('fleetgate')}"},
    ) as session:
        api = Api(options, credentials, session)
        try:
            await api.request("GET", "/version", timeout=CONNECT_TIMEOUT)
        except ApiUnreachable as error:
            raise ClusterUnavailable(
                f"The Kubernetes API server at {credentials.server} cannot be reached: {error}."
            ) from error
        except ApiError as error:
            # A server that is overloaded or still starting is there, and the watches will wait for it.
            if error.status < 500 and error.status != 429:
                raise ClusterUnavailable(
                    f"The Kubernetes API server at {credentials.server} refused us: {error}."
                ) from error
        yield api
