import asyncio
import time

import pytest

from controlplane.kube.lease import ElectionOptions
from tests.support.kube_client import LEASE, cancel, holder, object_status, renewed
from tests.support.sandbox import manifests as m
from tests.support.sandbox import tools
from tests.support.sandbox.process import Process
from tests.support.sandbox.waiting import consistently, eventually

SHORT = {"lease_duration": 2, "renew_deadline": 1, "retry_period": 0.2}


def lease_of(identity, seconds, renewed_at="2020-01-01T00:00:00.000000Z"):
    spec = {"holderIdentity": identity, "leaseDurationSeconds": seconds, "renewTime": renewed_at}
    return m.resource("coordination.k8s.io/v1", "Lease", LEASE, spec=spec)


@pytest.mark.parametrize(
    ("duration", "deadline", "period", "named"),
    [(10, 10, 2, "lease duration"), (15, 2.4, 2, "renew deadline"), (15, 10, 0, "retry period")],
)
def test_unsafe_timings_are_rejected(duration, deadline, period, named):
    with pytest.raises(ValueError, match=f"The election's {named}"):
        ElectionOptions("a", "b", lease_duration=duration, renew_deadline=deadline, retry_period=period)


async def test_a_standby_writes_nothing_and_takes_over_as_soon_as_the_lease_is_released(kube, api_proxy):
    async with object_status(kube, advertise_address="192.0.2.1:1") as first:
        await first.leads()
        # It would not try again for minutes, so only its watch can tell it of the release.
        async with object_status(kube, api_proxy.kubeconfig, retry_period=200) as second:
            await second.follows(first.elector.identity)
            await renewed(kube)
            assert second.elector.leader_address == "192.0.2.1:1"
            assert {request.verb for request in api_proxy.requests} <= {"get", "list", "watch"}

            await cancel(first.task)
            assert first.history == [False, True, False]
            await second.leads()
            assert (await kube.get("Lease", LEASE))["spec"]["leaseTransitions"] == 1
            assert second.elector.leader_address == ""
    assert await holder(kube) == ""


async def test_of_candidates_that_start_together_one_leads(kube):
    async with object_status(kube) as a, object_status(kube) as b, object_status(kube) as c:
        identity = await eventually(lambda: holder(kube))
        for candidate in (a, b, c):
            await candidate.follows(identity)
        await renewed(kube)
        assert sorted(candidate.history for candidate in (a, b, c)) == [[False], [False], [False, True]]


@pytest.mark.parametrize("renewed_at", ["2020-01-01T00:00:00.000000Z", "2200-01-01T00:00:00.000000Z"])
async def test_a_dead_holder_is_waited_out_by_our_clock_whatever_its_own_said(kube, renewed_at):
    await kube.apply(lease_of("dead", 1, renewed_at))
    started = time.monotonic()
    async with object_status(kube) as candidate:
        await candidate.leads()
        assert time.monotonic() - started >= 1


async def test_a_standby_whose_watch_went_silent_does_not_depose_a_live_leader(kube, api_proxy):
    await kube.apply(lease_of("alive", 1))
    writes = api_proxy.hold(resource="leases", verb="update")
    async with object_status(kube, api_proxy.kubeconfig) as standby:
        await eventually(lambda: api_proxy.open_watches("leases"))
        api_proxy.silence()
        await kube.apply(lease_of("alive", 600))
        await eventually(lambda: writes.hits)
        api_proxy.requests.clear()
        writes.lift()
        await eventually(lambda: any(request.verb == "get" for request in api_proxy.requests))
        assert (await holder(kube), standby.history) == ("alive", [False])


async def test_an_outage_shorter_than_the_renew_deadline_changes_nothing(kube, api_proxy):
    async with object_status(kube, api_proxy.kubeconfig) as candidate:
        await candidate.leads()
        await api_proxy.outage()
        await consistently(candidate.elector.is_leader, 0.5)
        await api_proxy.restore()
        await renewed(kube)
        assert candidate.history == [False, True]


