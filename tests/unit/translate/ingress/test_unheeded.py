"""Annotations that would guard or reroute, and that Fleetgate does not act on."""

import pytest

from controlplane.cli.manifests import resource_of
from controlplane.model.routes import Route
from controlplane.resources.kinds import manifest_of
from tests.support.gateway_api import BACKEND_CA, backend_tls_policy
from tests.support.objects import annotated, backend, ingress, plugin
from tests.support.sandbox import manifests as m
from tests.support.world import World

NGINX = "nginx.ingress.kubernetes.io/"
PLUGINS = [
    plugin("login", "basic-auth"),
    plugin("off", "basic-auth", disabled=True),
    plugin("office", "ip-restriction", {"allow": ["198.51.100.0/24"]}),
]


@pytest.mark.parametrize(
    ("name", "value", "instead"),
    [
        (NGINX + "auth-type", "basic", "basic-auth"),
        (NGINX + "auth-url", "http://login.test/check", "authentication plugin"),
        (NGINX + "auth-tls-verify-client", "on", "client certificate validation"),
        (NGINX + "whitelist-source-range", "198.51.100.0/24", "ip-restriction"),
        (NGINX + "allowlist-source-range", "10.0.0.0/0", "ip-restriction"),
        (NGINX + "denylist-source-range", "0.0.0.0/0", "ip-restriction"),
        (NGINX + "server-snippet", "location /admin {\n  deny all;\n}", "KongPlugins"),
        ("haproxy.org/allow-list", "198.51.100.7", "ip-restriction"),
        ("nginx.com/jwt-key", "keys", "jwt"),
    ],
)
def test_a_limit_on_access_closes_the_routes_and_says_what_to_use(name, value, instead):
    world = World(backend(), ingress(**{name: value}))
    assert world.is_closed
    assert world.problems().startswith(f"closed: annotation {name} ") and instead in world.problems()


def test_a_limit_that_is_added_closes_at_once():
    world = World(backend(), ingress()).accept()
    world.apply(ingress(**{NGINX + "auth-type": "basic"}))
    assert world.is_closed


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (NGINX + "whitelist-source-range", "0.0.0.0/0, ::/0"),
        (NGINX + "auth-tls-verify-client", " Off "),
        (NGINX + "canary", "false"),
        (NGINX + "proxy-body-size", "8m"),
        ("cert-manager.io/cluster-issuer", "public"),
    ],
)
def test_what_neither_guards_nor_reroutes_passes_without_a_word(name, value):
    world = World(backend(), ingress(**{name: value}))
    assert (world.is_closed, world.problems()) == (False, "")


@pytest.mark.parametrize(
    ("name", "own", "services", "is_closed"),
    [
        ("auth-url", "login", "", False),
        ("auth-url", "", "login", False),
        ("auth-url", "off", "", True),
        ("auth-url", "office", "", True),
        ("whitelist-source-range", "office", "", False),
        ("whitelist-source-range", "login", "", True),
    ],
)
def test_a_plugin_that_does_its_job_leaves_only_a_warning(name, own, services, is_closed):
    world = World(PLUGINS, backend(plugins=services), ingress(plugins=own, **{NGINX + name: "198.51.100.1"}))
    assert world.is_closed == is_closed
    assert NGINX + name in world.problems()


def test_a_guarded_path_that_the_other_controller_reads_as_a_regex_does_not_fall_through():
    annotations = {NGINX + "auth-type": "basic", NGINX + "use-regex": "true"}
    world = World(backend(), ingress(path="/admin/(.*)", path_type="ImplementationSpecific", **annotations))
    assert ("starts_with", "/admin/", None) in [(*it.match.path, it.service) for it in world.entities(Route)]


@pytest.mark.parametrize(
    ("name", "value", "instead"),
    [
        (NGINX + "rewrite-target", "/$2", "konghq.com/strip-path"),
        (NGINX + "use-regex", "true", "/~"),
        (NGINX + "ssl-redirect", "true", "konghq.com/protocols"),
        (NGINX + "backend-protocol", "HTTPS", "konghq.com/protocol on the Service"),
        (NGINX + "configuration-snippet", "# deny all;\nexpires 1h;", "KongPlugins"),
        ("kubernetes.io/ingress.allow-http", "false", "konghq.com/protocols"),
        ("plugins.konghq.com", "login", "konghq.com/plugins"),
    ],
)
def test_the_rest_are_served_with_a_warning_that_says_what_to_use(name, value, instead):
    world = World(backend(), m.ingress("web", "a", annotations={name: value}))
    assert not world.is_closed
    assert world.problems().startswith(f"warning: annotation {name} ") and instead in world.problems()


def test_a_canary_takes_no_request_but_those_that_ask_for_it():
    canary = {NGINX + "canary": "true", NGINX + "canary-weight": "10"}
    world = World(backend(), backend("b"), ingress(), ingress("canary", to="b", **canary))
    assert world.route.service == "default.a.80"
    assert "the canary is left out" in world.problems("canary")
    world.apply(ingress("canary", to="b", **canary, **{"konghq.com/headers.x-canary": "yes"}))
    assert {each.service for each in world.entities(Route)} == {"default.a.80", "default.b.80"}


@pytest.mark.parametrize(
    ("objects", "advice"),
    [
        (backend(methods="GET"), "put it on the route"),
        (backend(plugin="login"), "write konghq.com/plugins"),
        (backend(**{NGINX + "auth-type": "basic"}), "of Service default/a has no effect"),
        ([backend(), BACKEND_CA, backend_tls_policy("p")], "in plain text"),
    ],
)
def test_a_guard_on_the_service_that_does_nothing_there_is_reported(objects, advice):
    world = World(objects, ingress())
    assert advice in world.problems() and not world.is_closed


def test_plugins_on_a_gateway_are_reported():
    world = World(PLUGINS, m.gateway_class(), m.gateway(annotations=annotated({"plugins": "login"})))
    assert "put it on the routes" in world.problems("gw", "Gateway")


def test_a_value_is_not_kept_and_what_is_kept_reads_back_alike():
    snippet = "proxy_set_header Token MARKER;\ndeny all;"
    resource = resource_of(ingress(**{NGINX + "server-snippet": snippet, NGINX + "canary": "true"}))
    stored = manifest_of(resource)
    assert "MARKER" not in str(stored)
    assert resource_of(stored) == resource
    assert "server-snippet is not honoured" in World(backend(), stored).problems()
