import pytest
from prometheus_client import REGISTRY

from controlplane.kube import reflector
from controlplane.kube.watches import OFF_BY_DEFAULT
from controlplane.resources.base import Key
from tests.support.kube_client import Having, only, watching
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

READ = ["list", "watch"]
CORE_RULES = [
    m.rule("", ["secrets", "configmaps"], READ),
    m.rule("discovery.k8s.io", ["endpointslices"], READ),
]
UDP_INGRESS = "configuration.konghq.com/v1beta1"


def services(*names):
    return [m.service(name, clusterIP="None") for name in names]


async def test_a_list_is_read_to_its_last_page_and_then_followed(kube, api_proxy):
    await kube.apply(services("a", "b", "c"))
    async with watching(kube, api_proxy.kubeconfig, page_size=1) as watched:
        assert watched.names("Service") == {"a", "b", "c"}
        assert sum("continue" in r.query for r in api_proxy.requests if r.resource == "services") >= 2

        await kube.apply(services("d"))
        await kube.delete("Service", "a")
        await eventually(lambda: watched.names("Service") == {"b", "c", "d"})


@pytest.mark.parametrize(("size", "limits"), [(1, "1333"), (2, "22222")], ids=["default", "chosen"])
async def test_the_pages_of_a_long_list_grow_unless_chosen(kube, api_proxy, monkeypatch, size, limits):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 1)
    monkeypatch.setattr(reflector, "OBJECTS_PER_PAGE_SIZE", 4)
    await kube.apply(services(*"abcdefghij"))
    async with watching(kube, api_proxy.kubeconfig, page_size=size, namespaces=(kube.namespace,)) as watched:
        assert watched.names("Service") == set("abcdefghij")
    lists = [each for each in api_proxy.requests if (each.resource, each.verb) == ("services", "list")]
    assert [each.query["limit"] for each in lists] == list(limits)


async def test_the_first_list_of_routes_shows_early_behind_a_gap_and_survives_a_failure(kube, api_proxy):
    await kube.apply(m.httproute(name, "web") for name in "abc")
    second_page = api_proxy.hold(resource="httproutes", query=Having("continue"), times=1)
    options = {
        "page_size": 1,
        "namespaces": (kube.namespace,),
        "disabled_switches": only("gwapi-gateway", "gwapi-httproute"),
    }
    async with watching(kube, api_proxy.kubeconfig, whole=False, **options) as watched:
        await eventually(lambda: watched.names("HTTPRoute") == {"a"} and watched.store.lacks_only_routes)
        assert watched.store.gaps
        await kube.delete("HTTPRoute", "a")
        api_proxy.fail(410, resource="httproutes", query=Having("continue"), times=1)
        second_page.lift()
        await eventually(lambda: not watched.store.gaps)
        assert watched.names("HTTPRoute") == {"b", "c"}


@pytest.mark.parametrize("form", ["event", "status"])
async def test_an_expired_version_is_followed_by_a_relist_that_is_swapped_in_at_once(kube, api_proxy, form):
    await kube.apply(services("deleted", "kept"))
    async with watching(kube, api_proxy.kubeconfig, page_size=1, namespaces=(kube.namespace,)) as watched:
        first_page = api_proxy.hold(resource="services", verb="list", times=1)
        if form == "event":
            api_proxy.expire_watches("services")
        else:
            api_proxy.fail(410, resource="services", verb="watch", times=1)
            api_proxy.drop_watches("services")
        await eventually(lambda: first_page.hits)
        await kube.delete("Service", "deleted")
        await kube.apply(services("added"))
        watched.changes.clear()

        second_page = api_proxy.hold(resource="services", query=Having("continue"))
        first_page.lift()
        await eventually(lambda: second_page.hits)
        assert (watched.changes, watched.store.gaps) == ([], {})

        second_page.lift()
        await eventually(lambda: watched.changes)
        assert watched.names("Service") == {"added", "kept"}
        assert sorted(key.name for key in watched.changes) == ["added", "deleted"]


async def test_a_silent_connection_is_replaced_and_the_missed_changes_arrive(kube, api_proxy):
    def staleness():
        return REGISTRY.get_sample_value("fleetgate_watch_staleness_seconds", {"kind": "Service"})

    async with watching(kube, api_proxy.kubeconfig, watch_timeout=1) as watched:
        reconnection = api_proxy.hold(resource="services", verb="watch")
        api_proxy.silence()
        await kube.apply(services("missed"))
        await eventually(lambda: reconnection.hits)
        stale = staleness()
        assert stale >= 1
        assert not watched.names("Service")

        reconnection.lift()
        await eventually(lambda: watched.names("Service") == {"missed"} and staleness() < stale)
    assert staleness() is None


async def test_null_endpoints_and_ports_are_empty_in_lists_and_watches(kube):
    def null_slice(name):
        return m.endpoint_slice(name, [], name=name) | {"endpoints": None, "ports": None}

    await kube.apply(null_slice("listed"))
    async with watching(kube) as watched:
        await kube.apply(null_slice("watched"))
        for name in ("listed", "watched"):
            found = await eventually(lambda name=name: watched.get("EndpointSlice", name))
            assert (found.endpoints, found.ports) == ((), ())


