"""The push metrics that Kong Ingress Controller's users alert on."""

from prometheus_client import CollectorRegistry

from controlplane.fleet.kic_metrics import PREFIX, PushMetrics
from dataplane_client.errors import BlamedEntity, ConfigRejected, ProxyUnreachable


def test_each_proxy_has_its_own_series_until_it_is_forgotten():
    def value(name, **labels):
        common = {"protocol": "db-less"} if "success" in labels else {}
        return registry.get_sample_value(f"{PREFIX}_{name}", {"dataplane": "a", **common, **labels})

    registry, pushes = CollectorRegistry(), PushMetrics()
    registry.register(pushes)
    pushes.record("a", 10, 0.1, None)
    pushes.record("a", 20, 0.5, None)
    pushes.record("a", 30, 50, ProxyUnreachable("no answer"))
    pushes.record("a", 40, 2, ConfigRejected("invalid", [BlamedEntity("route")]))
    pushes.record("b", 50, 1, None)

    assert value("count", success="true", failure_reason="") == 2
    assert [value("count", success="false", failure_reason=why) for why in ("network", "other")] == [1, 1]
    within = [
        value("duration_milliseconds_bucket", success="true", le=le) for le in ("100.0", "300.0", "+Inf")
    ]
    assert within == [1, 1, 2]
    assert value("duration_milliseconds_sum", success="false") == 52_000
    assert (value("size", success="true"), value("broken_resource_count")) == (20, 1)
    assert value("last_successful") > 0

    pushes.forget("a")
    assert {each.labels["dataplane"] for family in pushes.collect() for each in family.samples} == {"b"}