async def test_a_hung_renewal_ends_the_term_and_the_replica_stands_again(kube, api_proxy):
    async with object_status(kube, api_proxy.kubeconfig, **SHORT) as candidate:
        await candidate.leads()
        hang = api_proxy.hold(resource="leases")
        await eventually(lambda: candidate.history[-2:] == [True, False])
        hang.lift()
        await candidate.leads()


async def test_a_frozen_leader_is_fenced_before_any_of_its_timers_has_run(kube):
    async with object_status(kube, **SHORT) as candidate:
        await candidate.leads()
        time.sleep(ElectionOptions("a", "b", **SHORT).term)  # Blocks the loop, as a freeze does.
        assert not candidate.elector.is_leader()
        await eventually(lambda: candidate.history[-3:] == [True, False, True])


async def test_a_leader_steps_down_when_the_lease_is_given_to_another(kube):
    async with object_status(kube, retry_period=200, advertise_address="192.0.2.1:1") as candidate:
        await candidate.leads()
        await kube.patch("Lease", LEASE, {"spec": {"holderIdentity": "other"}})
        await candidate.follows("other")
        assert candidate.history == [False, True, False]
        assert candidate.elector.leader_address == ""
    assert await holder(kube) == "other"


async def test_a_deleted_lease_is_made_again_by_its_holder(kube):
    async with object_status(kube) as leader:
        await leader.leads()
        async with object_status(kube) as standby:
            await standby.follows(leader.elector.identity)
            await kube.delete("Lease", LEASE)
            assert await eventually(lambda: holder(kube)) == leader.elector.identity
            assert (leader.history, standby.history) == ([False, True], [False])


async def test_the_lease_is_released_even_if_a_renewal_was_in_flight(kube, api_proxy):
    async with object_status(kube, api_proxy.kubeconfig) as candidate:
        await candidate.leads()
        renewal = api_proxy.hold(resource="leases", verb="update", times=1)
        await eventually(lambda: renewal.hits)
        await kube.patch("Lease", LEASE, {"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}})
    assert await holder(kube) == ""


async def test_a_forbidden_lease_is_named_until_it_is_granted(kube):
    async with object_status(kube, await kube.service_account("limited")) as candidate:
        assert 'cannot get resource "leases"' in await eventually(lambda: candidate.elector.obstacle)
        verbs = ["get", "list", "watch", "create", "update"]
        await kube.service_account("limited", rules=[m.rule("coordination.k8s.io", ["leases"], verbs)])
        await candidate.leads()
        assert candidate.elector.obstacle == ""


async def test_the_lease_is_shared_with_the_elector_of_client_go(kube, cluster):
    manager = Process(
        "client-go-elector",
        [
            tools.path("kube-controller-manager"),
            f"--kubeconfig={cluster.kubeconfig}",
            "--controllers=ttl",
            "--secure-port=0",
            f"--leader-elect-resource-name={LEASE}",
            f"--leader-elect-resource-namespace={kube.namespace}",
            "--leader-elect-lease-duration=4s",
            "--leader-elect-renew-deadline=3500ms",
            "--leader-elect-retry-period=250ms",
        ],
    )
    timings = {"lease_duration": 4, "renew_deadline": 3.5, "advertise_address": "192.0.2.1:1"}
    async with object_status(kube, **timings) as first:
        await first.leads()
        async with manager:
            await manager.until(lambda: "acquire leader lease" in manager.logs)
            await consistently(lambda: "acquired lease" not in manager.logs, 4.5)

            await cancel(first.task)
            theirs = await manager.until(lambda: holder(kube))
            async with object_status(kube, **timings) as second:
                await second.follows(theirs)
                assert second.elector.leader_address == ""
                await asyncio.gather(consistently(lambda: second.history == [False], 4.5), renewed(kube))

                # client-go exits when it finds that it has lost the Lease.
                assert manager.running
                await manager.kill()
                await second.leads()
