import contextlib
import uuid

import pytest

from controlplane.app.offline import build
from controlplane.cli.manifests import resource_of
from controlplane.model.dialect import Dialect
from controlplane.translate.core.options import Options
from tests.support import objects
from tests.support.ingress_cases import Case, resources_of
from tests.support.sandbox import network
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kong import UNDER_TEST, Kong
from tests.support.sandbox.waiting import eventually

ROUTERS = ["expressions", "traditional_compatible", "traditional"]


@pytest.fixture(scope="module")
async def echoes():
    async with contextlib.AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(Echo(name, address))
            for name, address in objects.ADDRESSES.items()
        }


@pytest.fixture(scope="package")
async def kongs():
    """One Kong for each router."""
    network.add_host("outside.backend.test", objects.ADDRESSES["b"])
    network.add_host("a.by-name.svc", objects.ADDRESSES["c"])
    env = {
        "LOGS_URL": f"http://{objects.ADDRESSES['c']}:8080/",
        # Or else a connection that one service has verified would be reused for another.
        "KONG_UPSTREAM_KEEPALIVE_POOL_SIZE": "0",
    }
    async with contextlib.AsyncExitStack() as stack:
        yield {
            router: await stack.enter_async_context(Kong(router, env=env, **UNDER_TEST)) for router in ROUTERS
        }


@pytest.fixture(scope="module", params=ROUTERS)
async def loaded(request, kongs, echoes):
    kong = kongs[request.param]
    tests = [each for each in vars(request.module).values() if hasattr(each, "manifests")]
    last_host = f"{uuid.uuid4()}.test"
    resources = [resource_of(each, "last") for each in (*objects.backend(), objects.ingress(host=last_host))]
    resources += [resource for test in tests for resource in resources_of(test)]
    installed = (await kong.admin.get("/")).json()["plugins"]["available_on_server"]
    options = Options(rewrite_uris=True, denied_plugins=frozenset({"pre-function"}))
    abilities = {"runs_lua": False, "live_protocol": 1} if UNDER_TEST else {}
    built = build(
        resources, options, Dialect("kong", kong.flavour, kong.release, frozenset(installed), **abilities)
    )
    response = await kong.load(built.body())
    assert response.status_code == 201, response.text

    async def is_served():
        reply = await kong.request("/", host=last_host)
        return reply.status_code == 200 and reply.json()["name"] == "a"

    await eventually(is_served)
    return kong, built


@pytest.fixture
def case(request, loaded):
    return Case(request.function, *loaded)
