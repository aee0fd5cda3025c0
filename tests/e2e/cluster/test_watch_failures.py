from tests.support.cluster_site import NO_ELECTION, until_unready
from tests.support.kube_client import Having, holder, renewed
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import consistently, eventually


async def test_a_relist_pushes_no_partial_config(site, kube, api_proxy):
    await site.leader("--apiserver-page-size=1", kubeconfig=api_proxy.kubeconfig)
    await site.add_route("second")
    first_page = api_proxy.hold(resource="httproutes", verb="list")
    later_pages = api_proxy.hold(resource="httproutes", query=Having("continue"))
    api_proxy.expire_watches("httproutes")
    await eventually(lambda: first_page.hits)
    await kube.delete("HTTPRoute", "first")
    await site.add_route("added", programmed=False)
    pushes = len(site.kong.pushes)

    first_page.lift()
    await eventually(lambda: later_pages.hits)
    await site.polled()
    later_pages.lift()
    await kube.wait_for("HTTPRoute", "added", "Programmed")
    assert len(site.kong.pushes) == pushes + 1
    assert site.kong.serves("second.test")
    assert not site.kong.holds("first.test")


async def test_a_start_during_failing_discovery_pushes_nothing(site, api_proxy):
    failure = api_proxy.fail(503, path="/apis/gateway.networking.k8s.io/v1")
    replica = await site.replica(NO_ELECTION, kubeconfig=api_proxy.kubeconfig, ready=False)
    await until_unready(replica, "cannot discover")
    await eventually(lambda: failure.hits >= 3)
    assert site.activity() == (0, 0)

    failure.lift()
    await site.settled()
    assert len(site.kong.pushes) == 1


async def test_a_forbidden_kind_leaves_the_proxies_as_they_are(site, api_proxy):
    replica = await site.leader(kubeconfig=api_proxy.kubeconfig)
    pushes = len(site.kong.pushes)
    denial = api_proxy.fail(403, resource="httproutes")
    api_proxy.expire_watches("httproutes")
    await until_unready(replica, "not allowed to list httproutes.gateway.networking.k8s.io")
    await consistently(lambda: len(site.kong.pushes) == pushes, 0.5)
    assert (await replica.healthz()).is_success

    denial.lift()
    await replica.wait_ready()
    await site.add_route("second")
    assert len(site.kong.pushes) == pushes + 1


async def test_a_restart_of_the_api_server_changes_nothing(site, cluster):
    replica = await site.leader()
    await site.polled()
    pushes, writes = site.activity()
    await cluster.restart_apiserver()
    await replica.wait_ready()
    assert site.activity() == (pushes, writes)

    await site.add_route("second")
    assert len(site.kong.pushes) == pushes + 1
    assert site.kong.serves("first.test")


async def test_a_rotated_token_costs_no_watch_no_write_and_no_lease(site, kube, cluster, api_proxy, tmp_path):
    token = tmp_path / "token"
    token.write_text(cluster.controller_token)
    kubeconfig = cluster.kubeconfig_for(token_file=token, server=api_proxy.url)
    replica = await site.leader("--election-retry-period=250ms", kubeconfig=kubeconfig)
    identity = await holder(kube)

    token.write_text(cluster.token)
    refusal = api_proxy.fail(401, token=cluster.controller_token)
    api_proxy.drop_watches()
    await site.add_route("second")
    await renewed(kube)
    assert refusal.hits
    assert await holder(kube) == identity
    assert await replica.metric("fleetgate_leader_acquisitions_total") == 1


async def test_slices_with_null_endpoints_are_empty_for_proxies_and_backends(
    kube, fleet, start_caddy, start_echo, start_fleetgate
):
    def null_slice(service, name):
        return m.endpoint_slice(service, [], name=name) | {"endpoints": None, "ports": None}

    async def answers(status):
        return (await caddy.request("/", host="idle.test")).status_code == status

    caddy, echo = await start_caddy(), await start_echo()
    await fleet.publish(caddy)
    await kube.apply(
        null_slice(f"{fleet.name}-admin", "no-proxies"),
        m.ingress_class(),
        m.service("idle", [m.port("http", 80, echo.port)]),
        null_slice("idle", "idle"),
        m.ingress("idle", "idle", host="idle.test"),
    )
    await start_fleetgate(*fleet.flags)
    await eventually(lambda: answers(503))
    await kube.apply(m.endpoint_slice("idle", [echo.address], port=echo.port, name="idle"))
    await eventually(lambda: answers(200))
    await kube.apply(null_slice("idle", "idle"))
    await eventually(lambda: answers(503))
