"""Raw requests to the API server, and the paths of its kinds."""

import asyncio
import json
from typing import NamedTuple

import aiohttp

from tests.support.sandbox import pki

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class NotFound(ApiError, LookupError):
    """A LookupError, so that `eventually` waits for the object to appear."""


class Served(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool


class Api:
    def __init__(self, url, token):
        self.kinds = {}
        self._session = aiohttp.ClientSession(
            url,
            connector=aiohttp.TCPConnector(ssl=pki.client_context(), limit=0),
            headers={"Authorization": f"Bearer {token}", "User-Agent": "sandbox"},
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=4 * 2**20,  # Bounds the line that holds one watch event.
        )

    async def close(self):
        await self._session.close()

    async def request(self, method, path, body=None, *, params=None, headers=None):
        # default=str: YAML reads unquoted timestamps as datetimes.
        data = None if body is None else json.dumps(body, default=str)
        headers = {"Content-Type": "application/json", **(headers or {})}
        async with self._session.request(method, path, data=data, params=params, headers=headers) as response:
            await _raise_for_status(response)
            is_json = response.content_type == "application/json"
            return await (response.json() if is_json else response.text())

    async def watch(self, path, params):
        while True:
            async with self._session.get(path, params={"watch": "true", **params}) as response:
                # A new CRD's watches are turned away until its cache has filled.
                if response.status != 429:
                    await _raise_for_status(response)
                    async for line in response.content:
                        yield json.loads(line)
                    return
            await asyncio.sleep(0.2)

    async def discover(self):
        kinds = {}
        for root in ("/api", "/apis"):
            listing = await self.request("GET", root, headers={"Accept": _DISCOVERY})
            for group in listing["items"]:
                for version in group["versions"]:  # The preferred one comes first.
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}"
                    for resource in version.get("resources", ()):
                        namespaced = resource["scope"] == "Namespaced"
                        served = Served(api_version.lstrip("/"), resource["resource"], namespaced)
                        kinds.setdefault(resource["responseKind"]["kind"], served)
        self.kinds = kinds

    def path(self, kind, name=None, namespace=None, api_version=None):
        served = self.kinds[kind]
        api_version = api_version or served.api_version
        parts = ["/apis" if "/" in api_version else "/api", api_version]
        if served.namespaced and namespace not in (None, "*"):
            parts += ["namespaces", namespace]
        return "/".join([*parts, served.plural, *([name] if name else [])])


async def _raise_for_status(response):
    if response.ok:
        return
    is_json = response.content_type == "application/json"
    message = (await response.json()).get("message") if is_json else await response.text()
    error = NotFound if response.status == 404 else ApiError
    raise error(response.status, f"{response.method} {response.url.path}: {message}")
