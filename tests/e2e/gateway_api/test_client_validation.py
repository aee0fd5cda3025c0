import httpx
import pytest
import trustme

from tests.support.gateway_api import validating_clients
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki


async def test_caddy_lets_in_only_the_clients_of_the_gateways_ca(start_caddy, start_echo):
    caddy = await start_caddy()
    (
        await caddy.load(validating_clients(m.backend("a", await start_echo("a"))).build.body("app/gw"))
    ).raise_for_status()

    async def ask(identity, port=8443):
        return await caddy.request(host="a.test", tls=True, port=port, verify=pki.client_context(identity))

    assert (await ask(pki.issue("client.test"))).json()["name"] == "a"
    for stranger in (None, pki.issue("client.test", ca=trustme.CA())):
        with pytest.raises((httpx.TransportError, OSError)):
            await ask(stranger)
    assert (await ask(None, port=9443)).status_code == 404
