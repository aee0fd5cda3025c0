"""What the chart renders, with no cluster."""

import json

import pytest

from controlplane.resources.kinds import KINDS
from tests.support.chart import CHART, helm, render

ADOPTING = {
    "proxy": {"type": "none"},
    "existingFleet": {
        "adminService": "kong/admin",
        "publishService": "front/proxy",
        "tls": {"caSecret": "ca", "clientSecret": "client"},
    },
    "watchNamespaces": ["shop"],
    "rbac": {"clusterRole": False},
    "admissionWebhook": {"enabled": False},
}
WITH_OPERATORS = {
    "certificates": {"certManager": True},
    "adminApi": {"tlsSecret": "admin"},
    "redis": {"mode": "external", "external": {"url": "rediss://redis.test", "caSecret": "redis-ca"}},
    "proxy": {
        "replicas": None,
        "kong": {"settings": {"headers": False, "nginx_worker_connections": 2000000}},
    },
    "metrics": {part: {"enabled": True} for part in ("serviceMonitor", "prometheusRule", "dashboards")},
}


def container(objects, name):
    return objects["Deployment", name]["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("values", [{}, ADOPTING, WITH_OPERATORS], ids=["default", "adopting", "operators"])
async def test_the_chart_passes_a_strict_lint(values):
    assert "0 chart(s) failed" in (await helm("lint", "--strict", CHART, values=values)).stdout


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": 3}, "replica"),
        ({"proxy": {"type": "envoy"}}, "/proxy/type"),
        ({"proxy": {"type": "none"}}, "needs existingFleet.adminService"),
        ({"rbac": {"clusterRole": False}}, "needs watchNamespaces"),
        ({"redis": {"mode": "external"}}, "needs redis.external.url"),
    ],
)
async def test_a_mistake_in_the_values_is_named(values, complaint):
    result = await helm(
        "template", CHART, values=values | {"certificates": {"certManager": True}}, check=False
    )
    assert result.returncode
    assert complaint in result.stderr


async def test_adopting_a_fleet_with_namespaced_rights_makes_nothing_cluster_wide():
    objects = await render(ADOPTING, "--api-versions=gateway.networking.k8s.io/v1/GatewayClass")

    assert all("namespace" in each["metadata"] for each in objects.values())
    assert [name for kind, name in objects if kind == "Deployment"] == ["fleetgate"]
    assert objects["Role", "fleetgate.edge-discover"]["metadata"]["namespace"] == "kong"
    assert {
        "--kong-admin-svc=kong/admin",
        "--watch-namespace=edge,front,shop",
        "--kong-admin-ca-cert-file=/etc/fleetgate/kong-ca/ca.crt",
        "--enable-controller-kongclusterplugin=false",
    } <= set(container(objects, "fleetgate")["args"])


