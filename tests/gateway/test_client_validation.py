import httpx
import pytest
import trustme

from tests.gateway.support import CADDY, KONG, Translated, own_fleet_class, with_spec
from tests.sandbox import manifests as m
from tests.sandbox import pki


def translated(*more, class_name="own", ca="ca", dialect=CADDY):
    """Port 8443 validates clients and has the route; port 9443 does neither."""
    validation = {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": ca}]}
    listeners = [
        m.listener(name, port, "HTTPS", secret="cert") for name, port in (("shut", 8443), ("open", 9443))
    ]
    tls = {"frontend": {"default": {"validation": validation}, "perPort": [{"port": 9443, "tls": {}}]}}
    return Translated(
        own_fleet_class(),
        with_spec(m.gateway(listeners=listeners, class_name=class_name), tls=tls),
        m.tls_secret("cert", "a.test"),
        m.resource("v1", "ConfigMap", "ca", data={"ca.crt": pki.CA.cert_pem.bytes().decode()}),
        m.httproute("r", "a", gateway={"name": "gw", "sectionName": "shut"}),
        more,
        dialect=dialect,
        gateway_fleet_namespaces=frozenset(["app"]),
    )


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"dialect": KONG}, "!UnsupportedValue"),
        ({"class_name": "kong"}, "!UnsupportedValue"),
        ({"ca": "absent"}, "!NoValidCACertificate"),
    ],
)
def test_a_listener_that_cannot_validate_its_clients_serves_nothing(setting, reason):
    result = translated(**setting)
    assert result.reasons("Gateway", "gw", "shut")["Accepted"] == reason
    assert result.reasons("Gateway", "gw", "open")["Accepted"] == "Accepted"
    assert result.reasons("HTTPRoute", "r")["Programmed"] == "!Invalid"
    assert result.outcome("HTTPRoute", "r").placements == ()


async def test_caddy_lets_in_only_the_clients_of_the_gateways_ca(start_caddy, start_echo):
    caddy = await start_caddy()
    (
        await caddy.load(translated(m.backend("a", await start_echo("a"))).build.body("app/gw"))
    ).raise_for_status()

    async def ask(identity, port=8443):
        return await caddy.request(host="a.test", tls=True, port=port, verify=pki.client_context(identity))

    assert (await ask(pki.issue("client.test"))).json()["name"] == "a"
    for stranger in (None, pki.issue("client.test", ca=trustme.CA())):
        with pytest.raises((httpx.TransportError, OSError)):
            await ask(stranger)
    assert (await ask(None, port=9443)).status_code == 404