@pytest.mark.parametrize(
    ("path", "status"),
    [("/apis", 503), ("/apis", 404), (f"/apis/{UDP_INGRESS}", 500), (f"/apis/{UDP_INGRESS}", 404)],
)
async def test_failed_discovery_is_never_read_as_absence(kube, api_proxy, path, status):
    await kube.apply(m.resource(UDP_INGRESS, "UDPIngress", "dns", spec={}))
    failure = api_proxy.fail(status, path=path)
    options = {"disabled_switches": only("udpingress"), "discovery_interval": 0.05}
    async with watching(kube, api_proxy.kubeconfig, whole=False, **options) as watched:
        await eventually(lambda: failure.hits >= 2)
        assert "cannot discover" in watched.store.gaps["discovery"]

        failure.lift()
        await watched.whole()
        failure = api_proxy.fail(status, path=path)
        await eventually(lambda: failure.hits >= 2)
        assert watched.names("UDPIngress") == {"dns"}
        assert not watched.store.gaps


async def test_a_crd_may_come_and_go(kube, cluster):
    await cluster.remove_crds("UDPIngress")
    async with watching(kube, disabled_switches=only("udpingress"), discovery_interval=0.1) as watched:
        await cluster.install_crds("UDPIngress")
        await kube.apply(m.resource(UDP_INGRESS, "UDPIngress", "dns", spec={}))
        await eventually(lambda: watched.names("UDPIngress") == {"dns"})

        await cluster.remove_crds("UDPIngress")
        await eventually(lambda: not watched.names("UDPIngress"))
        await watched.whole()


async def test_an_older_version_is_read_while_it_is_the_only_one_served(kube):
    name = "httproutes.gateway.networking.k8s.io"
    versions = [v["name"] for v in (await kube.get("CustomResourceDefinition", name))["spec"]["versions"]]

    async def serve_v1(served):
        patch = [{"op": "replace", "path": f"/spec/versions/{versions.index('v1')}/served", "value": served}]
        await kube.patch("CustomResourceDefinition", name, patch)

    await kube.apply(m.httproute("route", "web"))
    async with watching(kube, disabled_switches=only("gwapi-httproute"), discovery_interval=0.1) as watched:
        key = watched.key("HTTPRoute", "route")
        watched.changes.clear()
        await serve_v1(False)
        try:
            await eventually(lambda: watched.watches.api_version("HTTPRoute").endswith("/v1beta1"))
            await watched.whole()
            assert (await kube.request("GET", watched.watches.path(key)))["apiVersion"].endswith("/v1beta1")
        finally:
            await serve_v1(True)
        await eventually(lambda: watched.watches.api_version("HTTPRoute").endswith("/v1"))
        await watched.whole()
        assert key in watched.store.objects
        assert key not in watched.changes


async def test_a_missing_right_is_named_until_it_is_granted(kube):
    async def grant(*verbs):
        rules = [m.rule("", ["services"], list(verbs)), *CORE_RULES]
        return await kube.service_account("limited", cluster_rules=rules)

    await kube.apply(services("web"))
    async with watching(kube, await grant("get"), whole=False) as watched:
        remedy = "(grant it, or pass --enable-controller-service=false)"
        await eventually(lambda: watched.store.gaps == {"Service": f"not allowed to list services {remedy}"})
        await grant("list")
        await eventually(lambda: watched.store.gaps == {"Service": f"not allowed to watch services {remedy}"})
        await kube.apply(services("meanwhile"))
        await grant("list", "watch")
        await watched.whole()
        assert watched.names("Service") == {"web", "meanwhile"}


async def test_a_forbidden_kind_that_configures_nothing_does_not_block(kube):
    kubeconfig = await kube.service_account("limited", cluster_rules=CORE_RULES)
    async with watching(kube, kubeconfig, disabled_switches=only("kong-license")):
        assert {entry.code for entry in kube.audit.requests(resource="konglicenses")} == {403}


async def test_only_the_named_namespaces_are_watched(kube):
    fleets, other = await kube.new_namespace(), await kube.new_namespace()
    for namespace in (kube.namespace, fleets, other):
        await kube.apply(m.service("web", namespace=namespace), m.ingress("web", "web", namespace=namespace))
    async with watching(
        kube,
        disabled_switches=only("service", "ingress-networkingv1"),
        namespaces=(kube.namespace,),
        fleet_namespaces=(fleets,),
    ) as watched:
        assert set(watched.store.objects) == {
            watched.key("Service", "web"),
            watched.key("Ingress", "web"),
            Key("Service", fleets, "web"),
        }


async def test_a_kind_that_is_switched_off_is_never_asked_for(kube):
    async with watching(kube, disabled_switches=OFF_BY_DEFAULT | {"gwapi-gateway"}) as watched:
        assert watched.watches.unwatched_kinds == {"ListenerSet", "Gateway", "GatewayClass", "Namespace"}
    asked = {entry.resource for entry in kube.audit.requests()}
    assert "httproutes" in asked
    assert not asked & {"listenersets", "gateways", "gatewayclasses", "namespaces"}
