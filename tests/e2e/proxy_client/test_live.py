"""The client's side of the plugin's protocol."""

import asyncio
import json

import pytest

from dataplane_client.errors import DeltaRefused, ProxyBusy, ProxyUnreachable
from dataplane_client.kong import KongClient
from dataplane_client.live import encode_delta
from dataplane_client.options import ClientOptions, Tls
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

A, B = "a" * 32, "b" * 32
BODY = json.dumps({"_format_version": "3.0", "services": [{"id": "1", "host": "old.test"}]}).encode()
DELTA = encode_delta(A, B, [(("services", "2"), b'{"id":"2","host":"new.test"}')], [("services", "1")])


def client_of(kong):
    return KongClient(kong.admin_url, ClientOptions(tls=Tls(skip_verify=True), timeout=1))


@pytest.fixture
async def loaded():
    async with SimulatedKong(live=True) as kong, client_of(kong) as client:
        await client.push_named(BODY, A)
        yield kong, client


async def test_a_delta_goes_while_a_request_waits_and_ends_that_wait(loaded):
    kong, client = loaded
    before = await client.read_state()
    waiting = asyncio.create_task(client.read_state(after=before.revision, wait=60))
    await eventually(lambda: kong.requests["GET /fleetgate/state"] == 2)
    after = await client.push_delta(DELTA)
    assert (before.hash, after.hash, after.served) == (A, B, True)
    assert await waiting == after == await client.push_delta(DELTA)
    assert kong.serves("new.test") and not kong.holds("old.test")
    assert await client.read_hash() == B


async def test_waits_take_turns_on_two_connections_and_deltas_need_no_third(loaded):
    kong, client = loaded
    state = await client.read_state()
    for _ in range(4):
        assert await client.read_state(after=state.revision, wait=0.01) == state
    assert kong.admin_server.accepted == 2
    await client.push_delta(DELTA)
    assert kong.admin_server.accepted == 2


async def test_a_wait_on_a_hung_kong_times_out(loaded):
    kong, client = loaded
    state = await client.read_state()
    kong.hang()
    with pytest.raises(ProxyUnreachable, match=r"no answer within 1\.1 s"):
        await client.read_state(after=state.revision, wait=0.1)


async def test_each_failure_of_a_delta_has_its_error(loaded):
    kong, client = loaded
    reasons = ["base", "invalid", "protocol", "size"]
    kong.fail_deltas(*reasons, "busy", "lose reply")
    for reason in reasons:
        with pytest.raises(DeltaRefused) as refusal:
            await client.push_delta(DELTA)
        assert refusal.value.reason == reason
    with pytest.raises(ProxyBusy):
        await client.push_delta(DELTA)
    with pytest.raises(ProxyUnreachable) as lost:
        await client.push_delta(DELTA)
    assert lost.value.maybe_delivered


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "it does not have the fleetgate plugin"),
        ({"live": True, "stands_aside": "Kong is 3.8"}, "its fleetgate plugin stands aside: Kong is 3.8"),
        ({"live": True, "protocol": 2}, "its fleetgate plugin speaks protocol 2, and this release speaks 1"),
    ],
)
async def test_a_kong_that_is_not_live_says_why(settings, cause):
    async with SimulatedKong(**settings) as kong, client_of(kong) as client:
        state = await client.read_state()
    assert (state.live, state.cause) == (False, cause)
