"""Small sound objects that between them use every list and string that we read.

`@` marks where copies of an item differ, and an object with `@` in its name is copied for each name that
refers to it. `«piece»` is what a string grows by; without one it grows by letters at its end.
"""

from tests.support import objects as o
from tests.support.sandbox import manifests as m

HOST = "h@.tenant.test"
TLS_PORT = 9443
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


def specimens(certificate, key, authority):
    """By name. They are served beside a Service `web` and a Gateway `gw`."""
    pair = m.secret("tls@", {"tls.crt": certificate, "tls.key": key}, "kubernetes.io/tls")
    ca = m.resource("v1", "Secret", "ca@", stringData={"ca.crt": f"«{authority}»"})
    health = {"httpPath": "/up", "headers": {"x-h@": ["v@"]}, "healthy": {"httpStatuses": [200]}}
    patch = {"path": "/add/headers/-", "valueFrom": o.from_secret("value", "text")}
    policy = {
        "targetRefs": [{"group": "", "kind": "Service", "name": "web"}],
        "validation": {
            "hostname": HOST,
            "caCertificateRefs": [{"group": "", "kind": "Secret", "name": "ca@"}],
        },
    }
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
        "backend-tls": [
            ca,
            m.resource(m.GATEWAY_API, "BackendTLSPolicy", "policy", spec=policy),
            m.httproute("subject", "web", hostnames=[HOST]),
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
