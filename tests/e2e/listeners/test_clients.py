"""Client certificate validation on Kong."""

import asyncio
import http.client
import socket
import ssl
from dataclasses import replace

import httpx
import pytest
import trustme

from controlplane.model.tls import Listener
from tests.support.gateway_api import Translated, fleet_label, own_fleet_class, with_spec
from tests.support.kong_entities import Served, rendered
from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki

OTHER_CA = trustme.CA()
LOWER_CA = OTHER_CA.create_child_ca()
AUTHORITIES = {"ours": pki.CA, "other": OTHER_CA, "lower": LOWER_CA}
OURS, OTHERS, LOWERS = (pki.issue("client.test", ca=each) for each in AUTHORITIES.values())
SOCKETS = {80: 8000, 443: 8443, 444: 9443}
REFUSED = "no handshake"
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


def by(*names, mode="AllowValidOnly"):
    references = [{"group": "", "kind": "ConfigMap", "name": name} for name in names]
    return {"validation": {"caCertificateRefs": references, "mode": mode}} if names else {}


def site(served, default, on_444=None, ports=(443, 444), matching="spec", **route):
    listeners = [m.listener(f"p{port}", port, "HTTPS", secret="cert") for port in ports]
    frontend = {"default": default, "perPort": [] if on_444 is None else [{"port": 444, "tls": on_444}]}
    published = [{"name": f"p{port}", "port": port, "targetPort": SOCKETS[port]} for port in (80, *ports)]
    translated = Translated(
        own_fleet_class(),
        with_spec(m.gateway(listeners=listeners, class_name="own"), tls={"frontend": frontend}),
        m.service("proxy", published, labels=fleet_label("gw")),
        [
            m.resource("v1", "ConfigMap", name, data={"ca.crt": ca.cert_pem.bytes().decode()})
            for name, ca in AUTHORITIES.items()
        ],
        [m.tls_secret("cert", "a.test"), m.backend("a", served.echo), m.httproute("r", "a", **route)],
        dialect=served.dialect,
        gateway_fleet_namespaces=frozenset(["app"]),
        matching=matching,
    )
    return translated.entities(object, "app/gw")


class Client:
    """It offers the session of its last connection, whatever the port."""

    def __init__(self, served, identity=None, version=ssl.TLSVersion.TLSv1_3):
        self._address, self._session, self.has_resumed = served.kong.address, None, False
        self._context = pki.client_context(identity)
        self._context.check_hostname, self._context.verify_mode = False, ssl.CERT_NONE
        self._context.maximum_version = version

    async def ask(self, port=8443, server_name="a.test"):
        try:
            return await asyncio.to_thread(self._ask, port, server_name)
        except OSError:
            return REFUSED

    def _ask(self, port, server_name):
        plain = socket.create_connection((self._address, port), timeout=60)
        with self._context.wrap_socket(plain, server_hostname=server_name, session=self._session) as secure:
            secure.sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
            with http.client.HTTPResponse(secure) as reply:
                reply.begin()
                self._session, self.has_resumed = secure.session, secure.session_reused
                return reply.status


async def answers(served, port, **options):
    """For our CA's client, the other CA's, and one with no certificate."""
    return [await Client(served, each, **options).ask(port) for each in (OURS, OTHERS, None)]


@pytest.mark.parametrize("version", VERSIONS, ids=lambda each: each.name)
async def test_each_port_lets_in_the_clients_of_its_own_cas(served, version):
    await served.load(*site(served, by("ours"), by("other")))
    assert await answers(served, 8443, version=version) == [200, REFUSED, REFUSED]
    assert await answers(served, 9443, version=version) == [REFUSED, 200, REFUSED]


@pytest.mark.parametrize("server_name", [None, "elsewhere.test"])
async def test_the_server_name_makes_no_difference(served, server_name):
    await served.load(*site(served, by("ours")))
    assert [await Client(served, each).ask(8443, server_name) for each in (OURS, None)] == [200, REFUSED]


async def test_a_chain_may_pass_through_an_intermediate_or_end_at_one(served):
    await served.load(*site(served, by("other"), by("lower")))
    client = Client(served, LOWERS)
    assert [await client.ask(port) for port in (8443, 8443, 9443)] == [200, 200, 200]
    assert await Client(served, OTHERS).ask(9443) == REFUSED


