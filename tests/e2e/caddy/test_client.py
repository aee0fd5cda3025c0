import json

import pytest

from controlplane.model.routes import HeaderChanges
from dataplane_client.caddy import CaddyClient
from dataplane_client.errors import ConfigRejected, ProxyIncompatible
from tests.support.caddy_entities import backend, render, route
from tests.support.sandbox import network, pki
from tests.support.sandbox.waiting import eventually


@pytest.fixture
async def client(caddy):
    async with CaddyClient(caddy.admin_url) as client:
        yield client


@pytest.fixture
def config(a):
    awkward = HeaderChanges(set=(("x-text", '<&> \u2028 é "@id":"x",'),))
    return render([route("a.test", "/a", response_headers=awkward), *backend("a", a)])


async def reports(client, wanted):
    async def check():
        return await client.read_hash() == wanted

    await eventually(check)


async def test_the_hash_follows_pushes_and_restarts(caddy, client, config):
    assert await client.read_hash() is None
    await client.push(config.body)
    assert await client.read_hash() == config.hash
    assert (await caddy.request("/a", host="a.test")).json()["name"] == "a"
    assert json.loads(await client.dump()) == json.loads(config.body)
    assert not list(caddy.folder.rglob("autosave.json"))

    await caddy.restart()
    assert await client.read_hash() is None


async def test_a_partial_edit_is_noticed_and_mended(caddy, client, config):
    await client.push(config.body)
    await reports(client, config.hash)
    dial = "/config/apps/http/servers/all/named_routes/a/handle/0/upstreams/0/dial"
    (await caddy.admin.patch(dial, json="192.0.2.9:1")).raise_for_status()

    async def differs():
        return await client.read_hash() not in (config.hash, None)

    await eventually(differs, timeout=10)
    await client.push(config.body)
    assert await client.read_hash() == config.hash


async def test_only_a_forced_push_loads_the_same_config_again(caddy, client, config):
    await client.push(config.body)
    before = caddy.logs.count("server running")
    await client.push(config.body)
    await client.push(config.body, force=True)
    assert caddy.logs.count("server running") == before + 1


async def test_an_idle_poll_does_not_read_the_config(caddy, client, config):
    async def reads():
        lines = (await caddy.admin.get("/metrics")).text.splitlines()
        counters = (line for line in lines if line.startswith("caddy_admin_http_requests_total"))
        return sum(int(line.split()[-1]) for line in counters if 'path="/config/"' in line)

    async def ten_polls_are_ten_requests():
        before = await reads()
        assert {await client.read_hash() for _ in range(10)} == {config.hash}
        return await reads() - before == 10

    await client.push(config.body)
    await eventually(ten_polls_are_ten_requests, timeout=10)


async def test_an_admin_address_from_a_config_file_survives(start_caddy, config):
    caddy = await start_caddy()
    moved = network.authority(caddy.address, 2020)
    (await caddy.load({"admin": {"listen": moved}})).raise_for_status()
    async with CaddyClient(f"http://{moved}") as client:
        assert await client.read_hash() is None
        await client.push(config.body)
        assert await client.read_hash() == config.hash
        assert json.loads(await client.dump())["admin"] == {"listen": moved}


async def test_a_rejection_keeps_the_config_and_quotes_no_key(client, config):
    await client.push(config.body)
    key = pki.issue("a.test").key_pem
    with pytest.raises(ConfigRejected, match="Caddy rejected the config") as rejection:
        await client.push(json.dumps({"apps": {key: {}}}).encode())
    assert key.splitlines()[1] not in str(rejection.value)
    await reports(client, config.hash)


async def test_something_else_is_not_taken_for_caddy(a):
    async with CaddyClient(f"http://{a.address}:{a.port}") as client:
        with pytest.raises(ProxyIncompatible):
            await client.read_hash()
