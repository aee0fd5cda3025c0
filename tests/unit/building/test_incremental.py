"""Incremental translation gives the bytes that translating from scratch does."""

from random import Random

import pytest

from controlplane.app import offline
from controlplane.building.builder import Builder
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.proxies.drivers import DRIVERS
from controlplane.translate.core.options import Options
from tests.support.changes import DIALECTS, random_change


def settle(builder, changes):
    builder.apply(changes)
    list(builder.build())


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_any_sequence_of_changes_ends_in_the_bytes_of_a_fresh_start(dialect):
    bodies = set()
    for seed in range(12):
        random = Random(seed)
        options = Options(combined_services=random.random() < 0.3)
        builder = Builder(options, DRIVERS)
        builder.require({(DEFAULT_FLEET, dialect)})
        for step in range(50):
            settle(builder, dict(random_change(random) for _ in range(random.choice([1, 1, 2, 6]))))
            shuffled = random.sample(list(builder.objects.values()), len(builder.objects))
            fresh = Builder(options, DRIVERS)
            fresh.require({(DEFAULT_FLEET, dialect)})
            settle(fresh, {resource.key: resource for resource in shuffled})

            series, fresh_series = (each.all_series[DEFAULT_FLEET, dialect] for each in (builder, fresh))
            where = f"seed {seed}, step {step}"
            assert series.config.body == fresh_series.config.body, where
            outcomes = builder.translators[dialect].outcomes
            assert outcomes == fresh.translators[dialect].outcomes, where
            assert all(
                series.conflicts.losses(key) == fresh_series.conflicts.losses(key) for key in outcomes
            ), where
            assert not [each for each in outcomes.values() if "Fleetgate failed" in str(each.problems)], where
            bodies.add(series.config.body)
    assert len(bodies) > 100


@pytest.mark.parametrize("dialect", DIALECTS[::3], ids=lambda dialect: dialect.name)
def test_deleting_everything_leaves_nothing_behind(dialect):
    random, builder = Random(1), Builder(Options(), DRIVERS)
    builder.require({(DEFAULT_FLEET, dialect)})
    for _ in range(30):
        settle(builder, dict(random_change(random) for _ in range(10)))
    settle(builder, dict.fromkeys(builder.objects))

    translator, series = builder.translators[dialect], builder.all_series[DEFAULT_FLEET, dialect]
    assert series.config.body == offline.build([], Options(), dialect).body()
    assert not (
        translator.outcomes or translator.upstreams or builder.wanted or list(series.conflicts.items())
    )
    assert not (translator.view._nodes or translator.view._readers or translator.view._buckets)
