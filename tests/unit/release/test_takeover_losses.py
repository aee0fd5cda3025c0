"""What a takeover counts as lost, where a route keeps its name."""

from controlplane.release.takeover.comparison import losses
from controlplane.release.takeover.inventory import of_config
from tests.support.objects import backend, ingress, plugin, tcp_ingress
from tests.support.world import World


def lost(before, after):
    """The config for `before` stands for KIC's, which serves `after` just the same."""
    held, world = of_config(World(before).series.config.body), World(after)
    found = losses(
        held,
        of_config(world.series.config.body),
        lambda key: world.outcome(key.name, key.kind),
        lambda _: False,
    )
    return [loss.what for loss in found]


def test_a_stream_that_would_be_closed_is_lost():
    served = [backend(), tcp_ingress("")]
    assert lost(served, served) == []
    assert lost(served, [backend(), tcp_ingress("missing")]) == ["route default.web.0"]


def test_a_route_is_lost_if_some_of_its_paths_would_be_closed():
    objects = [backend(), plugin("auth", "key-auth")]
    before = [objects, ingress("web", "/~/admin/[0-9]+", "ImplementationSpecific", plugins="auth")]
    after = [objects, ingress("web", "/~/admin/[0-9]+", plugins="auth")]
    assert lost(before, before) == []
    assert lost(before, after) == ["route default.web.a.case-host.test.80"]
