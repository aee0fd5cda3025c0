import pytest

from tests.support.gateway_api import (
    BACKEND_CA,
    CADDY,
    KONG,
    Translated,
    backend_tls_policy,
)
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.waiting import eventually


@pytest.mark.parametrize("proxy", [pytest.param("kong", marks=pytest.mark.kong), "caddy"])
async def test_a_real_proxy_verifies_the_backend(proxy, start_kong, start_caddy, start_echo):
    started = await (start_kong(flavour="expressions") if proxy == "kong" else start_caddy())
    echo = await start_echo("a", tls=pki.issue("a.test"))
    for hostname, status in (("a.test", 200), ("other.test", 502)):
        result = Translated(
            m.gateway(listeners=[m.listener(port=started.http_port)]),
            [m.backend("a", echo), m.httproute("r", "a"), BACKEND_CA, backend_tls_policy("p", hostname)],
            dialect=KONG if proxy == "kong" else CADDY,
        )
        (await started.load(result.build.body())).raise_for_status()

        async def answers(status=status):
            return (await started.request("/", host="public.test")).status_code == status

        await eventually(answers)
