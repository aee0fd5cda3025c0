"""A delta is stored whole or not at all, and `served` is true only when it is."""

import asyncio
import hashlib
import json
import signal

import pytest

from tests.support.kong_plugin import (
    LiveKong,
    backend,
    by_section,
    new_hash,
    plugin,
    route,
    suspended,
    unnamed,
)
from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

SECRET = "zqx-4a!-9#k"
KEY = unnamed("keyauth_credentials", "key", consumer="alice", key=SECRET)
GUARDED = [
    route("shop"),
    plugin("key-auth", route="shop"),
    unnamed("consumers", "alice", username="alice"),
    KEY,
]

REFUSED = {
    "a bad field": ([route("bad", paths=[SECRET])], [], "breaks Kong's schema in paths"),
    "an unknown plugin": ([plugin("no-such", route="shop")], [], "breaks Kong's schema in name"),
    "a missing service": ([route("bad", service="absent")], [], "the service of routes"),
    "a repeated key": ([unnamed(KEY[0], "twin", consumer="alice", key=SECRET)], [], "repeats another's key"),
    "a plugin left behind": ([], [route("shop")], "still refers to routes"),
    "an unknown deletion": ([], [route("absent")], "is not there to delete"),
    "one entity twice": ([route("shop")], [route("shop")], "is named twice"),
    "nested entities": ([route("bad", plugins=[{"name": "key-auth"}])], [], "has nested plugins"),
    "no id": ([("routes", {"name": "bad", "hosts": ["a.test"]})], [], "has no valid id"),
    "an unknown section": ([unnamed("widgets", "one")], [], "no kind that a delta can change"),
}


async def test_a_bad_delta_stores_nothing_and_quotes_no_value(live):
    await live.change(*GUARDED)
    for name, (upserts, deletes, cause) in REFUSED.items():
        reply = await live.post_delta(route("good"), *upserts, deletes=deletes)
        assert (reply.status_code, reply.json()["reason"]) == (400, "invalid"), name
        assert cause in reply.json()["message"] and SECRET not in reply.text, name
    assert await live.kong.config_hash() == live.hash
    assert await live.answers("good") == {404}


async def test_a_delta_needs_its_base_its_protocol_and_a_modest_size(live):
    many = [route(f"r{number}") for number in range(5001)]
    replies = [
        await live.post_delta(route("shop"), base=new_hash()),
        await live.post_delta(route("shop"), protocol=2),
        await live.post_delta(*many),
    ]
    assert [(each.status_code, each.json()["reason"]) for each in replies] == [
        (409, "base"),
        (400, "protocol"),
        (413, "size"),
    ]


async def test_a_delta_may_be_repeated_after_a_lost_reply(live):
    base, hash = live.hash, new_hash()
    for _ in range(2):
        assert (await live.post_delta(route("shop"), base=base, hash=hash)).json()["hash"] == hash


async def test_two_entities_may_swap_a_unique_value(live):
    def consumers(*names):
        return [unnamed("consumers", str(index), username=name) for index, name in enumerate(names)]

    await live.change(*consumers("ann", "bob"))
    await live.change(*consumers("bob", "ann"))
    assert (await live.kong.admin.get("/consumers/ann")).json()["id"] == consumers("", "")[1][1]["id"]


async def test_a_named_load_is_skipped_or_refused_as_kongs_own_is(live):
    assert (await live.post_config(hash=live.hash)).status_code == 304
    bad = route("bad", paths=["no-slash"], service=None, tags=["mine"])
    ours = await live.post_config(bad, hash=new_hash())
    kongs = await live.kong.load({"_format_version": "3.0", **by_section([bad])})
    assert ours.status_code == kongs.status_code == 400
    assert ours.json()["flattened_errors"] == kongs.json()["flattened_errors"] != []


async def test_a_foreign_load_is_news_and_ends_the_base(live, echo):
    waiting = asyncio.create_task(live.state(after=(await live.state())["revision"], wait=60))
    body = json.dumps({"_format_version": "3.0", **by_section(backend("echo", echo))}).encode()
    await live.kong.load(body)
    assert (await waiting)["hash"] == (await live.served())["hash"] == hashlib.md5(body).hexdigest()
    assert (await live.post_delta(route("shop"))).status_code == 409


