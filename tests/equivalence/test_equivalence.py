"""FLEETGATE_CHANGES=2000 makes the full run, and FLEETGATE_SEED draws other changes."""

import asyncio
import itertools
import os
from collections import Counter
from random import Random

import pytest

from controlplane.fleet.sync import dialect_of
from controlplane.model.dialect import SizeLimits
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions
from tests.equivalence.changes import Changes, requests
from tests.equivalence.feeder import Feeder, until_served
from tests.equivalence.watched_kong import PATIENCE, WatchedKong
from tests.support.kong_entities import ROUTERS
from tests.support.kong_versions import skip_unless_live
from tests.support.world import World

CHANGES = int(os.environ.get("FLEETGATE_CHANGES", 48))
SEED = os.environ.get("FLEETGATE_SEED", "1")
UPSET_EVERY = min(25, max(CHANGES // 4, 1))
# Handshakes cost more than all the requests, so they follow the changes that bear on them, and few others.
HANDSHAKES_EVERY = 10
MOST_AHEAD = 200
PATIENT = ClientOptions(timeout=PATIENCE, push_timeout=PATIENCE)
ENOUGH_FOR_EVERY_KIND = 1000
SECTIONS = (
    "routes services upstreams targets plugins consumers certificates snis ca_certificates vaults acls "
    "keyauth_credentials basicauth_credentials hmacauth_credentials jwt_secrets oauth2_credentials"
)

pytestmark = [pytest.mark.kong, pytest.mark.timeout(300 + 5 * CHANGES)]


def configs(world, changes, random):
    """Each differs from the one before. Most edit one object, and some several."""
    while True:
        before = world.series.config.version.hash
        for manifest, is_deleted in (changes.draw() for _ in range(random.choice([1, 1, 1, 2, 5]))):
            if is_deleted:
                world.delete(manifest["metadata"]["name"], manifest["kind"])
            else:
                world.apply(manifest)
        if world.series.config.version.hash != before:
            yield world.series.config


def bears_on_tls(before, after):
    def of(config):
        sections = config.contents.sections
        streams = [
            text
            for bucket in config.contents.buckets("routes")
            for text in bucket.fragments().values()
            if b'"protocols":["tls"]' in text
        ]
        return sections.get("certificates"), sections.get("snis"), streams

    return of(before) != of(after)


def assert_same(ours, wanted, what):
    differing = {
        key: (ours.get(key), wanted.get(key)) for key in ours | wanted if ours.get(key) != wanted.get(key)
    }
    assert not differing, f"{what}, by deltas and then whole: {dict(itertools.islice(differing.items(), 3))}"


@pytest.mark.parametrize("router", ROUTERS)
async def test_a_kong_fed_deltas_holds_and_answers_as_one_given_the_whole_config(router):
    skip_unless_live()
    random = Random(f"{SEED} {router}")
    changes, asked, statuses = Changes(random), list(requests(random)), Counter()
    async with (
        WatchedKong(router, 1, changes).with_backends() as whole,
        WatchedKong(router, 2, changes) as fed,
        KongClient(whole.admin_url, PATIENT) as whole_client,
        KongClient(fed.admin_url, PATIENT) as client,
        KongClient(fed.admin_url, PATIENT) as other_client,
    ):
        dialect = dialect_of(await client.identify(), SizeLimits(), is_live=True)
        world = World(changes.first(), dialect=dialect)
        feeder = Feeder(fed, client, other_client, dialect, Random(SEED))
        await feeder.start(world.series.config)
        upsets, ahead = feeder.upsets(), asyncio.Queue(MOST_AHEAD)

        async def load_whole():
            before = world.series.config
            for number, config in enumerate(itertools.islice(configs(world, changes, random), CHANGES), 1):
                with_tls = number % HANDSHAKES_EVERY == 0 or bears_on_tls(before, config)
                await whole_client.push(config.payload)
                await until_served(whole_client)
                await ahead.put((config, with_tls, await whole.look(asked, with_tls)))
                before = config

        async def follow_by_deltas():
            for number in range(1, CHANGES + 1):
                config, with_tls, wanted = await ahead.get()
                upset = None if number % UPSET_EVERY else next(upsets)
                where = f"after change {number}" + (f" ({upset.__name__})" if upset else "")
                await feeder.change(config, upset)
                ours = await fed.look(asked, with_tls)
                assert_same(ours.store, wanted.store, f"The store {where}")
                for worker in ours.workers:
                    assert_same(worker, wanted.workers[0], f"A worker {where}")
                assert_same(ours.connections, wanted.connections, f"Connections {where}")
                statuses.update(wanted.workers[0][str(each)][0] for each in asked)
                if number % 100 == 0:
                    print(where, dict(statuses), flush=True)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(load_whole())
            tasks.create_task(follow_by_deltas())
        assert "could not be applied" not in fed.logs
    assert {200, 401} <= statuses.keys()
    if CHANGES >= ENOUGH_FOR_EVERY_KIND:
        assert feeder.sent.keys() == set(itertools.product(SECTIONS.split(), ["upsert", "delete"]))
