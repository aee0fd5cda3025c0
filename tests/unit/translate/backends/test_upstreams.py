"""Targets, their weights, and what one change costs."""

from collections import Counter

import pytest

from controlplane.cli.manifests import resource_of
from controlplane.model.backends import Target, Upstream
from controlplane.model.origin import Origin
from controlplane.proxies.drivers import ASSUMED, DRIVERS
from controlplane.translate.backends.upstreams import resolve
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Backend, UpstreamRef
from controlplane.translate.core.view import View
from tests.support.objects import backend, consumer, credential, ingress, plugin, upstream_policy
from tests.support.sandbox import manifests as m
from tests.support.world import World, key


def weighted(*backends):
    """Each backend is a weight and its addresses."""
    view = View(Options(), DRIVERS["kong"].lowering(ASSUMED["kong"]))
    manifests = [m.backend(f"s{number}", *addresses) for number, (_, addresses) in enumerate(backends)]
    view.apply({each.key: each for each in map(resource_of, m.documents(manifests))})
    refs = tuple(Backend("default", f"s{number}", 80, weight) for number, (weight, _) in enumerate(backends))
    return resolve(view, UpstreamRef("u", Origin(key("web"), ""), refs)).targets


@pytest.mark.parametrize(
    ("weights", "pods"),
    [((1, 1), (1, 10)), ((90, 10), (7, 3)), ((1, 999), (13, 2)), ((33, 33, 34), (17, 19, 23))],
)
def test_a_backend_gets_its_share_whatever_its_number_of_pods(weights, pods):
    addresses = [[f"10.{number}.0.{pod}" for pod in range(count)] for number, count in enumerate(pods)]
    totals = Counter()
    for target in weighted(*zip(weights, addresses, strict=True)):
        assert 1 <= target.weight <= 65535
        totals[int(target.host.split(".")[1])] += target.weight
    shares = [totals[number] / totals.total() for number in range(len(weights))]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], rel=0.02)


def test_a_pod_behind_two_backends_is_one_target_with_both_shares():
    targets = weighted((1, ["10.0.0.1", "10.0.0.2"]), (1, ["10.0.0.1"]), (0, ["10.0.0.3"]))
    assert targets == (Target("10.0.0.1", 8080, 3), Target("10.0.0.2", 8080, 1))


@pytest.mark.parametrize("drain", [False, True])
def test_a_terminating_pod_stays_at_weight_zero_with_drain_support(drain):
    pods = m.backend("a", "10.0.0.1", m.endpoint("10.0.0.2", terminating=True))
    (upstream,) = World(pods, ingress(), drain_support=drain).entities(Upstream)
    assert upstream.targets == (Target("10.0.0.1", 8080), *[Target("10.0.0.2", 8080, 0)] * drain)


@pytest.mark.parametrize("drain", [False, True])
def test_a_terminating_pod_takes_the_requests_while_it_serves_and_none_is_ready(drain):
    def targets(*pods):
        world.apply(m.backend("a", *pods))
        return [(each.host, each.weight) for each in world.entities(Upstream)[0].targets]

    world = World(ingress(), drain_support=drain)
    old, starting = m.endpoint("10.0.0.1", terminating=True), m.endpoint("10.0.0.2", ready=False)
    assert targets(old, starting) == [("10.0.0.1", None)]
    assert targets(old, "10.0.0.2") == [*[("10.0.0.1", 0)] * drain, ("10.0.0.2", None)]
    assert targets(m.endpoint("10.0.0.1", ready=False, terminating=True), starting) == []


def test_a_backend_whose_pods_are_all_terminating_keeps_its_share():
    targets = weighted((3, ["10.0.0.1"]), (1, [m.endpoint("10.0.0.2", terminating=True)]))
    assert targets == (Target("10.0.0.1", 8080, 3), Target("10.0.0.2", 8080, 1))


def test_a_broken_policy_edit_keeps_the_last_accepted_one_and_a_deleted_policy_does_not():
    world = World(backend(upstream_policy="p"), ingress(), upstream_policy("p", algorithm="latency")).accept()
    world.apply(upstream_policy("p", hashOnFallback={"input": "ip"}))
    assert [each.balancing for each in world.entities(Upstream)] == ['{"algorithm":"latency"}']
    assert world.outcome("p", "KongUpstreamPolicy").faults
    world.delete("p", "KongUpstreamPolicy")
    assert [each.balancing for each in world.entities(Upstream)] == [None]


def test_one_change_takes_as_many_steps_among_many_objects_as_among_few():
    def team(n, key="key", path="/", address="10.0.0.1"):
        return [
            ingress(f"i{n}", path, to=f"s{n}", host=f"h{n}.test", plugins="auth"),
            m.backend(f"s{n}", address),
            credential(f"k{n}", "key-auth", key=f"{key}{n}"),
            consumer(f"c{n}", f"k{n}"),
        ]

    def steps(teams):
        world = World(plugin("auth", "key-auth"), [team(n) for n in range(teams)])
        return world.apply(team(0, "rotated", "/moved", "10.0.0.2")), world.apply(team(teams))

    assert steps(3) == steps(100)
