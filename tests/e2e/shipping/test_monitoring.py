"""The dashboards, alerts and metrics against a real Prometheus that scrapes a run."""

import json
import re
import runpy

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.chart import CHART
from tests.support.prometheus import RULES, Prometheus
from tests.support.sandbox import manifests as m
from tests.support.sandbox.fleetgate import METRICS_PORT
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.simulated_kong import SimulatedKongs
from tests.support.sandbox.waiting import eventually

DASHBOARDS = {path.name: path.read_text() for path in (CHART / "dashboards").iterdir()}
VARIABLES = {"$namespace": "edge", "$job": "fleetgate", "$fleet": ".*", "$__rate_interval": "5m"}


def filled_in(query):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)


def queries():
    for dashboard in map(json.loads, DASHBOARDS.values()):
        yield from (target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
        for variable in dashboard["templating"]["list"]:
            if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
                yield f'{found[1]} and on ({found[2]}) {{{found[2]}!=""}}'


def test_the_dashboards_are_as_generated():
    generated = runpy.run_path(str(REPOSITORY / "helm" / "dashboards.py"))["files"]()
    assert generated == DASHBOARDS, "run: python helm/dashboards.py"


@pytest.fixture
async def kongs():
    """Some panels are about deltas, and some about whole pushes."""
    async with SimulatedKongs(1) as started:
        await started.add(live=True)
        yield started


async def test_a_scraped_run_fills_every_panel_and_moves_the_alerts(
    kube, fleet, kongs, start_fleetgate, redis_server
):
    await fleet.publish(*kongs)
    await kube.apply(
        m.gateway_class(), m.gateway(), m.backend("web", "192.0.2.7"), m.httproute("first", "web")
    )
    await kube.apply(
        m.tls_secret("tls", "shop.test"), m.ingress("shop", "web", "shop.test", tls_secret="tls")
    )
    gate = await start_fleetgate(*fleet.flags, f"--redis-url={redis_server.url}", ready=False)
    async with Prometheus(f"{gate.address}:{METRICS_PORT}") as prometheus:
        await kube.wait_for("HTTPRoute", "first", "Programmed", timeout=120)
        await kube.apply(m.httproute("first", "web", path="/first"))
        # A rate needs a sample from before the change.
        await prometheus.until(lambda: prometheus.query("fleetgate_delta_duration_seconds_count > 0"))
        await kube.apply(m.httproute("second", "web", path="/second"))
        await kube.wait_for("HTTPRoute", "second", "Programmed")

        async def all_have_data():
            assert [query for query in queries() if not await prometheus.query(filled_in(query))] == []

        await eventually(all_have_data, asserts=True)
        for rule in RULES:
            for selector in re.findall(r"fleetgate_\w+\{.*?\}", rule["expr"]):
                assert await prometheus.query(selector), selector
        await prometheus.fires()
        await assert_conventional(gate)

        await kube.apply(
            m.httproute("guarded", "web", path="/x", annotations={"konghq.com/plugins": "absent"})
        )
        await prometheus.fires("FleetgateObjectsBroken")
        assert await prometheus.query("ingress_controller_translation_broken_resource_count == 1")
        assert await prometheus.query('ingress_controller_translation_count{success="false"} > 0')

        await kube.delete("HTTPRoute", "guarded")
        await fleet.withdraw(*kongs)
        await prometheus.fires("FleetgateFleetEmpty")
        assert not await prometheus.query('{proxy!=""} or {__name__=~"ingress_controller_configuration_.*"}')

        await gate.kill()
        await prometheus.fires("FleetgateNoLeader")


async def assert_conventional(gate):
    """Ours follow Prometheus's conventions for names, and the manual lists every one."""
    async with httpx.AsyncClient(verify=False, timeout=30) as client:
        text = (await client.get(f"http://{gate.address}:{METRICS_PORT}/metrics")).text
    exported = dict(re.findall(r"^# TYPE ((?:fleetgate|ingress_controller)_\w+) (\w+)", text, re.MULTILINE))
    listed = set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/reference/metrics.md").read_text()))
    assert exported.keys() - listed == set()
    for name, type_name in exported.items():
        if name.startswith("fleetgate_"):
            assert name.endswith("_total") == (type_name == "counter"), name
            assert type_name != "histogram" or name.endswith(("_seconds", "_bytes")), name
            assert not re.search(r"[A-Z]|_(count|sum|bucket|ms|milliseconds|minutes|percent)$", name), name
    assert all(family.documentation for family in text_string_to_metric_families(text))
