"""Random changes to a small cluster, in which objects often share, contest and lose what they refer to."""

from functools import cache

from controlplane.model.dialect import Dialect
from controlplane.proxies.drivers import ASSUMED
from controlplane.resources.kinds import BY_NAME, parse
from tests.support.sandbox import manifests as m

KONG = "configuration.konghq.com/v1"
HOSTS = ["a.test", "b.test", "*.test", None]
PATHS = ["/", "/a", "/a/b"]


def random_change(random):
    """A key, and the object to put there or None to delete it."""
    manifest = random.choices(list(MAKERS), list(MAKERS.values()))[0](random)
    kind, metadata = BY_NAME[manifest["kind"]], manifest["metadata"]
    namespace = random.choice(["one", "one", "one", "two"]) if kind.namespaced else ""
    metadata = metadata | {
        "namespace": namespace,
        "uid": f"00000000-0000-4000-8000-{random.getrandbits(48):012x}",
        "creationTimestamp": f"2025-01-0{random.randint(1, 3)}T00:00:00Z",
    }
    resource = parse(kind, manifest | {"metadata": metadata, "loadedVersion": "1"})
    return resource.key, None if random.random() < 0.12 else resource


def _name(random):
    return random.choice("xy")


def _plugins(random, chance=0.3):
    return {"konghq.com/plugins": _name(random)} if random.random() < chance else {}


def _ingress(random):
    return m.ingress(
        random.choice("xyz"),
        _name(random),
        host=random.choice(HOSTS),
        path=random.choice([*PATHS, "/~/(broken"]),
        path_type=random.choice(["Prefix", "Exact", "ImplementationSpecific"]),
        tls_secret=random.choice([None, "x", "y"]),
        class_name=random.choice(["kong", "kong", "kong", "other", None]),
        annotations=_plugins(random),
    )


def _httproute(random):
    def rule():
        match = {"path": {"type": random.choice(["PathPrefix", "Exact"]), "value": random.choice(PATHS)}}
        extra = random.choice([{}, {"method": "GET"}, {"queryParams": [{"name": "q", "value": "1"}]}])
        backends = [
            {"name": _name(random), "namespace": "one", "port": 80, "weight": random.randint(0, 2)}
            for _ in range(random.randint(1, 2))
        ]
        return {"matches": [match | extra], "backendRefs": backends}

    return m.httproute(
        random.choice("xyz"),
        gateway={"name": _name(random), "namespace": "one"},
        hostnames=list(filter(None, random.sample(HOSTS, 2))),
        rules=[rule() for _ in range(random.randint(1, 2))],
        annotations=_plugins(random),
    )


def _gateway(random):
    allowed = {"namespaces": {"from": random.choice(["All", "Same"])}}
    listeners = [
        m.listener("http", 80, hostname=random.choice(HOSTS), allowedRoutes=allowed),
        m.listener("https", 443, "HTTPS", random.choice(HOSTS), _name(random), allowedRoutes=allowed),
    ]
    return m.gateway(_name(random), listeners[: random.randint(1, 2)])


def _service(random):
    annotations = _plugins(random, 0.15) | random.choice([{}, {"konghq.com/retries": "2"}])
    return m.service(_name(random), annotations=annotations)


def _slice(random):
    addresses = [f"10.0.0.{number}" for number in random.sample(range(1, 5), random.randint(0, 3))]
    return m.endpoint_slice(_name(random), addresses, name=random.choice("xyz"))


@cache
def _tls_secret(name, variant):
    return m.tls_secret(name, f"{variant}.test")


def _secret(random):
    return random.choice(
        [_tls_secret(_name(random), random.choice("ab")), m.secret(_name(random), {"a": "b"})]
    )


def _credential(random):
    labels = {"konghq.com/credential": "key-auth"}
    return m.secret(f"key-{_name(random)}", {"key": random.choice("123")}, labels=labels)


def _consumer(random):
    annotations = {"kubernetes.io/ingress.class": "kong"} | _plugins(random)
    fields = {"username": random.choice("123"), "credentials": [f"key-{_name(random)}"]}
    return m.resource(KONG, "KongConsumer", _name(random), annotations=annotations, **fields)


def _plugin(random):
    return m.resource(KONG, "KongPlugin", _name(random), plugin=random.choice(["key-auth", "cors"]))


def _cluster_plugin(random):
    labels, annotations = random.choice([{}, {"global": "true"}]), {"kubernetes.io/ingress.class": "kong"}
    return m.resource(
        KONG, "KongClusterPlugin", _name(random), None, labels, annotations, plugin="prometheus"
    )


def _grant(random):
    source = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "two"}
    spec = {"from": [source], "to": [{"group": "", "kind": "Service"}]}
    return m.resource(m.GATEWAY_API, "ReferenceGrant", "grant", spec=spec)


def _ingress_class(random):
    return m.ingress_class(
        annotations={"ingressclass.kubernetes.io/is-default-class": random.choice(["true", "false"])}
    )


MAKERS = {
    _ingress: 6,
    _httproute: 6,
    _gateway: 3,
    lambda _: m.gateway_class(): 2,
    _service: 4,
    _slice: 4,
    _secret: 3,
    _credential: 2,
    _consumer: 2,
    _plugin: 2,
    _cluster_plugin: 1,
    _grant: 1,
    _ingress_class: 1,
}


DIALECTS = [
    ASSUMED["kong"],
    Dialect("kong", "traditional_compatible", (3, 9)),
    Dialect("kong", "traditional", (3, 4)),
    ASSUMED["caddy"],
]
