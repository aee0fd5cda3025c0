"""Random changes of every kind, to an estate whose answers do not depend on chance."""

import base64

from tests.support import filters as f
from tests.support import gateway_api as g
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki

HOSTS = ["a.test", "b.test", "*.test", None]
PATHS = ["/", "/a", "/a/b"]
KEYS = ["key-1", "key-2", "key-3"]
HTTP_PORT, HTTPS_PORT, TCP_PORTS, TLS_PORT, UDP_PORT = 8000, 8443, (9000, 9001), 9443, 9002
PLAIN_BACKEND, TLS_BACKEND, STREAM_BACKEND = 8080, 8081, 8082
DELETIONS = 0.15


def requests(random):
    """As method, host, path and headers. A run keeps them, so that Kong has every answer in its caches."""
    variants = [
        ("GET", "", {}),
        ("GET", "?q=1", {"apikey": KEYS[0]}),
        ("POST", "", {"apikey": KEYS[1], "x-beta": "on"}),
    ]
    for host in ("a.test", "b.test", "c.test"):
        for path in (*PATHS, "/a/7"):
            for method, query, headers in random.sample(variants, 2):
                yield method, host, path + query, headers
    for key in KEYS:
        yield "GET", "keys.fixed", "/", {"apikey": key}
    for password in "12":
        login = base64.b64encode(f"al:{password}".encode()).decode()
        yield "GET", "passwords.fixed", "/", {"authorization": f"Basic {login}"}
    yield "GET", "tls.fixed", "/", {}


