"""421 where the Host belongs to another listener than the server name does."""

import httpx

from tests.support.gateway_api import CADDY, Translated
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki

HOSTNAMES = ["a.test", "*.w.test", "own.w.test"]
# By server name and Host.
EXPECTED = {
    ("a.test", "a.test"): 200,
    ("A.test", "a.test:8443"): 200,
    ("a.test", "x.w.test"): 421,
    ("a.test", "x.w.test:+8443"): 421,
    ("x.w.test", "y.z.w.test"): 200,
    ("x.w.test", "own.w.test"): 421,
    ("own.w.test", "X.w.test:8443"): 421,
    (None, "a.test"): 200,
}
WITH_CATCH_ALL = {("a.test", "b.test"): 421, ("b.test", "a.test"): 421, ("b.test", "c.test"): 200}
WITHOUT_CATCH_ALL = {("a.test", "b.test"): 404}


def site(echo, dialect, hostnames, **options):
    listeners = [m.listener(f"l{at}", 8443, "HTTPS", name, "cert") for at, name in enumerate(hostnames)]
    manifests = m.tls_secret("cert", "a.test"), m.backend("a", echo), m.httproute("r", "a")
    return Translated(m.gateway(listeners=listeners), manifests, dialect=dialect, **options)


async def answers(proxy, expected):
    found = {}
    for server_name, host in expected:
        async with httpx.AsyncClient(verify=pki.unverified_context(), http2=True, timeout=60) as client:
            named = {"sni_hostname": server_name} if server_name else {}
            reply = await client.get(
                f"https://{proxy.address}:8443/", headers={"Host": host}, extensions=named
            )
            found[server_name, host] = reply.status_code
    return found


async def test_on_kong(served):
    await served.load(*site(served.echo, served.dialect, [*HOSTNAMES, None]).entities(object))
    assert await answers(served.kong, EXPECTED | WITH_CATCH_ALL) == EXPECTED | WITH_CATCH_ALL
    await served.change(*site(served.echo, served.dialect, HOSTNAMES).entities(object))
    assert await answers(served.kong, EXPECTED | WITHOUT_CATCH_ALL) == EXPECTED | WITHOUT_CATCH_ALL


async def test_kics_matching_keeps_kics_answer(served):
    await served.load(*site(served.echo, served.dialect, HOSTNAMES, matching="kic").entities(object))
    assert await answers(served.kong, [("x.w.test", "a.test")]) == {("x.w.test", "a.test"): 200}


async def test_on_caddy(start_caddy, start_echo):
    caddy, echo = await start_caddy(), await start_echo("a")
    (await caddy.load(site(echo, CADDY, [*HOSTNAMES, None]).build.body())).raise_for_status()
    assert await answers(caddy, EXPECTED | WITH_CATCH_ALL) == EXPECTED | WITH_CATCH_ALL
    (await caddy.load(site(echo, CADDY, HOSTNAMES).build.body())).raise_for_status()
    assert await answers(caddy, WITHOUT_CATCH_ALL) == WITHOUT_CATCH_ALL
