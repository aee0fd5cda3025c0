"""When a proxy is pushed to, and when it is not. Sleeps here step a virtual clock."""

from asyncio import sleep
from itertools import pairwise

import pytest

from controlplane.fleet.failures import ProxyDied
from controlplane.fleet.member import State
from controlplane.fleet.steps import Plan
from controlplane.proxies.loading import FirstStep
from controlplane.proxies.renderer import Rendered
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    ProxyBusy,
    ProxyServerError,
    ProxyUnreachable,
)
from tests.support.fleet_in_memory import now, on_virtual_clock, proxies, running


def words(proxy):
    return [word for _, word in proxy.pushes]


@on_virtual_clock
async def test_a_lone_change_goes_at_once_even_right_after_another():
    (proxy,) = proxies(1, load_time=1)
    async with running(proxy) as world:
        for word in "bc":
            world.want(word)
            asked = now()
            await sleep(1.2)
            assert proxy.pushes[-1] == (asked, word)


@pytest.mark.parametrize(("load_time", "most"), [(0.001, 55), (1, 9)])
@on_virtual_clock
async def test_churn_causes_few_pushes_starves_no_status_and_ends_on_the_latest(load_time, most):
    (proxy,) = proxies(1, load_time=load_time, lag=0.02)
    async with running(proxy) as world:
        for number in range(200):
            world.want(f"edit-{number}")
            await sleep(0.05)
            assert number - world.member(proxy).held.number <= 70
        await sleep(4)
        assert (proxy.serving, proxy.most_in_flight) == ("edit-199", 1)
        assert len(proxy.pushes) <= most
        (before, _), (last, _) = proxy.pushes[-2:]
        assert last - before >= 2 * load_time


@on_virtual_clock
async def test_a_twenty_second_load_succeeds_and_is_followed_by_the_newest_config_alone():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.load_time = 20
        for word in "bcd":
            world.want(word)
            await sleep(5)
        await sleep(30)
        assert (words(proxy), proxy.most_in_flight, world.member(proxy).state) == (
            list("abd"),
            1,
            State.SYNCED,
        )


@on_virtual_clock
async def test_a_push_that_timed_out_and_landed_is_not_resent():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.load_time = 35
        revision = world.want("b")
        await sleep(60)
        assert (words(proxy), world.member(proxy).held) == (list("ab"), revision)


@on_virtual_clock
async def test_a_push_that_was_lost_is_resent():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.errors = [ProxyUnreachable("cut", maybe_delivered=True)]
        revision = world.want("b")
        await sleep(2)
        assert (words(proxy), world.member(proxy).held) == (list("abb"), revision)


@on_virtual_clock
async def test_retry_after_holds_back_newer_configs_too():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.errors = [ProxyBusy("busy", 10)]
        world.want("b")
        await sleep(1)
        world.want("c")
        await sleep(8.9)
        assert words(proxy) == list("ab")
        await sleep(0.5)
        assert (proxy.hash, world.rejections) == ("c", [])


@pytest.mark.parametrize(
    ("error", "reported"),
    [(ConfigRejected("bad"), [("b", ConfigRejected)]), (ConfigTooLarge("big"), [("b", ConfigTooLarge)])],
)
@on_virtual_clock
async def test_a_refused_config_is_not_resent_until_a_resync(error, reported):
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        member = world.member(proxy)
        proxy.errors = [error]
        world.want("b")
        await sleep(60)
        world.want("b")
        await sleep(60)
        assert (words(proxy), world.rejections) == (list("ab"), reported)
        assert (member.state, member.last_error, member.held.hash) == (State.REJECTED, str(error), "a")
        assert world.fleet.resync(member.name) == [member]
        await sleep(1)
        assert (member.state, member.last_error) == (State.SYNCED, "")


@on_virtual_clock
async def test_only_a_repeated_server_error_is_traced_and_retries_slow_down():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.errors = [ProxyServerError("500")]
        world.want("b")
        await sleep(5)
        assert (proxy.hash, world.rejections) == ("b", [])
        proxy.errors = [ProxyServerError("500")] * 6
        world.want("c")
        await sleep(30)
        assert set(world.rejections) == {("c", ProxyServerError)}
        gaps = [later - earlier for (earlier, _), (later, _) in pairwise(proxy.pushes[3:])]
        assert gaps == sorted(gaps)
        assert gaps[-1] > 5


@on_virtual_clock
async def test_a_rejection_by_a_proxy_that_restarted_as_another_dialect_blames_no_one():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.restart(router="expressions")
        proxy.errors = [ConfigRejected("unknown field")]
        world.want("b")
        await sleep(1)
        assert (world.member(proxy).dialect.router, proxy.hash, world.rejections) == ("expressions", "b", [])


