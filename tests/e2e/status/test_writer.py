from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually


async def test_a_fresh_change_overtakes_a_backlog_that_the_rate_limit_holds(
    kube, fleet, kongs, start_fleetgate
):
    await kube.apply([m.httproute(f"old-{number}", "web", path=f"/{number}") for number in range(300)])
    gate = await start_fleetgate(*fleet.flags, "--apiserver-qps=5", "--apiserver-burst=5")
    await eventually(lambda: kube.audit.writes(resource="httproutes"))

    await kube.apply(m.httproute("fresh", "web", path="/fresh"))
    await kube.wait_for("HTTPRoute", "fresh", "Accepted")
    assert len(kube.audit.writes(resource="httproutes")) < 150
    assert await gate.metric("fleetgate_status_backlog") > 150


async def test_a_write_that_fails_is_tried_again(kube, fleet, kongs, api_proxy, start_fleetgate):
    failing = api_proxy.fail(503, resource="httproutes", verb="update", times=2)
    await kube.apply(m.httproute("r", "web"))
    gate = await start_fleetgate(*fleet.flags, kubeconfig=api_proxy.kubeconfig)
    await kube.wait_for("HTTPRoute", "r", "Programmed")
    assert failing.hits == await gate.metric("fleetgate_status_writes_total", outcome="failed") == 2
