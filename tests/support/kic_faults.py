"""Manifests that trouble KIC 3.5 on a traditional router. Real KIC is tested against these lists."""

from tests.support import objects as o
from tests.support.gateway_api import stream_ingress, to
from tests.support.objects import backend, ingress
from tests.support.sandbox import manifests as m

SLASHED = {"annotations": {"konghq.com/tags": "team/shop"}}
STAMP = {
    "type": "RequestHeaderModifier",
    "requestHeaderModifier": {"add": [{"name": "X-Rule", "value": "1"}]},
}


def route(*rules, **annotations):
    return m.httproute("web", hostnames=[o.HOST], rules=list(rules), annotations=o.annotated(annotations))


def on_path(value, type="PathPrefix"):
    return route(to("a", matches=[{"path": {"type": type, "value": value}}]))


def redirect(**fields):
    return route({"filters": [{"type": "RequestRedirect", "requestRedirect": fields}]})


def half_rotated(name):
    """A new certificate beside the old key."""
    old, new = (m.tls_secret(name, o.HOST) for _ in range(2))
    return old | {"data": old["data"] | {"tls.crt": new["data"]["tls.crt"]}}


# KIC serves the rest, and its count of broken resources rises.
COUNTED = {
    "no Service": [ingress()],
    "no such port": [backend(), ingress(port=81)],
    "no such port of a backendRef": [backend(), route(to("a", port=81))],
    "no Service of a stream": [stream_ingress("TCPIngress", "web", 9000, "a")],
    "no TLS Secret": [backend(), ingress(tls="tls")],
    "half a rotation": [backend(), ingress(tls="tls"), half_rotated("tls")],
    "half a listener's rotation": [
        m.gateway("secure", [m.listener("https", 443, "HTTPS", secret="tls")]),
        half_rotated("tls"),
    ],
    "no plugin": [backend(), ingress(plugins="absent")],
    "no credential": [o.consumer("kim", "absent")],
    "no consumer group": [o.consumer("kim", consumerGroups=["absent"])],
    "no upstream policy": [backend(upstream_policy="absent"), ingress()],
    "no KongIngress": [backend(override="absent"), ingress()],
    "no client certificate": [backend(protocol="https", client_cert="absent"), ingress()],
    "CAs and no verification": [backend(protocol="https", ca_certificates_secrets="absent"), ingress()],
}

# Fleetgate serves these, and Kong refuses KIC's whole config. With each, a word of what `validate` says.
STOPPING = {
    "a redirect with no host": ("no hostname", [redirect(scheme="https")]),
    "a slash in a tag": ("slash", [backend(), ingress(tags="team/shop")]),
    "a slash in a Service's tag": ("slash", [backend(tags="team/shop"), ingress()]),
    "a slash in a certificate's tag": (
        "Secret",
        [backend(), ingress(tls="tls"), m.tls_secret("tls", o.HOST, **SLASHED)],
    ),
    "a slash in a credential's tag": (
        "Secret",
        [
            o.consumer("kim", "key"),
            m.secret("key", {"key": "1"}, labels={"konghq.com/credential": "key-auth"}, **SLASHED),
        ],
    ),
    "WebSockets": ("write http", [backend(protocol="ws"), ingress()]),
    "a stream's protocol": ("cannot speak", [backend(protocol="tcp"), ingress()]),
    "no timeout": ("read-timeout", [backend(read_timeout="0"), ingress()]),
    "no timeout for a rule": ("zero", [backend(), route(to("a", timeouts={"backendRequest": "0s"}))]),
    "a bad host header": ("host-header", [backend(host_header="a b"), ingress()]),
    "verification of plain text": ("tls-verify", [backend(tls_verify="true"), ingress()]),
    "a server name without TLS": ("snis", [backend(), ingress(snis=o.HOST, protocols="http")]),
    "a bad path handling": ("path-handling", [backend(), ingress(path_handling="v2")]),
    "a bracket in a path": ("without escaping", [backend(), ingress(path="/a(b", path_type="Exact")]),
    "a bracket in a rule's path": ("without escaping", [backend(), on_path("/a(b")]),
    "an anchored regex": ("begin it", [backend(), on_path("^/a", "RegularExpression")]),
    "a great weight": ("65535", [backend(), route(to({"name": "a", "port": 80, "weight": 70_000}))]),
    "a disabled twin": (
        "two key-auth",
        [
            *(backend(), ingress(plugins="on,off")),
            *(o.plugin("on", "key-auth"), o.plugin("off", "key-auth", disabled=True)),
        ],
    ),
}

# They look like those, and neither controller minds.
HARMLESS = {
    "a redirect with a host": [redirect(scheme="https", hostname="to.test")],
    "verification of TLS": [backend(protocol="https", tls_verify="true"), ingress()],
    "a server name": [backend(), ingress(snis=o.HOST)],
    "a regex": [backend(), on_path("/a.*", "RegularExpression")],
}

TWIN_OF_A_FILTER = [
    backend(),
    o.plugin("stamp", "request-transformer", o.stamp("plugin")),
    route(to("a", filters=[STAMP]), plugins="stamp"),
]