@on_virtual_clock
async def test_pushes_are_capped_and_hung_ones_do_not_starve_the_rest():
    members = proxies(12)
    async with running(*members, slots=3) as world:
        world.want("b")
        for _ in range(100):
            await sleep(0.01)
            assert sum(proxy.in_flight for proxy in members) <= 3
        assert {proxy.hash for proxy in members} == {"b"}
        for proxy in members[:6]:
            proxy.pushes_hang = True
        world.want("c")
        await sleep(2.5)
        assert {proxy.hash for proxy in members[6:]} == {"c"}


@on_virtual_clock
async def test_leadership_lost_while_waiting_for_a_slot_stops_the_push():
    members = proxies(2)
    async with running(*members, slots=1) as world:
        world.want("b")
        await sleep(0.05)
        world.is_leader = False
        await sleep(5)
        assert sorted(proxy.hash for proxy in members) == ["a", "b"]


@on_virtual_clock
async def test_a_proxy_that_has_the_change_puts_off_two_polls_for_those_that_await_it():
    first, *others = members = proxies(5)
    async with running(*members, slots=1) as world:
        await sleep(1)
        for proxy in others:
            proxy.load_time = 10
        world.want("b")
        await sleep(0.3)
        first.restart()
        await sleep(2)
        assert world.member(first).state is State.SYNCED
        await sleep(1)
        assert world.member(first).state is State.STALE


@on_virtual_clock
async def test_a_proxy_that_has_the_change_puts_off_two_polls_for_those_that_await_a_first_contact():
    first, *others = proxies(200)
    async with running(first) as world:
        for proxy in others:
            proxy.is_silent = True
        world.proxies += others
        world.publish()
        world.want("b")
        await sleep(0.3)
        first.restart()
        await sleep(2)
        assert first.hash is None
        await sleep(1)
        assert first.hash == "b"


@on_virtual_clock
async def test_a_new_leader_does_not_repeat_the_old_ones_last_push():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        world.is_leader = False
        await sleep(2)
        world.want("b")
        proxy.load("b")
        world.is_leader = True
        await sleep(2)
        assert (words(proxy), world.member(proxy).state) == (["a"], State.SYNCED)


@on_virtual_clock
async def test_a_new_proxy_does_not_queue_behind_a_crowd_of_dead_ones():
    *dead, new = proxies(101)
    for proxy in dead:
        proxy.is_silent = True
    async with running(*dead) as world:
        await sleep(10)
        world.proxies.append(new)
        world.publish()
        await sleep(0.5)
        assert world.member(new).state is State.SYNCED


@on_virtual_clock
async def test_bytes_that_kill_a_worker_are_sent_three_times_and_then_reported():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.dies_on = {"b"}
        world.want("b")
        await sleep(600)
        assert (words(proxy), world.rejections) == (list("abbb"), [("b", ProxyDied)])
        assert world.member(proxy).state is State.REJECTED
        world.want("c")
        await sleep(1)
        assert proxy.serving == "c"


@on_virtual_clock
async def test_a_proxy_that_takes_a_config_and_dies_before_serving_it_is_not_fed_it_for_ever():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.lag = 100
        world.want("b")
        for _ in range(5):
            await sleep(3)
            proxy.restart()
        assert (words(proxy), world.rejections) == (list("abbb"), [("b", ProxyDied)])


@on_virtual_clock
async def test_dying_before_a_first_step_is_served_counts_against_its_config(monkeypatch):
    async def always_a_step(*_):
        return Plan([FirstStep(lambda: Rendered(b"s", "s", "s"), keeps_serving=False)])

    (proxy,) = proxies(1)
    async with running(proxy) as world:
        monkeypatch.setattr("controlplane.fleet.sync.plan_for", always_a_step)
        proxy.lag = 100
        world.want("b")
        for _ in range(5):
            await sleep(3)
            proxy.restart()
        assert (words(proxy), world.rejections) == (list("asss"), [("b", ProxyDied)])


@on_virtual_clock
async def test_restarts_far_apart_blame_nothing_though_the_beacon_never_answers():
    (proxy,) = proxies(1)
    proxy.beacon_is_silent = True
    async with running(proxy) as world:
        for number in range(1, 10):
            world.want(str(number))
            await sleep(200)
            if number % 3 == 0:
                proxy.restart()
                await sleep(30)
        assert (proxy.serving, world.rejections) == ("9", [])


@on_virtual_clock
async def test_a_proxy_that_kept_restarting_is_not_left_empty_until_the_next_change():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.lag = 100
        for _ in range(4):
            proxy.restart()
            await sleep(3)
        proxy.lag = 0.1
        await sleep(240)
        assert (proxy.hash, world.rejections) == (None, [("a", ProxyDied)])
        await sleep(120)
        assert world.member(proxy).state is State.SYNCED


@on_virtual_clock
async def test_pushes_that_are_cut_while_the_workers_live_blame_nothing():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.errors = [ProxyUnreachable("cut", maybe_delivered=True) for _ in range(6)]
        world.want("b")
        await sleep(120)
        assert (proxy.serving, world.rejections) == ("b", [])
