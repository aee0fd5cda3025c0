"""Fleetgate on the rights that Kong's Helm chart gives KIC 3.5."""

from tests.support.cluster_site import until_unready
from tests.support.kong_charts import (
    CLUSTER_WIDE,
    IN_OWN_NAMESPACE,
    IN_WATCHED_NAMESPACES,
    KONG,
    SINCE_KONG_2_44_1,
)
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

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


async def test_the_role_of_an_older_chart_is_told_what_it_needs_and_works_with_two_switches(site, kube):
    older = [rule for rule in IN_WATCHED_NAMESPACES + CLUSTER_WIDE if rule not in SINCE_KONG_2_44_1]
    kubeconfig = await kube.service_account("kong", IN_OWN_NAMESPACE, older)
    switches = [f"--enable-controller-{kind}=false" for kind in ("configmap", "gwapi-backendtlspolicy")]
    stuck = await site.replica(kubeconfig=kubeconfig, ready=False)
    for switch in switches:
        assert "kong 2.44.1" in await until_unready(stuck, switch)
        assert stuck.logs.count(switch) == 1
    assert site.activity() == (0, 0)
    await stuck.stop()

    kube.audit.reset()
    await site.leader(*switches, kubeconfig=kubeconfig)
    assert site.kong.serves("first.test")
    assert refused(kube) == set()