async def test_with_operators_every_part_finds_the_others():
    objects = await render(WITH_OPERATORS)

    issued = {each["spec"]["secretName"] for (kind, _), each in objects.items() if kind == "Certificate"}
    mounted = {
        volume["secret"]["secretName"]
        for name in ("fleetgate", "fleetgate-proxy")
        for volume in objects["Deployment", name]["spec"]["template"]["spec"]["volumes"]
        if "secret" in volume
    }
    assert mounted - issued == {"admin", "redis-ca"}
    assert not any(kind == "Secret" for kind, _ in objects)
    hooks = objects["ValidatingWebhookConfiguration", "fleetgate.edge"]
    assert hooks["metadata"]["annotations"] == {"cert-manager.io/inject-ca-from": "edge/fleetgate-webhook"}
    assert (
        objects["ClusterRoleBinding", "fleetgate.edge-reviews"]["roleRef"]["name"] == "system:auth-delegator"
    )

    scraped = objects["ServiceMonitor", "fleetgate"]["spec"]["selector"]["matchLabels"]
    assert scraped.items() <= objects["Service", "fleetgate"]["metadata"]["labels"].items()
    (group,) = objects["PrometheusRule", "fleetgate"]["spec"]["groups"]
    assert all('job="fleetgate",namespace="edge"' in rule["expr"] for rule in group["rules"])
    dashboards = objects["ConfigMap", "fleetgate-dashboards"]
    assert dashboards["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert [json.loads(each)["tags"] for each in dashboards["data"].values()] == [["fleetgate"]] * 2

    assert "replicas" not in objects["Deployment", "fleetgate-proxy"]["spec"]
    settings = {each["name"]: each["value"] for each in container(objects, "fleetgate-proxy")["env"]}
    assert (settings["KONG_HEADERS"], settings["KONG_NGINX_WORKER_CONNECTIONS"]) == ("off", "2000000")


async def test_the_role_covers_the_watched_kinds_and_the_admin_port_admits_fleetgate_alone():
    objects = await render({"proxy": {"type": "caddy"}, "admissionWebhook": {"enabled": False}})

    granted = {
        (rule["apiGroups"][0], resource, verb)
        for (kind, _), role in objects.items()
        if kind == "ClusterRole"
        for rule in role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    needed = {("", "events", "create"), ("", "events", "patch")}
    for kind in KINDS:
        needed |= {(kind.group, kind.plural, verb) for verb in ("list", "watch")}
        if kind.has_status:
            needed.add((kind.group, kind.plural, "get"))
            needed.add((kind.group, f"{kind.plural}/status", "update" if kind.custom else "patch"))
    assert granted == needed

    controller = objects["Deployment", "fleetgate"]["spec"]["selector"]
    rules = objects["NetworkPolicy", "fleetgate-proxy"]["spec"]["ingress"]
    assert {port["port"]: rule.get("from") for rule in rules for port in rule["ports"]} == {
        8000: None,
        8443: None,
        2019: [{"podSelector": controller}],
    }


async def test_a_kong_before_3_6_keeps_http_1_on_its_plain_port():
    tags = {"lts": "3.4.2", "minor": "3.5", "ubuntu": "3.4-ubuntu", "first": "3.6.0", "unknown": "latest"}
    objects = await render({"fleets": {name: {"kong": {"image": {"tag": tags[name]}}} for name in tags}})

    with_http2 = set()
    for name in tags:
        pod = objects["Deployment", f"fleetgate-fleet-{name}"]["spec"]["template"]["spec"]
        settings = {each["name"]: each["value"] for each in pod["containers"][0]["env"]}
        assert "8443 http2 ssl" in settings["KONG_PROXY_LISTEN"]
        if "8000 http2" in settings["KONG_PROXY_LISTEN"]:
            with_http2.add(name)
    assert with_http2 == {"first", "unknown"}


async def test_kong_3_9_gets_the_plugin_from_the_controllers_image_beside_its_own():
    def fleet(tag="3.9.3", **kong):
        return {"kong": {"image": {"tag": tag}, **kong}}

    fleets = {
        "ubuntu": fleet("3.9-ubuntu"),
        "custom": fleet(settings={"plugins": "cors, mine", "lua_package_path": "/mine/?.lua;;"}),
        "bare": fleet(settings={"plugins": False}),
        "forced": fleet("nightly", liveChanges=True),
        "older": fleet("3.4.2"),
        "refused": fleet(liveChanges=False),
        "by-variable": {"extraEnv": [{"name": "KONG_LUA_PACKAGE_PATH", "value": "/mine/?.lua;;"}]},
        "caddy": {"type": "caddy"},
    }
    objects = await render(
        {"image": {"tag": "next"}, "fleets": fleets, "certificates": {"certManager": True}}
    )

    found = {}
    for name in fleets:
        pod = objects["Deployment", f"fleetgate-fleet-{name}"]["spec"]["template"]["spec"]
        settings = {each["name"]: each["value"] for each in pod["containers"][0]["env"]}
        if "initContainers" in pod or "KONG_PLUGINS" in settings:
            assert [each["image"] for each in pod["initContainers"]] == ["fleetgate:next"]
            found[name] = settings["KONG_PLUGINS"], settings["KONG_LUA_PACKAGE_PATH"]
    usual = "/opt/fleetgate-plugin/?.lua;./?.lua;./?/init.lua;"
    assert found == {
        "ubuntu": ("bundled,fleetgate", usual),
        "custom": ("cors,mine,fleetgate", "/opt/fleetgate-plugin/?.lua;/mine/?.lua;;"),
        "bare": ("fleetgate", usual),
        "forced": ("bundled,fleetgate", usual),
    }
