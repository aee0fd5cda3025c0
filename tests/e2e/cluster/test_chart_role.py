"""Fleetgate on the rights that Kong's Helm chart gives KIC 3.5, less those on kinds we never touch."""

from tests.support.cluster_site import until_unready
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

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
IN_WATCHED_NAMESPACES = [
    m.rule("", ["secrets"], ["list", "watch"]),
    m.rule("", ["configmaps", "pods", "services"], READ),
    m.rule("", ["events"], ["create", "patch"]),
    m.rule("discovery.k8s.io", ["endpointslices"], READ),
    *with_status("networking.k8s.io", ["ingresses"], ["get", "patch", "update"]),
    m.rule(GATEWAY_API, ["referencegrants"], READ),
    *with_status(
        GATEWAY_API, ["gateways", "httproutes", "tcproutes", "tlsroutes", "udproutes"], ["get", "update"]
    ),
    *with_status(GATEWAY_API, ["grpcroutes"], ["get", "patch", "update"]),
    *with_status(GATEWAY_API, ["backendtlspolicies"], ["patch", "update"]),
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
    *with_status(GATEWAY_API, ["gatewayclasses"], ["get", "update"]),
    *with_status(KONG, ["kongclusterplugins", "kongvaults", "konglicenses"], ["get", "patch", "update"]),
]
NEEDS_CLUSTER_ROLE = ("gwapi-gateway", "ingress-class-networkingv1", "kongclusterplugin", "kong-vault")


def refused(kube):
    return {(entry.verb, entry.resource) for entry in kube.audit.requests(code=403)}


async def test_everything_works_on_the_cluster_wide_role(site, kube):
    kubeconfig = await kube.service_account("kong", IN_OWN_NAMESPACE, IN_WATCHED_NAMESPACES + CLUSTER_WIDE)
    replica = await site.leader(kubeconfig=kubeconfig)

    # Outside its own namespace, the role may list Secrets but not get them.
    team = await kube.new_namespace()
    await kube.apply(
        m.secret("key", {"key": "open-sesame"}, labels={"konghq.com/credential": "key-auth"}, namespace=team),
        m.resource(
            f"{KONG}/v1",
            "KongConsumer",
            "alice",
            namespace=team,
            annotations={"kubernetes.io/ingress.class": "kong"},
            username="alice",
            credentials=["key"],
        ),
        m.ingress("broken", "absent", namespace=team, annotations={"konghq.com/plugins": "absent"}),
    )
    await kube.wait_for("KongConsumer", "alice", "Programmed", namespace=team)
    assert site.kong.holds("open-sesame")
    await eventually(lambda: kube.list("Event", team))
    assert await replica.terminate() == 0
    assert refused(kube) == set()


async def test_everything_works_on_the_roles_for_watched_namespaces(site, kube):
    kubeconfig = await kube.service_account("kong", IN_OWN_NAMESPACE + IN_WATCHED_NAMESPACES, CLUSTER_WIDE)
    await site.leader(f"--watch-namespace={kube.namespace}", kubeconfig=kubeconfig)
    assert refused(kube) == set()


async def test_with_no_cluster_role_readiness_names_the_switches_that_make_it_work(site, kube):
    kubeconfig = await kube.service_account("kong", IN_OWN_NAMESPACE + IN_WATCHED_NAMESPACES)
    switches = [f"--enable-controller-{switch}=false" for switch in NEEDS_CLUSTER_ROLE]
    stuck = await site.replica(f"--watch-namespace={kube.namespace}", kubeconfig=kubeconfig, ready=False)
    for switch in switches:
        await until_unready(stuck, switch)
    assert site.activity() == (0, 0)
    await stuck.stop()

    await site.replica(f"--watch-namespace={kube.namespace}", *switches, kubeconfig=kubeconfig)
    await eventually(site.ingress_addresses)
    assert site.kong.serves("ingress.test")
