"""Most Secrets and ConfigMaps are used by nothing, and translation keeps nothing for those."""

import pytest

from controlplane.kube.on_demand import sighting_of
from controlplane.resources.kinds import BY_NAME
from controlplane.translate.core.view import finished
from controlplane.translate.judge import judge
from tests.support.world import World, key

KINDS = [name for name, kind in BY_NAME.items() if kind.on_demand]


def see(world, kind, labels):
    metadata = {"name": "other", "namespace": "default", "resourceVersion": "1", "labels": labels}
    stub = sighting_of(BY_NAME[kind], {"metadata": metadata}).stub
    world.translator.apply({stub.key: stub})
    list(world.translator.view.settle())
    return stub


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("labels", [{}, {"owner": "helm"}, {"konghq.com/credential": "key-auth"}])
def test_a_stub_that_is_passed_over_would_have_had_no_outcome(kind, labels):
    world = World()
    stub = see(world, kind, labels)
    view = world.translator.view
    assert not view.depending_on(stub.key)
    assert finished(judge(view, stub.key)) is None
    assert stub.data == {}
    assert not view.wanted


@pytest.mark.parametrize("kind", KINDS)
def test_one_is_fetched_for_as_long_as_it_is_labelled_as_an_authority(kind):
    world = World()
    see(world, kind, {})
    see(world, kind, {"konghq.com/ca-cert": "true"})
    assert world.translator.view.wanted == {key("other", kind)}
    see(world, kind, {})
    assert not world.translator.view.wanted
