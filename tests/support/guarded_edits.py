"""Configs for an HTTPRoute whose rules come, go and change their guards."""

from controlplane.model.dialect import Dialect
from tests.support.rejections import ingress, kong_plugin
from tests.support.sandbox import manifests as m
from tests.support.world import World

KONG = Dialect("kong", "traditional_compatible", (3, 9))
PATHS = ("/", "/a", "/a/b", "/c")
GUARDS = {"key": ("key-auth", {}), "ip": ("ip-restriction", {"allow": ["192.0.2.1"]})}
BASE = [
    *(m.ingress_class(), m.gateway_class(), m.gateway(), m.service("web"), m.service("other")),
    m.service("locked", annotations={"konghq.com/plugins": "key"}),
    *(kong_plugin(name, *plugin) for name, plugin in GUARDS.items()),
    kong_plugin("log", "prometheus"),
    ingress("neighbour"),
]


def built(*manifests, dialect=KONG):
    return World(BASE, manifests, dialect=dialect).series.config


def route(name, *rules):
    def rule(path, service, guard):
        reference = {"group": "configuration.konghq.com", "kind": "KongPlugin", "name": guard}
        return {
            "matches": [{"path": {"type": "PathPrefix", "value": path}}],
            "backendRefs": [{"name": service, "port": 80}],
            "filters": [{"type": "ExtensionRef", "extensionRef": reference}] if guard else [],
        }

    return m.httproute(name, hostnames=["a.test"], rules=[rule(*each) for each in rules])


def random_rules(draw):
    paths = draw.sample(PATHS, draw.randint(1, 4))
    rules = [(path, draw.choice(["web", "other", "locked"]), draw.choice([None, *GUARDS])) for path in paths]
    return draw.choice(["one", "one", "two"]), *rules
