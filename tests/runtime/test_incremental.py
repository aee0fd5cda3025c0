"""Incremental translation gives the bytes that translating from scratch does."""

import os
import sys
from random import Random

import pytest

from controlplane.model.dialect import ASSUMED, Dialect
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.runtime import offline
from controlplane.runtime.builder import Builder
from controlplane.translate.options import Options
from tests.runtime.changes import random_change
from tests.sandbox import process

DIALECTS = [
    ASSUMED["kong"],
    Dialect("kong", "traditional_compatible", (3, 9)),
    Dialect("kong", "traditional", (3, 4)),
    ASSUMED["caddy"],
]


def settle(builder, changes):
    builder.apply(changes)
    list(builder.build())


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_any_sequence_of_changes_ends_in_the_bytes_of_a_fresh_start(dialect):
    bodies = set()
    for seed in range(12):
        random = Random(seed)
        options = Options(combined_services=random.random() < 0.3)
        builder = Builder(options)
        builder.require({(DEFAULT_FLEET, dialect)})
        for step in range(50):
            settle(builder, dict(random_change(random) for _ in range(random.choice([1, 1, 2, 6]))))
            shuffled = random.sample(list(builder.objects.values()), len(builder.objects))
            fresh = Builder(options)
            fresh.require({(DEFAULT_FLEET, dialect)})
            settle(fresh, {resource.key: resource for resource in shuffled})

            track, fresh_track = (each.tracks[DEFAULT_FLEET, dialect] for each in (builder, fresh))
            where = f"seed {seed}, step {step}"
            assert track.config.body == fresh_track.config.body, where
            outcomes = builder.translators[dialect].outcomes
            assert outcomes == fresh.translators[dialect].outcomes, where
            assert all(track.claims.losses(key) == fresh_track.claims.losses(key) for key in outcomes), where
            assert not [each for each in outcomes.values() if "Fleetgate failed" in str(each.problems)], where
            bodies.add(track.config.body)
    assert len(bodies) > 100


@pytest.mark.parametrize("dialect", DIALECTS[::3], ids=lambda dialect: dialect.name)
def test_deleting_everything_leaves_nothing_behind(dialect):
    random, builder = Random(1), Builder(Options())
    builder.require({(DEFAULT_FLEET, dialect)})
    for _ in range(30):
        settle(builder, dict(random_change(random) for _ in range(10)))
    settle(builder, dict.fromkeys(builder.objects))

    translator, track = builder.translators[dialect], builder.tracks[DEFAULT_FLEET, dialect]
    assert track.config.body == offline.build([], Options(), dialect).body()
    assert not (translator.outcomes or translator.upstreams or builder.wanted or list(track.claims.items()))
    assert not (translator.view._nodes or translator.view._readers or translator.view._buckets)


HASH_OF_A_RANDOM_CLUSTER = """
import hashlib, random
from controlplane.runtime.offline import build
from tests.runtime.test_incremental import DIALECTS, Options, random_change
for seed in range(5):
    rng = random.Random(seed)
    objects = dict(random_change(rng) for _ in range(150)).values()
    # Key pairs are made afresh in each process.
    objects = [each for each in objects if each and "tls.crt" not in getattr(each, "data", ())]
    print([hashlib.md5(build(objects, Options(), dialect).body()).hexdigest() for dialect in DIALECTS])
"""


async def test_every_process_renders_the_same_bytes():
    outputs = [
        await process.run(
            sys.executable, "-c", HASH_OF_A_RANDOM_CLUSTER, env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in ("1", "2")
    ]
    assert outputs[0].stdout == outputs[1].stdout != ""
