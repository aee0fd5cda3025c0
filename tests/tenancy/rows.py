"""Objects that are valid, and that with no limits each stop or damage every team."""

import json

from tests.support import filters as f
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.tenancy.authorities import authority
from tests.tenancy.specimens import validating_gateway

HOST = "tenant.test"


def ingress(paths=("/",), hosts=(HOST,), name="subject", **annotations):
    manifest = o.ingress(name, to="web", **annotations)
    (first,) = manifest["spec"]["rules"][0]["http"]["paths"]
    listed = [
        first | {"path": path, "pathType": "ImplementationSpecific" if path.startswith("/~") else "Prefix"}
        for path in paths
    ]
    manifest["spec"]["rules"] = [{"host": host, "http": {"paths": listed}} for host in hosts]
    return manifest


def numbered(template, count):
    return [template.replace("@", str(number)) for number in range(count)]


def large_plugin(size=900_000):
    return o.plugin("large", "request-termination", {"status_code": 200, "body": "x" * size})


def _refused_addresses(count):
    listed = [f"10.{number >> 8}.{number & 255}.999" for number in range(count)]
    return [o.plugin("allow", "ip-restriction", {"allow": listed}), ingress(plugins="allow")]


def _patches():
    patches = [{"path": f"/p{n}", "valueFrom": o.from_secret("large", "text")} for n in range(40)]
    return [
        m.secret("large", {"text": json.dumps("x" * 700_000)}),
        o.plugin("patched", "request-termination", configPatches=patches),
        ingress(plugins="patched"),
    ]


def _consumers():
    return [
        o.plugin("limit", "rate-limiting", {"minute": 5}),
        *(o.consumer(name, plugins="limit") for name in numbered("c@", 300)),
        *(ingress([f"/{name}"], name=name, plugins="limit") for name in numbered("r@", 300)),
    ]


def _full_config():
    return [
        large_plugin(),
        *(ingress([f"/{name}"], name=name, plugins="large") for name in numbered("r@", 13)),
    ]


def endpoints(name, count):
    service, listed = m.backend(name, "198.18.0.0")
    return [
        service,
        listed | {"endpoints": [{"addresses": [f"198.18.{n >> 8}.{n & 255}"]} for n in range(count)]},
    ]


def splits(count):
    """Each has an upstream of its own, with every endpoint of the Service `own`."""
    for number in range(count):
        backends = [{"name": "own", "port": 80, "weight": 9 + number}, {"name": "web", "port": 80}]
        rule = {
            "matches": [{"path": {"type": "PathPrefix", "value": f"/r{number}"}}],
            "backendRefs": backends,
        }
        yield m.httproute(f"r{number}", hostnames=[HOST], rules=[rule])


def _crowd():
    """With three conditions, both traditional routers need each pair compared."""
    conditions = {"methods": "GET", "headers.x-id": "1"}
    return [ingress(numbered(f"/~/.*{name}-@", 100), name=name, **conditions) for name in numbered("r@", 10)]


def _largest_route(hosts=16, **fields):
    """The most hosts and matches that the CRD takes."""
    fields.setdefault("backendRefs", [{"name": "web", "port": 80}])
    rules = [{"matches": f.under(*numbered(f"/r{rule}/@", 8)), **fields} for rule in range(16)]
    return [m.httproute("subject", hostnames=numbered("h@.tenant.test", hosts), rules=rules)]


def _largest_rules(hosts, headers):
    """The most backends and mirrors too, and each backend with header filters of its own."""
    names = numbered("b@", 16)

    def backend(name):
        changes = {"set": dict.fromkeys(numbered(f"x-{name}-@", headers), "v")}
        return f.backend_ref(name, 1, f.request_headers(**changes), f.response_headers(**changes))

    return [
        *(m.backend(name, "192.0.2.9") for name in names),
        *_largest_route(hosts, backendRefs=list(map(backend, names)), filters=list(map(f.mirror, names))),
    ]


def _client_authorities(each_has):
    """The most listeners and bundles that the CRD takes."""
    names = numbered("ca@", 8)
    listeners = [m.listener(name, 443, "HTTPS", f"{name}.{HOST}", "tls") for name in numbered("l@", 64)]
    references = [{"group": "", "kind": "ConfigMap", "name": name} for name in names]
    bundles = ("".join(authority(n * each_has + it) for it in range(each_has)) for n in range(len(names)))
    return [
        m.tls_secret("tls", f"*.{HOST}"),
        *(
            m.resource("v1", "ConfigMap", n, data={"ca.crt": it})
            for n, it in zip(names, bundles, strict=True)
        ),
        *validating_gateway(listeners, references),
        m.httproute("subject", "web", "own"),
    ]


ROWS = {
    "word-regexes": lambda: [ingress(numbered(r"/~/r@/\w{1,128}$", 100))],
    "long-regexes": lambda: [ingress(numbered("/~/r@/" + "[a-z]{1000}" * 300, 20))],
    "plugin-on-hosts": lambda: [
        large_plugin(),
        ingress(hosts=numbered("h@.tenant.test", 12), plugins="large"),
    ],
    "full-config": _full_config,
    "header-values": lambda: [ingress(**{"headers.x-id": ",".join(f"{n:x}" for n in range(50_000))})],
    "backtracking": lambda: [ingress([r"/~/([\w-]+/?)+$"])],
    "refused-list": lambda: _refused_addresses(24_000),
    "refused-list-within-limits": lambda: _refused_addresses(19_000),
    "letter-regexes": lambda: [ingress(numbered(r"/~/r@/\pL{400}", 60))],
    "aliases-by-paths": lambda: [
        ingress(numbered("/p@", 200), host_aliases=",".join(numbered("a@.tenant.test", 200)))
    ],
    "overlapping-routes": lambda: [ingress(numbered("/~/.*@", 2000), methods="GET")],
    "nested-paths": lambda: [ingress(["/a" * depth for depth in range(1, 900)])],
    "patches": _patches,
    "routes-by-consumers": _consumers,
    "endpoints-by-routes": lambda: [*endpoints("own", 1000), *splits(100)],
    "overlapping-objects": _crowd,
    "largest-route": _largest_route,
    "closed-hosts": lambda: [
        o.plugin("guard", "key-auth"),
        ingress(hosts=numbered("h@.tenant.test", 2048), plugins="guard"),
    ],
}

# Only a Kong with the plugin serves these.
PLUGIN_ROWS = {
    "largest-rules": lambda: _largest_rules(hosts=16, headers=3),
    "retry-codes": lambda: _largest_route(hosts=6, retry={"codes": list(range(400, 528))}),
    "client-cas": lambda: _client_authorities(1500),
    "client-cas-by-listeners": lambda: _client_authorities(75),
    "client-cas-within-limits": lambda: _client_authorities(10),
}
