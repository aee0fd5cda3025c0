"""Seeded estates of Ingresses and routes that overlap, and whose KIC config Kong accepts on every router."""

import random
from dataclasses import dataclass

from tests.oracle import furniture as f
from tests.support.sandbox import manifests as m

ROUTING_KINDS = ("Ingress", "HTTPRoute", "GRPCRoute")
OLDER, NEWER = "2025-01-01T00:00:00Z", "2025-01-01T00:00:01Z"

PLAIN_PATHS = ("/", "/", "/", "/api", "/api", "/api/", "/api/v1", "/api/v1/users", "/admin", "/admin/", "/ap")
# Each with paths that it matches as a regex.
REGEXES = {
    "/api/v[0-9]+": ("/api/v1", "/api/v22/users"),
    "/(api|admin)": ("/api", "/admin/x"),
    "/api/(.*)": ("/api/v1/users", "/api/"),
    "/admin$": ("/admin",),
    "/[a-z]+/v1/(.+)": ("/api/v1/users", "/admin/v1/x"),
    "/.*": ("/zzz",),
}
# Paths for Prefix and Exact that mean something else to a regex engine.
REGEX_LIKE = {"/api/v1.0": ("/api/v1x0",), "/api(.*)": ("/apiary", "/api/v1"), "/admin/*": ("/admin//",)}
METHODS = ("GET", "POST", "DELETE")
HEADERS = ("x-env", "x-team")
HEADER_VALUES = ("blue", "green")
VALUE_REGEX = "b.+e"
GRPC_SERVICES, GRPC_METHODS = ("api", "shop.Cart"), ("v1", "Add")
NAMES = ("alpha", "bravo", "cart", "delta", "echo", "front", "gate", "hub", "inbox", "jobs", "kiosk", "login")


@dataclass
class Estate:
    name: str
    manifests: list
    flags: tuple = f.FLAGS


def generate(seed):
    return Estate(f"seed-{seed:03}", [*f.furniture(), *_Generator(seed).routing_objects()])


def routing(manifests):
    return [each for each in manifests if each["kind"] in ROUTING_KINDS]


