"""Small sound objects that between them use every list and string that we read.

`@` marks where copies of an item differ, and an object with `@` in its name is copied for each name that
refers to it. `«piece»` is what a string grows by; without one it grows by letters at its end.
"""

from tests.support import filters as f
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.tenancy.variants import NEW_AUTHORITY

HOST = "h@.tenant.test"
TLS_PORT = 9443
# The specimens that Kong serves only with the plugin.
FOR_PLUGIN = ("alt-names", "mirrors", "backend-filters", "retry", "client-cas")
_HEADER = {"name": "x-h@", "value": "v"}
_CHANGES = {"set": [_HEADER], "add": [{"name": "x-a@", "value": "v"}], "remove": ["x-r@"]}
_CORS = {
    "allowOrigins": ["https://o@.tenant.test"],
    "allowMethods": ["GET"],
    "allowHeaders": ["x-c@"],
    "exposeHeaders": ["x-e@"],
}
_REPLACED = {"type": "ReplaceFullPath", "replaceFullPath": "/to"}
_BACKEND = {"name": "web", "port": 80}
_CA_REF = {"group": "", "kind": "Secret", "name": "ca@"}
_SETS_HEADER = {"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": [_HEADER]}}


def _ingress(path="/p@", path_type="Prefix", **annotations):
    return o.ingress("subject", path, path_type, to="web", host=HOST, **annotations)


def _regex(pattern):
    return [_ingress(f"/~/r@/{pattern}", "ImplementationSpecific", host_aliases="a@.tenant.test")]


def _route(kind, *rules):
    return [m.httproute("subject", hostnames=[HOST], rules=list(rules)) | {"kind": kind}]


def _filtered(type_, field, value, **rest):
    matches = [{"path": {"type": "PathPrefix", "value": "/p@"}}]
    return _route("HTTPRoute", {"matches": matches, "filters": [{"type": type_, field: value}], **rest})


def _with_plugin(plugin, *others):
    return [*others, plugin, _ingress(plugins=plugin["metadata"]["name"])]


def _stream(kind, port):
    rule = {"port": port, "backend": {"serviceName": "web", "servicePort": 80}}
    spec = {"rules": [rule | {"host": HOST}]}
    annotations = o.OUR_CLASS | {"konghq.com/snis": "s@.tenant.test"}
    return m.resource(f"{o.KONG}/v1beta1", kind, "subject", annotations=annotations, spec=spec)


def _forwarding(*others, matches=1, **rule):
    """Its rule has so many matches, so that two axes are enough to multiply it as far as the CRD allows."""
    paths = f.under(*(f"/p@/{number}" for number in range(matches)))
    return [*others, *_route("HTTPRoute", {"matches": paths, "backendRefs": [_BACKEND]} | rule)]


def _policy(**validation):
    spec = {
        "targetRefs": [{"group": "", "kind": "Service", "name": "web"}],
        "validation": {"hostname": HOST, "caCertificateRefs": [_CA_REF], **validation},
    }
    return m.resource(m.GATEWAY_API, "BackendTLSPolicy", "policy", spec=spec)


def validating_gateway(listeners, references):
    gateway = m.gateway("own", listeners, "own")
    gateway["spec"]["tls"] = {"frontend": {"default": {"validation": {"caCertificateRefs": references}}}}
    return [m.gateway_class("own", annotations={"fleetgate.io/fleet": "per-gateway"}), gateway]


