"""Set FLEETGATE_SEEDS to `17` for one seed, or to `0-5000` for more."""

import asyncio
import os
from dataclasses import replace
from unittest import mock

import pytest

from controlplane.release import rollout
from controlplane.release.options import RolloutOptions
from controlplane.release.prometheus import NoAnswer
from controlplane.release.selector import RevisionSelector
from controlplane.release.store import NotStored
from tests.simulation.checks import Violation
from tests.simulation.held_back import HARM, STAGED, HeldBackWorld, WrongRevision
from tests.simulation.proxies import LIVE, MIXED
from tests.simulation.replica import NAMESPACE
from tests.simulation.story import simulate, story
from tests.simulation.world import World
from tests.support.sandbox import manifests as m

pytestmark = pytest.mark.usefixtures("logs", "whole_or_live")

FIRST, _, LAST = os.environ.get("FLEETGATE_SEEDS", "0-14").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
UNSTAGED = RolloutOptions()
BROKEN_RULES = [{"matches": [{"path": {"type": "RegularExpression", "value": "/("}}]}]


@pytest.mark.parametrize("options", [UNSTAGED, STAGED], ids=["pins", "rollouts"])
def test_proxies_get_only_what_the_record_gives_them_and_status_stays_true(options, monkeypatch):
    pushes, plugins = 0, World.plugins
    for seed in SEEDS:
        monkeypatch.setattr(World, "plugins", MIXED if LIVE in plugins and seed % 2 else plugins)
        world = HeldBackWorld(seed, options)
        try:
            simulate(world.run())
        except Exception as error:
            error.add_note(f"To repeat: FLEETGATE_SEEDS={seed}")
            raise
        pushes += world.pushes_checked
    assert pushes > 0


def test_a_planted_bug_is_caught(monkeypatch):
    monkeypatch.setattr(RevisionSelector, "_builder_for", lambda self, member: self.newest)

    def violation(seed):
        world = HeldBackWorld(seed, STAGED)
        try:
            simulate(world.run())
        except Violation:
            return any(isinstance(each, WrongRevision) for each in world.checks.violations)

    assert any(map(violation, range(20)))


@story(replace(STAGED, pause=20))
async def test_a_change_goes_out_in_steps_while_endpoints_and_later_changes_do_not_join_it(world):
    world.route("shop", "b")
    await world.until(lambda: world.serving("marker-shop-b"), "the first step")
    world.route("late", "a")
    world.server.apply(m.endpoint_slice("web", ["10.1.0.77"], namespace=NAMESPACE))
    await world.join()
    await world.until(lambda: all(b"10.1.0.77" in each.serving for each in world.listed), "new endpoints")
    assert len(world.serving("marker-shop-b")) == 1
    assert world.listed[-1] in world.serving("marker-shop-a")
    assert "step 1 of 3 (1)" in world.leader.releases.notices()[0]

    await world.until(lambda: len(world.serving("marker-shop-b")) == 3, "half of five")
    await world.until(lambda: len(world.serving("marker-shop-b")) == 5, "the last step")
    assert world.condition("shop")["reason"] == "RollingOut"
    assert not world.serving("marker-late-a")
    await world.until_programmed("shop")
    await world.until(lambda: len(world.serving("marker-late-a")) == 1, "the next rollout")


def during_the_next_write(world, decide, containing=""):
    """A task that makes the decision while the record's next write with that text is under way."""
    write, begun = world.release_state.write, asyncio.Event()

    async def announced_write(text, version):
        if containing in text:
            begun.set()
        return await write(text, version)

    async def decide_then():
        await begun.wait()
        return await decide()

    world.release_state.write = announced_write
    return asyncio.create_task(decide_then())