class Changes:
    """A Service has one of the `singles` or some of the `pool`, so only within the pool is there a draw."""

    def __init__(self, random):
        self.singles = [network.address() for _ in range(3)]
        self.pool = [network.address() for _ in range(4)]
        self._random = random
        self._pairs = [pki.issue(f"{name}.test") for name in "abc"]
        self._makers = {
            self._ingress: 6,
            self._httproute: 6,
            self._grpcroute: 1,
            self._stream_route: 3,
            self._service: 3,
            self._slice: 4,
            self._upstream_policy: 1,
            self._plugin: 4,
            self._cluster_plugin: 2,
            self._consumer: 3,
            self._credential: 6,
            self._certificate: 3,
            self._ca: 2,
            self._vault: 1,
            self._gateway: 1,
        }

    def fixed(self):
        """What no change touches, so that each key, password and CA has a route to show it."""
        verified = {
            "protocol": "https",
            "client-cert": "client",
            "tls-verify": "true",
            "ca-certificates-secrets": "ca",
            "retries": "0",
        }
        return [
            m.gateway_class(),
            [m.service(name) for name in ("pool-a", "pool-b")],
            m.backend("fixed", self.singles[0]),
            m.backend("tls", self.singles[0], target_port=TLS_BACKEND, annotations=o.annotated(verified)),
            [m.service(name, [m.port("http", 80, STREAM_BACKEND)]) for name in ("db-x", "db-y")],
            m.service("dns", [m.port("http", 80, STREAM_BACKEND, "UDP")]),
            o.plugin("keys", "key-auth"),
            o.plugin("passwords", "basic-auth"),
            o.plugin("staff", "acl", {"allow": ["staff"]}),
            o.ingress("keys", to="fixed", host="keys.fixed", plugins="keys"),
            o.ingress("passwords", to="fixed", host="passwords.fixed", plugins="passwords,staff"),
            o.ingress("tls", to="tls", host="tls.fixed"),
        ]

    def first(self):
        drawn = [make() for make, weight in self._makers.items() for _ in range(3 * weight)]
        pools = [m.endpoint_slice(name, self.pool[:2]) for name in ("pool-a", "pool-b")]
        return [self.fixed(), pools, drawn]

    def draw(self):
        """A manifest, and whether its object is to be deleted."""
        (make,) = self._random.choices(list(self._makers), list(self._makers.values()))
        manifest = make()
        may_go = not manifest["metadata"]["name"].startswith("pool-")
        return manifest, may_go and self._random.random() < DELETIONS

    def _any(self, *options):
        return self._random.choice(options)

    def _name(self):
        return self._any("x", "y")

    def _plugins(self, chance):
        names = self._random.sample("xyz", self._any(1, 1, 2))
        return {"plugins": ",".join(names)} if self._random.random() < chance else {}

    def _ingress(self):
        annotations = self._any({}, {}, {"strip_path": "true"}, {"methods": "GET"}, {"headers.x-beta": "on"})
        path, path_type = self._any(
            *((path, type_) for path in PATHS for type_ in ("Prefix", "Exact")),
            (r"/~/a/\d+$", "ImplementationSpecific"),
        )
        return o.ingress(
            self._any(*"wxyz"),
            path,
            path_type,
            to=self._any("x", "y", "pool-a"),
            host=self._any(*HOSTS),
            tls=self._any(None, "tls-x", "tls-y"),
            **annotations | self._plugins(0.4),
        )

    def _rule(self):
        path = {"type": self._any("PathPrefix", "PathPrefix", "Exact"), "value": self._any(*PATHS)}
        more = self._any(
            {},
            {},
            {"method": "GET"},
            {"headers": [{"name": "x-beta", "value": "on"}]},
            {"queryParams": [{"name": "q", "value": "1"}]},
        )
        stamp = f.request_headers(set={"X-Stamp": self._any(*"abc")})
        backends = self._any(
            [f.backend_ref(self._name())],
            [f.backend_ref(self._name(), 1, stamp)],
            [f.backend_ref("pool-a", self._any(1, 2, 3)), f.backend_ref("pool-b", self._any(0, 1))],
        )
        filters = self._any(
            [],
            [],
            [f.response_headers(set={"X-Mark": self._any(*"abc")})],
            [{"type": "URLRewrite", "urlRewrite": {"hostname": "inner.test"}}],
        )
        matches = [{"path": path} | more, *f.under(*self._random.sample(PATHS, self._any(0, 0, 1)))]
        return {"matches": matches, "backendRefs": backends, "filters": filters}

    def _httproute(self):
        return m.httproute(
            self._any(*"xyz"),
            hostnames=list(filter(None, self._random.sample(HOSTS, 2))),
            rules=[self._rule() for _ in range(self._any(1, 1, 2))],
            annotations=o.annotated(self._plugins(0.4)),
        )

    def _grpcroute(self):
        matches = [{"method": {"service": "shop.Cart", "method": self._any("Add", "Remove")}}]
        return g.route("GRPCRoute", "grpc", g.to(self._name(), matches=matches), hostnames=["grpc.example"])

    def _stream_route(self):
        database = f"db-{self._name()}"
        tls = [{"hosts": ["a.test"], "secretName": f"tls-{self._name()}"}]
        return self._any(
            g.route("TCPRoute", "tcp", g.to(database), parents=[{"name": "gw", "sectionName": "tcp"}]),
            g.stream_ingress("TCPIngress", "tcp", TCP_PORTS[1], database),
            g.stream_ingress("TCPIngress", "tls", TLS_PORT, database, "a.test", tls=tls),
            g.stream_ingress("UDPIngress", "udp", UDP_PORT, "dns"),
        )

    def _gateway(self):
        listeners = [
            m.listener("http", HTTP_PORT, hostname=self._any(None, None, "*.test", "a.test")),
            m.listener("tcp", TCP_PORTS[0], "TCP"),
            m.listener("https", HTTPS_PORT, "HTTPS", self._any(*HOSTS), f"tls-{self._name()}"),
        ]
        return m.gateway(listeners=listeners[: self._any(2, 3)])

    def _service(self):
        annotations = self._any({}, {"retries": "2"}, {"path": "/base"}, {"upstream-policy": "policy"})
        return m.service(self._name(), annotations=o.annotated(annotations | self._plugins(0.2)))

    def _slice(self):
        single, several = [self._any(*self.singles)], self._random.sample(self.pool, self._any(1, 2, 3))
        return self._any(
            m.endpoint_slice(self._name(), self._any(single, single, several, [])),
            m.endpoint_slice(self._any("pool-a", "pool-b"), several),
            m.endpoint_slice(f"db-{self._name()}", self._any(single, single, []), STREAM_BACKEND),
        )

    def _upstream_policy(self):
        checks = {"passive": {"unhealthy": {"httpFailures": self._any(2, 3)}}}
        spec = self._any(
            {"algorithm": "least-connections"},
            {"algorithm": "consistent-hashing", "hashOn": {"header": "apikey"}, "slots": 100},
            {"healthchecks": checks},
        )
        return o.upstream_policy("policy", **spec)

    def _type_and_config(self):
        limit = {"minute": self._any(10**8, 10**9), "policy": "local"}
        return self._any(
            ("key-auth", None),
            ("request-transformer", {"add": {"headers": [f"X-Stamp:{self._any(*'def')}"]}}),
            ("response-transformer", {"add": {"headers": [f"X-Mark:{self._any(*'def')}"]}}),
            ("request-termination", {"status_code": self._any(418, 451), "trigger": "x-beta"}),
            ("rate-limiting", limit | {"redis": {"password": "{vault://secrets/password}"}}),
            ("prometheus", {"per_consumer": self._any(True, False)}),
        )

    def _plugin(self):
        fields = self._any({}, {}, {}, {}, {"disabled": True})
        return o.plugin(self._any(*"xyz"), *self._type_and_config(), **fields)

    def _cluster_plugin(self):
        return o.cluster_plugin(f"all-{self._name()}", *self._type_and_config(), is_global=True)

    def _consumer(self):
        name = self._name()
        types = ["key-auth", "basic-auth", "acl", "hmac-auth", "jwt", "oauth2"]
        owned = [f"{type_}-{name}" for type_ in types if self._random.random() < 0.85]
        plugins = self._plugins(0.3).get("plugins")
        return o.consumer(name, *owned, plugins=plugins, username=self._any("ann", "bob", "cy"))

    def _credential(self):
        word = self._any(*"12")
        type_, data = self._any(
            *[("key-auth", {"key": self._any(*KEYS)})] * 3,
            ("basic-auth", {"username": self._any("al", "al", "bo"), "password": word}),
            ("acl", {"group": self._any("staff", "staff", "guests")}),
            ("hmac-auth", {"username": self._any("al", "bo"), "secret": word}),
            ("jwt", {"key": self._any("al", "bo"), "algorithm": "HS256", "secret": word}),
            ("oauth2", {"name": "app", "client_id": self._any("al", "bo"), "client_secret": word}),
        )
        return o.credential(f"{type_}-{self._name()}", type_, **data)

    def _certificate(self):
        pair = self._any(*self._pairs)
        data = {"tls.crt": pair.cert_pem, "tls.key": pair.key_pem}
        return m.secret(self._any("tls-x", "tls-y", "client"), data, "kubernetes.io/tls")

    def _ca(self):
        cert = self._any(pki.CA, pki.CA, pki.USER_CA).cert_pem.bytes().decode()
        labelled = {"id": "0b6bd3a2-6a41-4d0c-8f60-3c1f5d7f2a11", "cert": cert}
        return self._any(
            m.secret("ca", {"cert": cert}),
            m.secret("labelled", labelled, labels={"konghq.com/ca-cert": "true"}),
        )

    def _vault(self):
        return o.vault("vault", "secrets", {"prefix": self._any("FIRST_", "SECOND_")})
