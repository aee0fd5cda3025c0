"""What a member claims to hold. Sleeps here step a virtual clock."""

import random
from asyncio import sleep

import pytest

from controlplane.fleet.member import State
from dataplane_client.errors import ProxyBusy, ProxyUnreachable
from tests.support.fleet_in_memory import Proxy, on_virtual_clock, proxies, running


@on_virtual_clock
async def test_a_revision_is_held_only_once_it_is_served():
    (proxy,) = proxies(1, lag=0.5)
    async with running(proxy) as world:
        member, old, new = world.member(proxy), world.revisions[0], world.want("b")
        await sleep(0.05)
        assert (member.state, member.held) == (State.PUSHING, old)
        await sleep(0.5)
        assert (member.state, member.reported_hash, member.held) == (State.CONFIRMING, "b", old)
        await sleep(0.15)
        assert (member.state, member.held, member.behind_since) == (State.SYNCED, new, None)


@pytest.mark.parametrize("reason", ["turned off", "no listener"])
@on_virtual_clock
async def test_the_hash_alone_counts_without_a_beacon(reason):
    (proxy,) = proxies(1, lag=100)
    proxy.has_no_beacon = reason == "no listener"
    async with running(proxy, confirm_serving=reason != "turned off") as world:
        assert (world.member(proxy).held, world.member(proxy).confirms_serving) == (world.revisions[0], False)


@on_virtual_clock
async def test_a_silent_proxy_port_is_a_lagging_proxy_that_still_gets_pushes_at_once():
    (proxy,) = proxies(1)
    proxy.beacon_is_silent = True
    async with running(proxy) as world:
        await sleep(2)
        assert (world.member(proxy).held, world.member(proxy).last_error) == (None, "no answer")
        for word in "bcd":
            newest = world.want(word)
            await sleep(0.5)
            assert proxy.hash == word
        proxy.beacon_is_silent = False
        await sleep(7)
        assert (world.member(proxy).held, world.member(proxy).last_error) == (newest, "")


@on_virtual_clock
async def test_an_edit_that_changes_no_bytes_is_held_without_a_push():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        same = world.want("a")
        await sleep(0.01)
        assert (world.member(proxy).held, len(proxy.pushes)) == (same, 1)


@on_virtual_clock
async def test_such_an_edit_is_not_held_by_a_proxy_that_has_just_restarted():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.restart()
        world.want("a")
        await sleep(0.01)
        assert world.member(proxy).held is None


@pytest.mark.parametrize("errors", [[], ["lose reply"]], ids=["in flight", "in doubt"])
@on_virtual_clock
async def test_an_undo_is_not_held_while_the_edit_may_still_land(errors):
    (proxy,) = proxies(1, load_time=0.8)
    async with running(proxy) as world:
        proxy.errors = list(errors)
        world.want("b")
        await sleep(0.1)
        undo = world.want("a")
        while len(proxy.pushes) < 3:
            assert world.member(proxy).held != undo
            await sleep(0.01)
        await sleep(2)
        assert (world.member(proxy).held, proxy.most_in_flight) == (undo, 1)


@on_virtual_clock
async def test_going_back_withdraws_the_later_revision_before_the_push():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        world.want("b")
        await sleep(1)
        world.pinned = world.revisions[0]
        world.fleet.wake()
        await sleep(0.01)
        assert (proxy.hash, world.member(proxy).held) == ("b", None)
        await sleep(1)
        assert world.member(proxy).held == world.pinned


@on_virtual_clock
async def test_a_standby_follows_what_proxies_hold_and_pushes_once_elected():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        world.is_leader = False
        proxy.load("b")
        await sleep(2)
        assert world.member(proxy).held is None
        by_the_leader = world.want("b")
        world.want("c")
        await sleep(0.1)
        assert (world.member(proxy).held, len(proxy.pushes)) == (by_the_leader, 1)
        world.is_leader = True
        world.fleet.wake()
        await sleep(0.2)
        assert proxy.hash == "c"


@on_virtual_clock
async def test_only_a_proxy_both_unreachable_and_unready_for_long_enough_is_excused():
    both, unready, unreachable = members = proxies(3)
    async with running(*members, excuse_unready_after=10) as world:
        both.is_silent = unreachable.is_silent = True
        both.ready = unready.ready = False
        world.publish()
        await sleep(14)
        assert all(world.member(proxy).counts for proxy in members)
        await sleep(2)
        assert [world.member(proxy).counts for proxy in members] == [False, True, True]
        both.ready = True
        world.publish()
        assert world.member(both).counts


@on_virtual_clock
async def test_whoever_takes_a_terminating_proxys_address_is_left_alone():
    (proxy,) = proxies(1)
    async with running(proxy) as world:
        proxy.terminating = True
        world.publish()
        proxy.restart()
        await sleep(10)
        assert (len(proxy.pushes), world.member(proxy).state) == (1, State.INCOMPATIBLE)


@on_virtual_clock
async def test_a_sidecar_asks_the_other_proxies_beacons_and_pushes_only_to_its_own():
    own, other = members = proxies(2)
    async with running(*members, static_urls=("http://localhost:8001",), pod_name=own.uid) as world:
        peer = world.member(other)
        assert world.fleet.is_sidecar
        assert len(world.fleet.members) == 2
        assert (own.hash, other.pushes, peer.beacon_only, peer.held) == ("a", [], True, None)
        older, newer = world.want("b"), world.want("c")
        other.load("b")
        await sleep(0.3)
        assert (peer.held, peer.state) == (older, State.STALE)
        other.load("c")
        await sleep(0.3)
        assert (peer.held, peer.state) == (newer, State.SYNCED)
        other.restart()
        await sleep(1.1)
        assert peer.held is None


@pytest.mark.parametrize("seed", range(20))
@on_virtual_clock
async def test_claims_are_true_under_random_faults_and_all_converge_afterwards(seed):
    chance = random.Random(seed)
    async with running(*proxies(3), slots=2) as world:
        claimed = {id_: member.held for id_, member in world.fleet.members.items()}

        def check(member):
            # A claim stays true only if no older revision lands afterwards.
            if member.held and member.held != claimed.get(member.id):
                proxy = world.client(None, member.url)
                assert proxy.serving == member.held.hash == proxy.hash
                assert proxy.in_flight == 0 or member.held.number < len(world.revisions) - 1
            claimed[member.id] = member.held

        world.on_change = check
        for step in range(60):
            proxy = chance.choice(world.proxies)
            match chance.randrange(10):
                case 0 if proxy.in_flight == 0:
                    proxy.restart()
                case 1:
                    proxy.is_silent = not proxy.is_silent
                case 2:
                    proxy.errors.append(
                        chance.choice(["lose reply", ProxyBusy("busy", 1), ProxyUnreachable("cut")])
                    )
                case 3:
                    world.proxies[world.proxies.index(proxy)] = Proxy(
                        proxy.host, load_time=chance.random() / 2
                    )
                    world.publish()
                case 4:
                    world.want(chance.choice(world.revisions[-3:]).hash)
                case _:
                    world.want(f"edit-{step}")
            await sleep(chance.choice([0.01, 0.1, 0.5, 2]))
        for proxy in world.proxies:
            proxy.is_silent, proxy.errors = False, []
        await sleep(60)
        assert {world.member(proxy).held for proxy in world.proxies} == {world.revisions[-1]}
        assert {proxy.most_in_flight for proxy in world.proxies} == {1}
