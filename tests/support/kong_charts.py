"""What Kong's Helm charts, `kong` 3.4 and `ingress` 0.24, give the controller: rights and environment."""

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
