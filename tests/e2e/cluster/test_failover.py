import sys

from controlplane.kube.watches import OFF_BY_DEFAULT
from controlplane.resources.kinds import KINDS
from tests.support.cluster_site import NO_ELECTION, SHORT_LEASE, until_leading, until_unready
from tests.support.kube_client import LEASE, Having, object_status, renewed
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import consistently, eventually

# Outlasts any wait in a test, so a takeover cannot be due to its expiry.
LONG_LEASE = (
    "--election-lease-duration=10m",
    "--election-renew-deadline=5m",
    "--election-retry-period=250ms",
)


async def test_failover_with_unchanged_input_makes_no_push_and_no_status_write(site, kube):
    async def gateway_counts_both_routes():
        return (await kube.get("Gateway", "gw"))["status"]["listeners"][0]["attachedRoutes"] == 2

    leader = await site.leader(*LONG_LEASE)
    standby = await site.replica(*LONG_LEASE)
    async with SimulatedKong() as joined:
        await site.fleet.publish(joined)
        await site.add_route("second")
        await eventually(gateway_counts_both_routes)
        await site.polled()
        before = site.activity(), len(joined.pushes)

        assert await leader.terminate() == 0
        await until_leading(standby)
        # Longer than the writer puts off any write.
        await consistently(lambda: (site.activity(), len(joined.pushes)) == before, 1.5)
        assert await site.ingress_addresses() == [{"ip": site.fleet.address}]

        await site.add_route("third")
        assert joined.serves("third.test")


async def test_a_standby_is_ready_and_current_and_election_alone_makes_it_reconcile(site, kube):
    async with object_status(kube) as other:
        await other.leads()
        standby = await site.replica()
        await site.add_route("second", programmed=False)
        await site.polled()
        assert await standby.metric("fleetgate_proxies") == 1
        assert site.activity() == (0, 0)
        assert kube.audit.writes(ignore=["leases"]) == []

    await site.settled()
    await kube.wait_for("HTTPRoute", "second", "Programmed")


async def test_a_lone_replica_rides_out_a_short_outage_and_leads_again_after_a_long_one(
    site, kube, api_proxy
):
    replica = await site.leader(*SHORT_LEASE, kubeconfig=api_proxy.kubeconfig)
    blip = api_proxy.fail(503, resource="leases", times=3)
    await eventually(lambda: blip.hits == 3)
    await renewed(kube)
    assert await replica.metric("fleetgate_leader_acquisitions_total") == 1

    await api_proxy.outage()
    await until_leading(replica, False)
    pushes = len(site.kong.pushes)
    site.kong.wipe()
    await site.polled()
    assert len(site.kong.pushes) == pushes

    await api_proxy.restore()
    await eventually(lambda: site.kong.serves("first.test"))
    await site.add_route("second")


async def test_nothing_is_pushed_or_written_until_every_kind_is_listed(site, api_proxy):
    watched = sorted(
        (kind.plural for kind in KINDS if kind.switch not in OFF_BY_DEFAULT), key="httproutes".__eq__
    )
    lists = {plural: api_proxy.hold(resource=plural, verb="list") for plural in watched}
    content = api_proxy.hold(resource="secrets", query=Having("fieldSelector"))
    replica = await site.replica(NO_ELECTION, kubeconfig=api_proxy.kubeconfig, ready=False)

    await until_unready(replica, "not listed yet")
    for plural in watched:
        await eventually(lambda plural=plural: lists[plural].hits)
        await until_unready(replica, plural)
        await consistently(lambda: site.activity() == (0, 0), 0.5 if plural == watched[-1] else 0)
        lists[plural].lift()
    await until_unready(replica, "Secret")
    await site.polled()
    assert site.activity() == (0, 0)

    content.lift()
    await site.settled()
    assert len(site.kong.pushes) == 1


async def test_a_thawed_leader_starts_nothing_and_its_late_push_is_repaired(site, kube, api_proxy):
    frozen = await site.leader(*SHORT_LEASE, kubeconfig=api_proxy.kubeconfig)
    standby = await site.replica(*LONG_LEASE)
    stale_config = site.kong.body

    # Only its clock can tell it that it has lost, and it has every reason to act: to it, the proxy has
    # drifted and the Ingress lacks its address.
    frozen.freeze()
    api_proxy.hold(resource="leases")
    for resource in ("leases", "httproutes"):
        api_proxy.hold(resource=resource, verb="watch")
        api_proxy.silence(resource)
    await until_leading(standby)
    await site.add_route("second")
    standby.freeze()
    await kube.patch("Ingress", "ingress", {"status": {"loadBalancer": None}}, subresource="status")
    before = site.activity()

    frozen.thaw()
    await site.polled()
    assert site.activity() == before

    site.kong.load(stale_config)
    standby.thaw()
    await eventually(lambda: site.kong.serves("second.test"))
    await eventually(site.ingress_addresses)


async def test_a_dead_sync_loop_gives_up_the_lease(site, kube):
    replica = await site.leader(*LONG_LEASE, command=(sys.executable, "-m", "tests.support.crashing_replica"))
    await site.add_route("poison", programmed=False)
    assert await replica.wait() != 0
    assert "Stopping after a failure" in replica.logs
    assert "in apply_or_raise" in replica.logs
    assert "RuntimeError: planted" not in replica.logs
    assert not (await kube.get("Lease", LEASE))["spec"].get("holderIdentity")