@story(STAGED)
async def test_a_rollback_wins_over_a_step_that_is_being_stored(world):
    releases = world.leader.releases
    good = releases.cluster.copy()
    pinning = during_the_next_write(world, lambda: releases.pin(good, "ann", good.id))
    world.route("shop", "b")
    await pinning
    await world.until_programmed("shop", "Pinned")
    assert (world.release_state.record.base, world.release_state.record.rollout) == (good.id, None)
    await world.until(lambda: len(world.serving("marker-shop-a")) == 4, "the pinned revision")


@story(STAGED)
async def test_a_resume_keeps_a_step_that_is_being_stored(world):
    await world.do_harm()
    await world.until_programmed("harm", "RolloutUndone")
    resuming = during_the_next_write(world, lambda: world.leader.releases.resume("ann"))
    world.route("blog", "a")
    assert await resuming
    assert world.release_state.record.rollout
    assert not world.release_state.record.undone


@story(STAGED)
async def test_a_rollback_that_was_checked_against_the_old_base_is_refused(world):
    releases = world.leader.releases
    good = releases.cluster.copy()
    world.route("shop", "b")
    await world.until(lambda: world.release_state.record.rollout, "a rollout")
    completion = f'"base":"{world.release_state.record.rollout.revision}"'
    with pytest.raises(NotStored, match="another revision"):
        async with asyncio.timeout(600):
            await during_the_next_write(world, lambda: releases.pin(good, "ann", good.id), completion)
    await world.until_programmed("shop")


@story(STAGED)
async def test_a_resume_does_not_let_through_what_is_being_undone(world):
    await world.do_harm()
    await world.until_programmed("harm", "RolloutUndone")
    world.route("blog", "a")
    await world.until(lambda: world.serving("marker-blog-a"), "the first step")
    resuming = during_the_next_write(world, lambda: world.leader.releases.resume("ann"), "restarted")
    world.serving("marker-blog-a")[0].restart()
    with pytest.raises(NotStored, match="another rollout"):
        async with asyncio.timeout(600):
            await resuming
    await world.until_programmed("blog", "RolloutUndone")


@story(STAGED)
async def test_harm_stops_at_one_proxy_through_a_restart_and_holds_up_no_other_change(world):
    await world.do_harm()
    await world.until(lambda: world.serving(HARM), "the first step")
    (canary,) = world.serving(HARM)
    others = {each: each.pushes for each in world.listed if each is not canary}
    await world.restart_replicas()
    assert "errors" in await world.until_programmed("harm", "RolloutUndone")
    await world.until(lambda: not world.serving(HARM), "the way back")
    assert others == {each: each.pushes for each in others}

    world.route("blog", "a")
    await world.until_programmed("blog")
    assert not world.serving(HARM) and len(world.release_state.record.undone) == 1
    assert world.condition("harm")["reason"] == "RolloutUndone"

    world.route("harm", "mended")
    await world.until_programmed("harm")
    assert not world.release_state.record.undone


@pytest.mark.parametrize(("fault", "cause"), [("hang", "became unreachable"), ("restart", "restarted")])
def test_a_proxy_that_fails_during_the_pause_undoes_the_rollout(fault, cause, logs):
    @story(replace(STAGED, pause=20))
    async def tell(world):
        world.route("shop", "b")
        await world.until(lambda: world.serving("marker-shop-b"), "the first step")
        await asyncio.sleep(2)
        (canary,) = world.serving("marker-shop-b")
        canary.awake.clear() if fault == "hang" else canary.restart()
        assert f"{canary.name} {cause}" in await world.until_programmed("shop", "RolloutUndone")
        await world.heal()
        await world.until(lambda: len(world.serving("marker-shop-a")) == 4, "the way back")

    tell(logs)


@story(replace(STAGED, pause=20))
async def test_reverting_a_change_calls_its_rollout_off(world):
    world.route("shop", "b")
    await world.until(lambda: world.serving("marker-shop-b"), "the first step")
    world.route("blog", "a")
    world.route("shop", "a")
    await asyncio.sleep(5)
    assert len(world.serving("marker-shop-a")) == 4
    assert len(world.serving("marker-blog-a")) == 1