async def test_waiting_ends_with_the_same_state_when_there_is_no_news(live):
    state = await live.state()
    assert await live.state(after=state["revision"], wait=0.2) == state


async def test_a_worker_that_hangs_is_named_and_no_further_delta_passes_it(live):
    hung = max(live.workers(), key=lambda worker: worker.pid)  # The first is the broker of events.
    async with suspended(hung):
        first, second = await live.post_delta(route("shop")), await live.post_delta(route("other"))
    assert not first.json()["served"] and "http worker 1" in first.json()["lagging"]
    assert (second.status_code, second.json()["reason"]) == (503, "busy")
    await live.served()
    assert await live.answers("shop") == {"echo"}


async def test_no_request_finds_a_route_without_its_guard(live):
    statuses, names = set(), [f"guarded-{number}" for number in range(30)]

    async def ask():
        while True:
            statuses.add((await live.kong.request(f"/{new_hash()}", host="shop.test")).status_code)

    def guarded(name):
        return [route(name, hosts=["shop.test"], paths=["/"]), plugin("key-auth", route=name)]

    await live.change(*guarded(names[-1]))
    asking = [asyncio.create_task(ask()) for _ in range(4)]
    for index, name in enumerate(names):
        await live.change(*guarded(name), deletes=guarded(names[index - 1]))
    for task in asking:
        task.cancel()
    assert statuses == {401}


@pytest.mark.parametrize("earlier", [[], [route("open", hosts=["shop.test"])]], ids=["miss", "match"])
async def test_a_whole_load_brings_back_no_answer_that_a_delta_outdated(live, echo, earlier):
    paths = [f"/a/{number}" for number in range(20)]
    base = [*backend("echo", echo), route("other", paths=["/a"]), *earlier]
    guarded = [route("shop", paths=["/a"]), plugin("key-auth", route="shop")]
    # Kong serves requests while it reads many plugins, which it does after the routes.
    users = [f"user-{number}" for number in range(1500)]
    ballast = [unnamed("consumers", user, username=user) for user in users]
    ballast += [plugin("request-termination", consumer=user) for user in users]
    await live.load(*base)
    for path in paths:
        assert await live.answers("shop", path) == {"echo" if earlier else 404}
    await live.change(*guarded)
    assert (await live.post_config(*base, *guarded, *ballast, hash=new_hash())).status_code == 201
    for path in paths:
        assert await live.answers("shop", path) == {401}
    await live.served()


@pytest.mark.parametrize("upset", ["kill", "reload"])
async def test_workers_that_start_among_deltas_serve_the_last(live, upset):
    before, old = (await live.state())["revision"], live.workers()
    if upset == "kill":
        old[0].kill()
    else:
        old[0].parent().send_signal(signal.SIGHUP)
    added = []

    async def add_until_replaced():
        name = f"r{len(added)}"
        reply = await live.post_delta(
            route(name), hash=hashlib.md5(name.encode() + before.encode()).hexdigest()
        )
        added.extend([name] * (reply.status_code == 200))
        return added and not old[0].is_running() and reply.json().get("served")

    await eventually(add_until_replaced, interval=0.005)
    for name in added[-3:]:
        assert await live.answers(name) == {"echo"}


@pytest.mark.kong
async def test_the_plugin_stands_aside_from_a_kong_that_lacks_an_internal(echo):
    skip_unless_live()
    kong = Kong(live=True)
    # Only the plugin calls this function through the module.
    kong.alter_module("kong.runloop.plugins_iterator", "module.build_compound_key = nil")
    async with kong:
        live = LiveKong(kong)
        cause = "this Kong lacks kong.runloop.plugins_iterator.build_compound_key"
        assert await live.state() == {"protocol": 1, "live": False, "cause": cause}
        assert (await live.post_delta(route("shop"), base=new_hash())).status_code == 501
        assert cause in kong.logs
        await kong.load({"_format_version": "3.0", **by_section([route("shop"), *backend("echo", echo)])})

        async def is_served():
            return await live.answers("shop") == {"echo"}

        await eventually(is_served)
