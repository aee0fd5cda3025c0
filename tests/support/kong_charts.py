"""What Kong's Helm charts, `kong` 3.4 and `ingress` 0.24, make: rights, environment, pods and Services."""

from tests.support.sandbox import manifests as m

GATEWAY_API, KONG = "gateway.networking.k8s.io", "configuration.konghq.com"
READ = ["get", "list", "watch"]


def with_status(group, plurals, status_verbs):
    statuses = [f"{plural}/status" for plural in plurals]
    return [m.rule(group, plurals, READ), m.rule(group, statuses, status_verbs)]


IN_OWN_NAMESPACE = [
    m.rule("", ["pods", "secrets", "namespaces", "services"], ["get"]),
    m.rule("", ["configmaps"], [*READ, "create", "update", "patch", "delete"]),
    m.rule("coordination.k8s.io", ["leases"], [*READ, "create", "update", "patch", "delete"]),
    m.rule("", ["events"], ["create", "patch"]),
]
SINCE_KONG_2_44_1 = [
    m.rule("", ["configmaps"], READ),
    *with_status(GATEWAY_API, ["backendtlspolicies"], ["patch", "update"]),
]
IN_WATCHED_NAMESPACES = [
    m.rule("", ["secrets"], ["list", "watch"]),
    m.rule("", ["nodes"], ["list", "watch"]),
    m.rule("", ["pods"], READ),
    *with_status("", ["services"], ["get", "patch", "update"]),
    m.rule("", ["events"], ["create", "patch"]),
    m.rule("discovery.k8s.io", ["endpointslices"], READ),
    *with_status("networking.k8s.io", ["ingresses"], ["get", "patch", "update"]),
    m.rule(GATEWAY_API, ["referencegrants"], READ),
    *with_status(
        GATEWAY_API, ["gateways", "httproutes", "tcproutes", "tlsroutes", "udproutes"], ["get", "update"]
    ),
    *with_status(GATEWAY_API, ["grpcroutes"], ["get", "patch", "update"]),
    m.rule(GATEWAY_API, ["gateways"], ["update"]),
    *SINCE_KONG_2_44_1,
    m.rule(KONG, ["ingressclassparameterses"], READ),
    *with_status(
        KONG,
        [
            *("kongplugins", "kongconsumers", "kongconsumergroups", "kongcustomentities", "kongingresses"),
            *("kongupstreampolicies", "tcpingresses", "udpingresses"),
        ],
        ["get", "patch", "update"],
    ),
]
CLUSTER_WIDE = [
    m.rule("", ["namespaces"], READ),
    m.rule("networking.k8s.io", ["ingressclasses"], READ),
    m.rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["list", "watch"]),
    *with_status(GATEWAY_API, ["gatewayclasses"], ["get", "update"]),
    *with_status(KONG, ["kongclusterplugins", "kongvaults", "konglicenses"], ["get", "patch", "update"]),
]
ELECTION_ID = "kong-ingress-controller-leader-kong"
SIDECAR_ADMIN_URL = "https://localhost:8444"


def environment(publish_service, admin_service=None):
    """With no admin Service it is the `kong` chart's, whose controller runs in Kong's pod."""
    settings = {
        "ADMISSION_WEBHOOK_LISTEN": "0.0.0.0:8080",
        "ELECTION_ID": ELECTION_ID,
        "INGRESS_CLASS": "kong",
        "KONG_ADMIN_TLS_SKIP_VERIFY": "true",
        "PUBLISH_SERVICE": publish_service,
        **({"KONG_ADMIN_SVC": admin_service} if admin_service else {"KONG_ADMIN_URL": SIDECAR_ADMIN_URL}),
    }
    return {f"CONTROLLER_{name}": value for name, value in settings.items()}


KIC_IMAGE = {"repository": "kong/kubernetes-ingress-controller", "tag": "3.5"}
RELEASE = NAMESPACE = "kong"


def render(chart, values):
    """The objects of a release. Of its values, those count that the migration guide sets."""
    if chart == "kong":
        name = f"{RELEASE}-kong"
        proxies, controller = name, _controller(values, environment(f"{NAMESPACE}/{name}-proxy"))
        objects = [_deployment(name, values, controller, _kong(values, admin_hosts=("127.0.0.1", "[::1]")))]
    else:
        name, proxies, own = f"{RELEASE}-controller", f"{RELEASE}-gateway", values.get("controller", {})
        given = environment(f"{NAMESPACE}/{proxies}-proxy", f"{NAMESPACE}/{proxies}-admin")
        admin_port = m.port("kong-admin-tls", 8444)
        objects = [
            _deployment(name, own, _controller(own, given)),
            _deployment(proxies, values.get("gateway", {}), _kong({}, admin_hosts=("0.0.0.0", "[::]"))),
            m.service(
                f"{proxies}-admin", [admin_port], NAMESPACE, clusterIP="None", selector={"app": proxies}
            ),
        ]
    ports = [m.port("kong-proxy", 80, 8000), m.port("kong-proxy-tls", 443, 8443)]
    return [
        m.resource("v1", "ServiceAccount", name, NAMESPACE),
        *m.grant("Role", name, IN_OWN_NAMESPACE, name, NAMESPACE, namespace=NAMESPACE),
        *m.grant("ClusterRole", name, IN_WATCHED_NAMESPACES + CLUSTER_WIDE, name, NAMESPACE),
        m.ingress_class(),
        m.service(f"{proxies}-proxy", ports, NAMESPACE, type="LoadBalancer", selector={"app": proxies}),
        *objects,
    ]


def _deployment(name, values, *containers):
    labels = {"app": name}
    pod = {"serviceAccountName": name, "containers": list(containers)}
    spec = {
        "replicas": values.get("replicaCount", 1),
        "strategy": values.get("updateStrategy", {}),
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return m.resource("apps/v1", "Deployment", name, NAMESPACE, spec=spec)


def _controller(values, given):
    own = values.get("ingressController", {})
    chosen = {f"CONTROLLER_{name.upper()}": value for name, value in own.get("env", {}).items()}
    image = "{repository}:{tag}".format_map(KIC_IMAGE | own.get("image", {}))
    container = _container("ingress-controller", image, given | chosen, "/readyz", 10254)
    for name, field in (("POD_NAME", "metadata.name"), ("POD_NAMESPACE", "metadata.namespace")):
        container["env"].append({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
    return container


def _kong(values, admin_hosts):
    settings = {
        "KONG_ADMIN_LISTEN": ", ".join(f"{host}:8444 http2 ssl" for host in admin_hosts),
        "KONG_PROXY_LISTEN": "0.0.0.0:8000, [::]:8000, 0.0.0.0:8443 http2 ssl, [::]:8443 http2 ssl",
        "KONG_STATUS_LISTEN": "0.0.0.0:8100, [::]:8100",
        "KONG_PORT_MAPS": "80:8000, 443:8443",
        "KONG_DATABASE": "off",
        "KONG_KIC": "on",
        "KONG_NGINX_DAEMON": "off",
        "KONG_NGINX_WORKER_PROCESSES": "2",
        "KONG_ROUTER_FLAVOR": "traditional",
    }
    container = _container("proxy", "kong:3.9", settings, "/status/ready", 8100)
    container["readinessProbe"] |= values.get("readinessProbe", {})
    return container


def _container(name, image, variables, probe_path, probe_port):
    return {
        "name": name,
        "image": image,
        "env": [{"name": each, "value": value} for each, value in variables.items()],
        "readinessProbe": {"httpGet": {"path": probe_path, "port": probe_port}},
    }
