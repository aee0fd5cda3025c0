"""A Service and its route change together during a staged rollout, on real Kong and Prometheus."""

import asyncio
import json

import pytest

from tests.support.prometheus import Prometheus
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually
from tests.support.traffic import PATIENCE, history, traffic, until_all_answer

pytestmark = pytest.mark.kong

QUERY = 'sum(rate(kong_http_requests_total{pod=~"$pods",code=~"5.."}[3s])) or vector(0)'
METRICS = m.resource(
    "configuration.konghq.com/v1",
    "KongClusterPlugin",
    "metrics",
    labels={"global": "true"},
    annotations={"kubernetes.io/ingress.class": "kong"},
    plugin="prometheus",
    config={"status_code_metrics": True},
)


def route(service, port=80, **fields):
    return m.httproute("pay", service, hostnames=["pay.test"], port=port, **fields)


def scraping(kongs):
    prometheus = Prometheus("")
    targets = [{"targets": [f"{it.address}:{it.status_port}"], "labels": {"pod": it.name}} for it in kongs]
    job = {"job_name": "kong", "scrape_interval": "500ms", "static_configs": targets}
    (prometheus.folder / "config.json").write_text(json.dumps({"scrape_configs": [job]}))
    return prometheus


async def test_a_correct_release_makes_no_outage_and_a_bad_one_is_undone_to_a_working_backend(
    kube, fleet, start_kong, start_echo, start_fleetgate
):
    kongs = await asyncio.gather(start_kong("traditional_compatible"), start_kong("expressions"))
    echo = await start_echo("pay")
    await fleet.publish(*kongs)
    await kube.apply(m.gateway_class(), m.gateway(), METRICS, m.backend("pay", echo), route("pay"))

    async def programmed(status="True", reason=None):
        return await kube.wait_for("HTTPRoute", "pay", "Programmed", status, reason, timeout=PATIENCE)

    async with scraping(kongs) as prometheus:
        flags = ["--rollout-steps=1,100%", "--rollout-pause=1s", "--rollout-query-max=1"]
        flags += [f"--rollout-prometheus-url=http://{prometheus.address}", f"--rollout-query={QUERY}"]
        gate = await start_fleetgate(*fleet.flags, *flags)
        await until_all_answer(kongs, "pay.test", "pay")
        await eventually(lambda: kube.find("ConfigMap", "5b374a9e.konghq.com-serving"))

        # The Service comes first, and the route only once Fleetgate has seen that its port is gone.
        async with traffic(kongs, "pay.test") as seen:
            await kube.apply(m.backend("pay", echo, port=8080))
            await kube.wait_for("HTTPRoute", "pay", "ResolvedRefs", "False")
            await kube.apply(route("pay", 8080, annotations={"konghq.com/tags": "v2"}))
            await programmed()
        assert all(set(each) == {"pay"} for each in seen.values())

        # One that changes the port and also does harm is undone, to a route that asks for the old port.
        async with traffic(kongs, "pay.test") as seen:
            await kube.apply(m.backend("pay", echo, port=9090))
            await kube.apply(route("typo", 9090))
            assert "above 1" in (await programmed("False", "RolloutUndone"))["message"]
            await until_all_answer(kongs, "pay.test", "pay")
        assert sorted(bool(each[500]) for each in seen.values()) == [False, True]

        # With the Service gone there is nothing to go back to, so the mend waits for no step.
        await kube.delete("Service", "pay")
        await until_all_answer(kongs, "pay.test", 500)
        await kube.apply(m.backend("next", echo), route("next"))
        await until_all_answer(kongs, "pay.test", "pay")
        assert any(each["cause"].startswith("Not staged") for each in await history(gate))

        # Each proxy answers 500 until this release reaches it. None of that is held against the release.
        await kube.apply(m.httproute("old", "absent", hostnames=["old.test"]))
        await kube.wait_for("HTTPRoute", "old", "ResolvedRefs", "False")
        await gate.cli("rollback", "cluster", "--force")
        await gate.cli("resume")
        await until_all_answer(kongs, "old.test", 500)

        async def is_failing_everywhere():
            rates = await prometheus.query(
                'sum by (pod) (rate(kong_http_requests_total{code="500"}[3s])) > 1'
            )
            return len(rates) == 2

        async with traffic(kongs, "old.test"):
            await eventually(is_failing_everywhere)
            completed = await gate.metric("fleetgate_rollouts_total", result="completed")
            await kube.delete("HTTPRoute", "old")

            async def is_complete():
                return await gate.metric("fleetgate_rollouts_total", result="completed") > completed

            await eventually(is_complete, timeout=PATIENCE)
        await until_all_answer(kongs, "old.test", 404)
        assert await gate.metric("fleetgate_rollouts_total", result="undone") == 1