async def test_the_insecure_fallback_lets_anyone_in(served):
    await served.load(*site(served, by("ours", mode="AllowInsecureFallback")))
    assert await answers(served, 8443) == [200, 200, 200]


@pytest.mark.parametrize("version", VERSIONS, ids=lambda each: each.name)
async def test_a_session_of_an_open_port_does_not_carry_over(served, version):
    await served.load(*site(served, by("ours"), by()))
    stranger, known = Client(served, None, version), Client(served, OURS, version)
    assert [await stranger.ask(port) for port in (9443, 8443)] == [200, REFUSED]
    assert [await known.ask(port) for port in (9443, 8443)] == [200, 200]


@pytest.mark.parametrize("version", VERSIONS, ids=lambda each: each.name)
@pytest.mark.parametrize(("identity", "then"), [(OURS, 200), (None, REFUSED)], ids=["known", "stranger"])
async def test_a_session_from_before_validation_is_refused_and_then_forgotten(
    served, version, identity, then
):
    await served.load(*site(served, by()))
    client = Client(served, identity, version)
    assert ([await client.ask(), await client.ask()], client.has_resumed) == ([200, 200], True)
    await served.change(*site(served, by("ours")))
    assert [await client.ask(), await client.ask()] == [421, then]


@pytest.mark.parametrize("http2", [True, False])
async def test_an_open_connection_loses_its_access_with_its_ca(served, http2):
    await served.load(*site(served, by("ours", "other")))
    async with httpx.AsyncClient(verify=pki.client_context(OURS), http2=http2, timeout=60) as client:

        async def ask():
            reply = await client.get(
                f"https://{served.kong.address}:8443/", extensions={"sni_hostname": "a.test"}
            )
            assert (reply.http_version == "HTTP/2") == http2
            return reply.status_code

        assert [await ask(), await ask()] == [200, 200]
        await served.change(*site(served, by("other")))
        assert await ask() == 421
    assert await answers(served, 8443) == [REFUSED, 200, REFUSED]


async def test_with_no_ca_left_nothing_is_served(served):
    await served.load(*site(served, by("ours"), by()))
    await served.change(*site(served, by("gone"), by()))
    assert (await answers(served, 8443), await answers(served, 9443)) == ([404] * 3, [200] * 3)


@pytest.mark.parametrize("matching", ["spec", "kic"])
@pytest.mark.parametrize("hostnames", [["a.test"], []], ids=["host", "any"])
async def test_no_other_port_leads_to_the_route(served, hostnames, matching):
    """Kong listens on 9443 though its Service does not say so, and trusts every client's word for TLS."""
    await served.load(*site(served, by("ours"), ports=[443], hostnames=hostnames, matching=matching))
    for host in ("a.test", "a.test:443", "a.test:8443"):
        assert (await served.kong.request(host=host, tls=True, port=9443)).status_code == 404
        assert (await served.request(host=host, headers={"X-Forwarded-Proto": "https"})).status_code == 404
    assert await Client(served, OURS).ask() == 200


async def test_a_route_is_closed_while_its_listeners_settings_are_missing(served):
    await served.load(*(each for each in site(served, by("ours")) if not isinstance(each, Listener)))
    assert await answers(served, 8443) == [500] * 3


async def test_a_kong_without_the_plugin_serves_nothing_on_a_port_that_validates(start_kong, start_echo):
    skip_unless_live()
    kong = await start_kong(https_ports=[8443, 9443])
    async with httpx.AsyncClient(timeout=60) as client:
        stock = await Served.open(kong, await start_echo("a"), client)
        await stock.load(*site(stock, by(), ports=[443]))
        assert await answers(stock, 8443) == [200] * 3
        await stock.load(*site(stock, by("ours"), ports=[443]))
        assert await answers(stock, 8443) == [404] * 3
        # Nor does it take what its neighbours get, and leave the guard out.
        live = Served(kong, stock.echo, client, replace(stock.dialect, live_protocol=1))
        theirs = rendered(site(live, by("ours"), ports=[443]), live.dialect)
        assert (await kong.load(bytes(theirs.body))).status_code == 400