@story(STAGED)
async def test_a_change_too_large_to_list_is_held_back_as_a_whole(world):
    with mock.patch.object(rollout, "MAX_UNDONE_OBJECTS", 0):
        await world.do_harm()
        await world.until_programmed("harm", "RolloutUndone")
        writes = len(world.release_state.texts)
        await asyncio.sleep(30)
    assert len(world.release_state.texts) == writes and not world.serving(HARM)


@story(STAGED)
async def test_a_broken_edit_keeps_its_last_version_and_starts_no_rollout(world):
    writes = len(world.release_state.texts)
    world.server.apply(m.httproute("shop", rules=BROKEN_RULES, namespace=NAMESPACE))
    await world.until_programmed("shop", "TranslationError")
    await asyncio.sleep(10)
    assert len(world.serving("marker-shop-a")) == 4 and len(world.release_state.texts) == writes


@story(STAGED)
async def test_no_step_passes_without_an_answer_and_resume_tries_again(world):
    async def silent(query, pods):
        raise NoAnswer("the query has no data")

    world.ask = silent
    world.route("shop", "b")
    assert "no data" in await world.until_programmed("shop", "RolloutUndone")
    world.ask = world._ask
    await world.resume()
    await world.until_programmed("shop")


@story(UNSTAGED)
async def test_a_leader_that_cannot_read_the_pin_leaves_configured_proxies_alone(world):
    revisions = world.leader.releases
    good = revisions.cluster.copy()
    world.route("shop", "b")
    await world.until_programmed("shop")
    await revisions.pin(good, "ann")
    assert "ann rolled back" in await world.until_programmed("shop", "Pinned")
    await world.until(lambda: len(world.serving("marker-shop-a")) == 4, "the pin")

    world.copies.packed.clear()
    world.network.on_push = lambda address, body: None
    await world.restart_replicas()
    await world.join()
    await world.until(lambda: world.listed[-1].serving, "something for the empty proxy")
    await asyncio.sleep(10)
    assert len(world.serving("marker-shop-a")) == 4
    assert "LEFT ALONE" in world.leader.releases.notices()[0]
    assert any(each["log_level"] == "error" and "left alone" in each["event"] for each in world.logs)

    await world.resume()
    await world.until_programmed("shop")
    assert len(world.serving("marker-shop-b")) == 5


@story(UNSTAGED)
async def test_a_rollback_leaves_nothing_behind_and_does_not_move_the_last_accepted_version(world):
    good = world.leader.releases.cluster.copy()
    world.route("shop", "b")
    await world.until_programmed("shop")
    await world.leader.releases.pin(good, "ann")
    await world.until(lambda: len(world.serving("marker-shop-a")) == 4, "the pin")
    await asyncio.sleep(5)
    await world.resume()
    await world.until_programmed("shop")
    assert world.leader.engine.selector.builders == (world.leader.engine.builder,)

    world.server.apply(m.httproute("shop", rules=BROKEN_RULES, namespace=NAMESPACE))
    await world.until_programmed("shop", "TranslationError")
    await asyncio.sleep(5)
    assert len(world.serving("marker-shop-b")) == 4


@story(UNSTAGED)
async def test_the_history_has_routing_changes_alone_and_every_replica_gives_them_one_id(world):
    history = world.leader.releases.history
    first, before = history.tip.id, len(history.entries)
    await world.move_backend()
    world.server.apply(m.service("unused", namespace=NAMESPACE, annotations={"konghq.com/path": "/x"}))
    world.server.apply(m.ingress("theirs", "web", class_name="nginx", namespace=NAMESPACE))
    await asyncio.sleep(5)
    assert len(history.entries) == before

    for version in "ba":
        world.route("shop", version)
        await asyncio.sleep(5)
    assert len(history.entries) == before + 2
    assert {each.releases.history.tip.id for each in world.replicas} == {first}
    assert len(world.release_state.texts) == 1
