"""What every generated estate has besides its routes: backends, plugins, a consumer and Gateways."""

import datetime
import functools

from cryptography import x509
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from tests.support.sandbox import manifests as m

KONG_API = "configuration.konghq.com/v1"
NAMESPACES = ("shop", "team")
GATEWAY_NAMESPACE = "shop"
PLAIN_PORT, TLS_PORT = 18080, 18443
API_KEY = "open-sesame"
FLAGS = ("--publish-service=kong/proxy", "--feature-gates=RewriteURIs=true")

HOST, OTHER_HOST, DEEP_HOST = "a.example.test", "b.example.test", "a.b.example.test"
WILDCARD, DEEP_WILDCARD = "*.example.test", "*.b.example.test"

SERVICES = {
    "one": {},
    "two": {},
    "locked": {"konghq.com/plugins": "auth"},
    "based": {"konghq.com/path": "/base"},
    "rpc": {"konghq.com/protocol": "grpc"},
}
_ANY_PROTOCOL = {"protocols": ["http", "https", "grpc", "grpcs"]}
PLUGINS = {
    "auth": {"plugin": "key-auth"},
    "rpc-auth": {"plugin": "key-auth", **_ANY_PROTOCOL},
    "office": {"plugin": "ip-restriction", "config": {"allow": ["198.51.100.0/24"]}, **_ANY_PROTOCOL},
    "capture": {"plugin": "request-transformer", "config": {"replace": {"uri": "/c/$(uri_captures[1])"}}},
}
PRIVATE_GATEWAY = "private"  # It takes the routes of its own namespace only.
# For each Gateway, its listeners' names, protocols and hostnames.
GATEWAYS = {
    "both": [("http", "HTTP", None), ("https", "HTTPS", None)],
    "secure": [("https", "HTTPS", None)],
    "named": [
        ("http-a", "HTTP", HOST),
        ("https-a", "HTTPS", HOST),
        ("http-wild", "HTTP", WILDCARD),
        ("https-deep", "HTTPS", DEEP_WILDCARD),
    ],
    PRIVATE_GATEWAY: [("http-b", "HTTP", OTHER_HOST)],
}


def installation():
    """What Kong's chart and its guide set up."""
    ports = [m.port("http", 80, 8000), m.port("https", 443, 8443)]
    balancer = {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False}
    address = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.250"}]}}}
    return [
        m.resource("v1", "Namespace", "kong"),
        m.service("proxy", ports, "kong", **balancer) | address,
        m.ingress_class(),
        m.gateway_class(),
    ]


def furniture():
    objects = installation()
    addresses = (f"192.0.2.{number}" for number in range(10, 250))
    for namespace in NAMESPACES:
        objects.append(m.resource("v1", "Namespace", namespace))
        for name, annotations in SERVICES.items():
            meta = {"namespace": namespace, "annotations": annotations or None}
            objects += m.backend(name, next(addresses), target_port=PLAIN_PORT, **meta)
        for name, fields in PLUGINS.items():
            objects.append(m.resource(KONG_API, "KongPlugin", name, namespace, **fields))
    home = {"namespace": GATEWAY_NAMESPACE}
    ours = {"annotations": {"kubernetes.io/ingress.class": "kong"}}
    return [
        *objects,
        m.secret("key", {"key": API_KEY}, labels={"konghq.com/credential": "key-auth"}, **home),
        m.resource(KONG_API, "KongConsumer", "ada", **home, **ours, username="ada", credentials=["key"]),
        m.secret("tls", key_pair(), "kubernetes.io/tls", **home),
        *(m.gateway(name, [_listener(name, *each) for each in GATEWAYS[name]], **home) for name in GATEWAYS),
    ]


def _listener(gateway, name, protocol, hostname):
    port, secret = (443, "tls") if protocol == "HTTPS" else (80, None)
    allowed = {"namespaces": {"from": "Same" if gateway == PRIVATE_GATEWAY else "All"}}
    return m.listener(name, port, protocol, hostname, secret, allowedRoutes=allowed)


@functools.cache
def key_pair():
    """The same in every run, since the key is fixed and Ed25519 signs without randomness."""
    key = ec.derive_private_key(13, ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=example.test")
    start, end = datetime.datetime(2020, 1, 1), datetime.datetime(2120, 1, 1)
    signer = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
    issuer = x509.Name.from_rfc4514_string("CN=oracle")
    certificate = x509.CertificateBuilder(issuer, name, key.public_key(), 1, start, end).sign(signer, None)
    return {
        "tls.crt": certificate.public_bytes(pem.Encoding.PEM).decode(),
        "tls.key": key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()).decode(),
    }
