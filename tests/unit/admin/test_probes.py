import asyncio
from functools import partial

import httpx
import pytest

from controlplane.admin.address import Address, CannotListen
from controlplane.admin.http import serve_health
from tests.support.kube_client import running
from tests.support.sandbox import network
from tests.support.sandbox.waiting import eventually


async def test_readyz_says_what_is_lacking_and_a_taken_port_is_named():
    address, lacking = Address("127.0.0.1", network.free_port()), ["Ingresses are not listed yet"]
    serving = asyncio.create_task(serve_health(address, lambda: lacking))
    try:
        async with httpx.AsyncClient(base_url=f"http://{address}") as http:

            async def is_alive():
                return (await http.get("/healthz")).text == "ok"

            await eventually(is_alive)
            unready = await http.get("/readyz")
            assert unready.status_code == 500 and lacking.pop() in unready.text
            assert (await http.get("/readyz")).status_code == 200
        with pytest.raises(CannotListen, match=f"on {address}: Address already in use"):
            await serve_health(address, list)
    finally:
        serving.cancel()
        await asyncio.wait([serving])


@pytest.mark.skipif(not network.has_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize("wildcard", ["", "0.0.0.0", "[::]"])
async def test_any_wildcard_means_both_address_families(wildcard):
    port = network.free_port()
    async with running(serve_health(Address.parse(f"{wildcard}:{port}"), list)), httpx.AsyncClient() as http:
        for host in ("127.0.0.1", "[::1]"):
            answer = await eventually(partial(http.get, f"http://{host}:{port}/healthz"), timeout=10)
            assert answer.text == "ok"