class _Generator(random.Random):
    def routing_objects(self):
        # Few hosts and paths in one estate, so that its objects meet.
        others = (None, None, f.WILDCARD, f.WILDCARD, f.OTHER_HOST, f.DEEP_HOST, f.DEEP_WILDCARD)
        self.hosts = [f.HOST, f.HOST, *self.sample(others, 2)]
        self.paths = self.sample(PLAIN_PATHS, 5)
        self.default_backends = set()
        mix = self.choice([(1, 0, 0), (0, 8, 1), (5, 5, 1), (5, 5, 1), (4, 4, 3)])
        makers = self.choices((self.ingress, self.httproute, self.grpcroute), mix, k=self.randint(6, 12))
        objects = []
        for make, name in zip(makers, self.sample(NAMES, len(makers)), strict=True):
            created = self.choice((OLDER, NEWER))
            version, kind, annotations, spec = make(created)
            annotations = {
                f"konghq.com/{key}" if "/" not in key else key: annotations[key] for key in annotations
            }
            namespace = self.choices(f.NAMESPACES, (3, 1))[0]
            made = m.resource(version, kind, name, namespace, annotations=annotations or None, spec=spec)
            made["metadata"]["creationTimestamp"] = created
            objects.append(made)
        return objects

    def chance(self, share):
        return self.random() < share

    def some(self, make, weights=(5, 3, 1)):
        return [make() for _ in range(self.choices(range(1, len(weights) + 1), weights)[0])]

    def service(self):
        return self.choices(("one", "two", "locked", "based", "absent"), (5, 4, 2, 1, 0.3))[0]

    def annotations(self, may_name_snis):
        """Those that Ingresses and HTTPRoutes have in common."""
        found = {}
        if self.chance(0.3):
            found["plugins"] = self.choice(("auth", "auth", "office"))
        if self.chance(0.2):
            found["strip-path"] = "true"
        if self.chance(0.08):
            found["preserve-host"] = "false"
        if self.chance(0.08):
            found["regex-priority"] = self.choice(("1", "10"))
        if self.chance(0.15):
            found["protocols"] = self.choice(("https", "https", "http", "http,https"))
            if self.chance(0.6):
                found["https-redirect-status-code"] = self.choice(("301", "308"))
        if may_name_snis and found.get("protocols") != "http" and self.chance(0.1):
            found["snis"] = self.choice((f.HOST, f.OTHER_HOST, f"{f.HOST},{f.DEEP_HOST}"))
        return found

    def ingress_annotations(self):
        """An HTTPRoute may have them too, but seldom does."""
        found = {}
        if self.chance(0.18):
            found["methods"] = ",".join(self.sample(METHODS, self.randint(1, 2)))
        for header in HEADERS:
            if self.chance(0.1):
                found[f"headers.{header}"] = self.choice((*HEADER_VALUES, "blue,green", f"~*{VALUE_REGEX}"))
        if self.chance(0.06):
            found["host-aliases"] = self.choice((f.OTHER_HOST, "alias.test"))
        if self.chance(0.05):
            found["ingress.kubernetes.io/force-ssl-redirect"] = "true"
        if self.chance(0.04):
            found["path-handling"] = "v1"
        return found

    def ingress(self, created):
        annotations = self.annotations(may_name_snis=True) | self.ingress_annotations()
        usual = self.service()

        def backend():
            return {
                "service": {"name": usual if self.chance(0.7) else self.service(), "port": {"number": 80}}
            }

        def rule(path=self.ingress_path):
            host = self.choice(self.hosts)
            paths = self.some(lambda: dict(zip(("pathType", "path"), path(), strict=True), backend=backend()))
            return {**({"host": host} if host else {}), "http": {"paths": paths}}

        spec = {"ingressClassName": "kong"}
        if self.chance(0.12):
            capturing = [("ImplementationSpecific", "/~/api/(.*)")] * 2 + [("Prefix", "/api(.*)")]
            spec["rules"] = [rule(lambda: self.choice(capturing))]
            annotations |= self.choice(({"rewrite": "/new/$1"}, {"plugins": "capture"}))
            return m.NETWORKING, "Ingress", annotations, spec
        # Among default backends of one age, KIC takes whichever it lists first.
        if created not in self.default_backends and self.chance(0.12):
            self.default_backends.add(created)
            spec["defaultBackend"] = backend()
        if "defaultBackend" not in spec or self.chance(0.5):
            spec["rules"] = self.some(rule, (4, 1))
        if self.chance(0.04):
            annotations["rewrite"] = "/fixed"
        return m.NETWORKING, "Ingress", annotations, spec

    def ingress_path(self):
        if self.chance(0.15):
            return "ImplementationSpecific", f"/~{self.choice(list(REGEXES))}"
        path_type = self.choices(("Prefix", "Exact", "ImplementationSpecific"), (5, 2, 2))[0]
        if path_type != "ImplementationSpecific" and self.chance(0.12):
            return path_type, self.choice((*REGEX_LIKE, "/(api|admin)", "/~/(api|admin)"))
        return path_type, self.choice(self.paths)

    def attachment(self):
        """A route's parents and hostnames, and whether one of its listeners is HTTPS for sure."""
        name = self.choices(list(f.GATEWAYS), (6, 1, 3, 0.7))[0]
        parent = {"name": name, "namespace": f.GATEWAY_NAMESPACE}
        is_secure = name in ("both", "secure")
        hostnames = sorted(set(self.some(lambda: self.choice(self.hosts), (4, 1))) - {None})
        # On `expressions`, a hostname that KIC arrives at twice gives two routes of one name.
        if not is_secure:
            hostnames = hostnames[:1]
        if self.chance(0.35) or (name == "named" and not hostnames):
            parent["sectionName"], protocol, _ = self.choice(f.GATEWAYS[name])
            is_secure = protocol == "HTTPS"
        elif self.chance(0.1):
            parent["port"] = self.choice((80, 443))
        parents = [parent]
        if name != "secure" and self.chance(0.4 if name == f.PRIVATE_GATEWAY else 0.08):
            parents.append({"name": "secure", "namespace": f.GATEWAY_NAMESPACE})
        return {"parentRefs": parents, **({"hostnames": hostnames} if hostnames else {})}, is_secure

    def httproute(self, _created):
        spec, is_secure = self.attachment()
        annotations = self.annotations(may_name_snis=is_secure)
        if self.chance(0.3):
            annotations |= self.ingress_annotations()
        # KIC drops a whole route for a query match on the traditional routers, so few routes have any.
        with_queries = self.chance(0.12)
        usual = self.service()
        # Kong refuses two plugins of one type on a route.
        guard = "office" if annotations.get("plugins") == "auth" else "rpc-auth"
        self.has_redirect = False

        def rule():
            made = {"backendRefs": [{"name": usual if self.chance(0.6) else self.service(), "port": 80}]}
            if self.chance(0.9):
                made["matches"] = self.some(lambda: self.http_match(with_queries), (6, 2, 1))
            return self.filtered(made, guard) if self.chance(0.3) else made

        return m.GATEWAY_API, "HTTPRoute", annotations, spec | {"rules": self.some(rule)}

    def http_match(self, with_queries):
        path_type = self.choices(("PathPrefix", "Exact", "RegularExpression"), (6, 2, 1.5))[0]
        paths = (
            REGEXES if path_type == "RegularExpression" else REGEX_LIKE if self.chance(0.08) else self.paths
        )
        match = {"path": {"type": path_type, "value": self.choice(list(paths))}}
        if self.chance(0.2):
            match["method"] = self.choice(METHODS)
        if self.chance(0.2):
            match["headers"] = [self.value_match(name) for name in self.sample(HEADERS, self.randint(1, 2))]
        if with_queries and self.chance(0.6):
            match["queryParams"] = [self.value_match("colour")]
        return match

    def value_match(self, name):
        name = name.title() if name in HEADERS and self.chance(0.2) else name
        if self.chance(0.2):
            return {"name": name, "type": "RegularExpression", "value": VALUE_REGEX}
        return {"name": name, "value": self.choice(HEADER_VALUES)}

    def filtered(self, rule, guard):
        kind = self.choices(("redirect", "rewrite", "guard", "header"), (3, 4, 2, 1))[0]
        if kind == "header":
            change = {"set": [{"name": "x-stamp", "value": "set"}]}
            return rule | {"filters": [{"type": "RequestHeaderModifier", "requestHeaderModifier": change}]}
        if kind == "guard":
            reference = {"group": "configuration.konghq.com", "kind": "KongPlugin", "name": guard}
            return rule | {"filters": [{"type": "ExtensionRef", "extensionRef": reference}]}
        whole = {"path": {"type": "ReplaceFullPath", "replaceFullPath": "/whole"}}
        if kind == "redirect" and not self.has_redirect:
            # Kong rejects what KIC makes of a redirect with no hostname, or with matches that share a route.
            self.has_redirect = True
            del rule.get("matches", [])[1:]
            to = self.choice(
                (
                    {"scheme": "https", "hostname": f.HOST, "statusCode": 301},
                    {"hostname": "moved.test"},
                    {"hostname": "moved.test", "port": self.choice((80, 8080))},
                    {"scheme": "https", "hostname": "moved.test", **whole},
                )
            )
            del rule["backendRefs"]
            return rule | {"filters": [{"type": "RequestRedirect", "requestRedirect": to}]}
        to = self.choice((whole, {"hostname": "inner.test"}))
        if [match["path"]["type"] for match in rule.get("matches", ())] == ["PathPrefix"] and self.chance(
            0.7
        ):
            to = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": self.choice(("/", "/new"))}}
        return rule | {"filters": [{"type": "URLRewrite", "urlRewrite": to}]}

    def grpcroute(self, _created):
        spec, _ = self.attachment()
        annotations = {"plugins": self.choice(("rpc-auth", "office"))} if self.chance(0.3) else {}

        def match():
            service, method = {"service": self.choice(GRPC_SERVICES)}, {"method": self.choice(GRPC_METHODS)}
            regex = {"type": "RegularExpression", "service": "shop.+", "method": "A.+"}
            made = {"method": self.choices((service | method, service, method, regex), (5, 3, 1, 1))[0]}
            return made | ({"headers": [self.value_match(HEADERS[0])]} if self.chance(0.2) else {})

        def rule():
            made = {"backendRefs": [{"name": self.choice(("rpc", "rpc", "one")), "port": 80}]}
            return made | ({"matches": self.some(match, (3, 1))} if self.chance(0.8) else {})

        return m.GATEWAY_API, "GRPCRoute", annotations, spec | {"rules": self.some(rule, (3, 1))}