def specimens(certificate, key):
    """By name. They are served beside a Service `web` and a Gateway `gw`."""
    pair = m.secret("tls@", {"tls.crt": certificate, "tls.key": key}, "kubernetes.io/tls")
    ca = m.resource("v1", "Secret", "ca@", stringData={"ca.crt": f"«{NEW_AUTHORITY}»"})
    health = {"httpPath": "/up", "headers": {"x-h@": ["v@"]}, "healthy": {"httpStatuses": [200]}}
    patch = {"path": "/add/headers/-", "valueFrom": o.from_secret("value", "text")}
    names = [{"type": "URI", "uri": "spiffe://tenant.test/n@"}]
    differing = [f.backend_ref("web", 1, _SETS_HEADER), f.backend_ref("other")]
    other = m.backend("other", "192.0.2.9")
    match = {"path": {"type": "PathPrefix", "value": "/p@"}, "headers": [_HEADER]}
    query = {"queryParams": [{"name": "q@", "value": "v"}]}
    call = {"method": {"service": "s@", "method": "M"}, "headers": [_HEADER]}
    listener = m.listener("l@", 443, "HTTPS", "l@.tenant.test", "tls@")
    return {
        "ingress": [
            _ingress(
                host_aliases="a@.tenant.test",
                methods="GET",
                protocols="http",
                tags="t@",
                **{"headers.x-h@": "v@", "unknown@": "v"},
            )
        ],
        "ingress-tls": [pair, _ingress(tls="tls@", snis="s@.tenant.test")],
        "words": _regex(r"«\w{1,16}-»$"),
        "letters": _regex(r"«\pL{4}»$"),
        "choices": _regex("(«[a-z]+/|»x)$"),
        "segments": _regex("«[^/]+/»$"),
        "header-regex": [_ingress(**{"headers.x-h@": r"~*^«\d+-»$"})],
        "service": [
            pair,
            ca,
            m.service(
                "own@",
                [m.port("p@", 80)],
                annotations=o.annotated(
                    {"protocol": "https", "tls_verify": "true", "ca_certificates_secrets": "ca@"}
                    | {"path": "/base", "host_header": "h", "tags": "t@"}
                ),
            ),
            o.ingress("subject", "/p@", to="own@", host=HOST),
        ],
        "endpoints": [m.backend("own", "192.0.2.9"), o.ingress("subject", "/p@", to="own", host=HOST)],
        "upstream-policy": [
            o.upstream_policy("policy", healthchecks={"active": health}),
            m.backend("own", "192.0.2.9", annotations={"konghq.com/upstream-policy": "policy"}),
            o.ingress("subject", "/p@", to="own", host=HOST),
        ],
        "plugin": _with_plugin(
            o.plugin("p@", "request-transformer", {"add": {"headers": ["x-h@:v"]}}, protocols=["http"])
        ),
        "addresses": _with_plugin(o.plugin("p", "ip-restriction", {"allow": ["192.0.2.1"]})),
        "patches": _with_plugin(
            o.plugin("p", "request-transformer", {"add": {"headers": []}}, configPatches=[patch]),
            m.resource("v1", "Secret", "value", stringData={"text": '"x-h:«v»"'}),
        ),
        "yaml": _with_plugin(
            o.plugin("p", "ip-restriction", configFrom=o.from_secret("value", "text")),
            m.resource("v1", "Secret", "value", stringData={"text": "allow:\n«- 192.0.2.1\n»"}),
        ),
        "credentials": [
            m.resource(
                "v1", "Secret", "key@", labels={"konghq.com/credential": "key-auth"}, stringData={"key": "k@"}
            ),
            o.consumer("subject", "key@", custom_id="id", consumerGroups=["g@"]),
        ],
        "consumers": _with_plugin(
            o.plugin("p", "rate-limiting", {"minute": 5}), o.consumer("c@", plugins="p")
        ),
        "httproute": _route("HTTPRoute", {"matches": [match], "backendRefs": [_BACKEND]}),
        "query": _route("HTTPRoute", {"matches": [match | query], "backendRefs": [_BACKEND]}),
        "request-headers": _filtered(
            "RequestHeaderModifier", "requestHeaderModifier", _CHANGES, backendRefs=[_BACKEND]
        ),
        "response-headers": _filtered(
            "ResponseHeaderModifier", "responseHeaderModifier", _CHANGES, backendRefs=[_BACKEND]
        ),
        "cors": _filtered("CORS", "cors", _CORS, backendRefs=[_BACKEND]),
        "rewrite": _filtered("URLRewrite", "urlRewrite", {"path": _REPLACED}, backendRefs=[_BACKEND]),
        "redirect": _filtered("RequestRedirect", "requestRedirect", {"path": _REPLACED}),
        "grpcroute": _route("GRPCRoute", {"matches": [call], "backendRefs": [_BACKEND]}),
        "backend-tls": [ca, _policy(), m.httproute("subject", "web", hostnames=[HOST])],
        "alt-names": _forwarding(ca, _policy(subjectAltNames=names), matches=8),
        "mirrors": _forwarding(
            m.backend("copy@", "192.0.2.9"), matches=8, filters=[f.mirror("copy@", percent=50)]
        ),
        "backend-filters": _forwarding(other, matches=8, backendRefs=differing),
        "retry": _forwarding(matches=8, retry={"codes": [400], "attempts": 2}, timeouts={"request": "5s"}),
        "client-cas": [
            pair,
            ca,
            validating_gateway([listener], [_CA_REF]),
            m.httproute("subject", "web", "own", path="/p@"),
        ],
        "gateway": [pair, m.gateway("own", [listener]), m.httproute("subject", "web", "own", path="/p@")],
        "tlsroute": [
            m.gateway("own", [m.listener("tls", TLS_PORT, "TLS", tls={"mode": "Passthrough"})]),
            m.httproute("subject", None, "own", [HOST], rules=[{"backendRefs": [_BACKEND]}])
            | {"kind": "TLSRoute"},
        ],
        "tcpingress": [_stream("TCPIngress", TLS_PORT)],
        "vault": [o.vault("subject", "tenant", {"prefix": "P"})],
    }
