"""Once a delta is acknowledged, every worker serves it. No test here waits after that."""

import asyncio

from tests.support.kong_plugin import ASKED_OF_EACH_WORKER, backend, named, plugin, route, target, unnamed
from tests.support.sandbox import pki
from tests.support.sandbox.echo import StreamEcho
from tests.support.sandbox.waiting import eventually

ALICE = unnamed("consumers", "alice", username="alice")


async def test_a_route_comes_changes_and_goes(live):
    assert await live.answers("shop", "/a") == {404}
    await live.change(route("shop", paths=["/a", "/long", "~/r[0-9]$"]))
    assert await live.answers("shop", "/a") == await live.answers("shop", "/r1") == {"echo"}
    await live.change(route("shop", paths=["/long"]))
    assert await live.answers("shop", "/a") == await live.answers("shop", "/r1") == {404}
    assert await live.answers("shop", "/long") == {"echo"}
    await live.change(deletes=[route("shop")])
    assert await live.answers("shop", "/long") == {404}


async def test_a_route_may_match_on_a_field_that_no_other_uses(live, start_echo):
    await live.change(route("shop"), *backend("beta", await start_echo("beta")))
    assert await live.answers("shop", headers={"x-beta": "on"}) == {"echo"}
    await live.change(route("beta", hosts=["shop.test"], headers={"x-beta": ["on"]}, service="beta"))
    assert await live.answers("shop", headers={"x-beta": "on"}) == {"beta"}
    assert await live.answers("shop") == {"echo"}


async def test_a_cached_match_gives_way_to_a_better_route_however_many_changes_follow(live, start_echo):
    await live.change(route("shop"), route("other", paths=["/a"]), *backend("beta", await start_echo("beta")))
    for path, batches, size in (("/none", 0, 0), ("/few", 1, 3), ("/more", 2, 150), ("/many", 1, 250)):
        assert await live.answers("shop", path) == {"echo"}
        await live.change(route("better", hosts=["shop.test"], paths=[path], service="beta"))
        for _ in range(batches):
            await live.change(*(route(f"filler-{number}") for number in range(size)))
        assert await live.answers("shop", path) == {"beta"}
        assert await live.answers("shop") == {"echo"}


async def test_a_cached_miss_gives_way_to_the_best_new_route_however_many_changes_follow(live, start_echo):
    await live.change(route("other", paths=["/a"]), *backend("beta", await start_echo("beta")))
    for host, batches, size in (("none", 0, 0), ("few", 1, 3), ("more", 2, 150), ("many", 1, 250)):
        better = route("better", hosts=[f"{host}.test"], paths=["/a"], service="beta")
        assert await live.answers(host, "/a") == await live.answers("nobody") == {404}
        await live.change(better)
        await live.change(route(host))
        for _ in range(batches):
            await live.change(*(route(f"filler-{number}") for number in range(size)))
        assert await live.answers(host, "/a") == {"beta"}
        await live.change(deletes=[better])
        assert await live.answers(host, "/a") == {"echo"}
        await live.change(deletes=[route(host)])
        assert await live.answers(host, "/a") == {404}


async def test_a_cached_miss_goes_to_the_best_of_the_routes_added_since_in_any_order(live, start_echo):
    await live.change(route("other", paths=["/a"]), *backend("beta", await start_echo("beta")))
    for place in range(3):
        host = f"shop-{place}"
        assert await live.answers(host, "/a/b") == {404}
        rivals = [route(host), route(f"{host}-short", hosts=[f"{host}.test"], paths=["/a"])]
        rivals.insert(place, route(f"{host}-best", hosts=[f"{host}.test"], paths=["/a/b"], service="beta"))
        for each in (*rivals, route(f"{host}-unrelated")):
            await live.change(each)
        assert await live.answers(host, "/a/b") == {"beta"}


async def test_a_request_that_once_missed_follows_its_routes_long_after(live, start_echo):
    await live.change(route("other", paths=["/a"]), *backend("beta", await start_echo("beta")))
    assert await live.answers("shop", "/a") == {404}
    await live.change(route("shop"))
    for _ in range(3):
        assert await live.answers("shop", "/a") == {"echo"}
        await live.change(*(route(f"filler-{number}") for number in range(100)))
    await live.change(route("better", hosts=["shop.test"], paths=["/a"], service="beta"))
    assert await live.answers("shop", "/a") == {"beta"}


async def test_a_cached_match_that_outlives_a_change_keeps_the_hosts_port(live):
    await live.change(route("shop", preserve_host=True), route("other"))
    for _ in range(2 * ASKED_OF_EACH_WORKER):
        assert (await live.kong.request(host="shop.test:81")).json()["headers"]["host"] == "shop.test:81"
        await live.change(route("other"))


async def test_an_edit_of_a_service_reaches_its_routes(live):
    await live.change(route("shop"))
    await live.answers("shop")
    await live.change(named("services", "echo", host="echo", path="/base"))
    assert (await live.kong.request(host="shop.test")).json()["path"] == "/base"


async def test_a_pod_moves_and_an_upstream_comes_back_under_its_old_name(live, echo, start_echo):
    moved = await start_echo("moved")
    await live.change(route("shop"))
    await live.change(target("echo", moved), deletes=[target("echo", echo)])
    assert await live.answers("shop") == {"moved"}
    await live.change(deletes=[route("shop"), *backend("echo", moved)])
    await live.change(route("shop"), *backend("echo", echo))
    assert await live.answers("shop") == {"echo"}


async def test_a_pod_that_failed_its_checks_stays_out_through_other_changes(live, start_echo):
    dead, alive, new = await start_echo("dead"), await start_echo("alive"), await start_echo("new")
    await dead.stop()
    checks = {"healthchecks": {"passive": {"unhealthy": {"http_failures": 1, "http_statuses": [502]}}}}
    await live.change(
        route("shop", service="pods"), *backend("pods", dead, checks, retries=0), target("pods", alive)
    )

    async def is_out():
        return await live.answers("shop") == {"alive"}

    await eventually(is_out)
    await live.change(route("other"), *backend("other", new))
    assert await live.answers("shop") == {"alive"}
    await live.change(target("pods", new))
    assert await live.answers("shop") == {"alive", "new"}


async def test_a_plugin_is_added_edited_and_removed_at_each_scope(live):
    await live.change(route("shop"), route("bystander"), plugin("request-termination", route="bystander"))
    for scope in ({"route": "shop"}, {"service": "echo"}, {}):
        for status in (418, 451):
            await live.change(plugin("request-termination", {"status_code": status}, **scope))
            assert await live.answers("shop") == {status}
            assert await live.answers("bystander") == {503}
        await live.change(deletes=[plugin("request-termination", **scope)])
        assert await live.answers("shop") == {"echo"}


async def test_a_global_plugin_runs_before_a_route_is_known(live):
    early = plugin("pre-function", {"rewrite": ["kong.response.exit(418)"]})
    await live.change(early)
    assert await live.answers("unrouted") == {418}
    await live.change(deletes=[early])
    assert await live.answers("unrouted") == {404}


async def test_a_plugin_that_is_told_of_its_configs_hears_of_a_new_one(live):
    await live.change(route("counted"), plugin("prometheus", {"status_code_metrics": True}, route="counted"))
    await live.answers("counted")

    async def is_counted():
        return 'route="counted"' in (await live.kong.admin.get("/metrics")).text

    await eventually(is_counted)


async def test_a_key_works_at_once_and_is_revoked_at_once(live):
    key = unnamed("keyauth_credentials", "key", consumer="alice", key="open-sesame")
    await live.change(route("shop"), plugin("key-auth", route="shop"), ALICE)
    assert await live.answers("shop", headers={"apikey": "open-sesame"}) == {401}
    await live.change(key)
    assert await live.answers("shop", headers={"apikey": "open-sesame"}) == {"echo"}
    await live.change(deletes=[key])
    assert await live.answers("shop", headers={"apikey": "open-sesame"}) == {401}


async def test_a_password_is_hashed_and_a_group_is_revoked(live):
    password = unnamed("basicauth_credentials", "password", consumer="alice", username="al", password="pw-1")
    group = unnamed("acls", "group", consumer="alice", group="staff")
    guards = plugin("basic-auth", route="shop"), plugin("acl", {"allow": ["staff"]}, route="shop")
    await live.change(route("shop"), *guards, ALICE, password, group)
    assert await live.answers("shop", auth=("al", "pw-1")) == {"echo"}
    assert "pw-1" not in (await live.kong.admin.get("/basic-auths")).text
    await live.change(deletes=[group])
    assert await live.answers("shop", auth=("al", "pw-1")) == {403}


async def test_a_certificate_is_added_rotated_and_withdrawn(live):
    async def served():
        certificates = await asyncio.gather(*(live.kong.served_certificate("shop.test") for _ in range(8)))
        return {each.serial_number for each in certificates}

    def certificate():
        issued = pki.issue("shop.test")
        return unnamed("certificates", "shop", cert=issued.cert_pem, key=issued.key_pem)

    default, first = await served(), certificate()
    sni = named("snis", "shop.test", certificate=first[1]["id"])
    await live.change(first, sni)
    added = await served()
    await live.change(certificate())
    rotated = await served()
    await live.change(deletes=[first, sni])
    assert len(default | added | rotated) == 3
    assert await served() == default


async def test_an_edit_of_a_vault_reaches_the_plugins_that_refer_to_it(live, log_sinks):
    logging = plugin("http-log", {"http_endpoint": "{vault://places/sink}"}, route="shop")
    for sink, others in zip(log_sinks, ([route("shop"), logging], []), strict=True):
        sink.hits, config = 0, {"prefix": f"{sink.name}_"}
        await live.change(unnamed("vaults", "places", name="env", prefix="places", config=config), *others)
        await live.answers("shop")
        await eventually(lambda sink=sink: sink.hits == 8)


async def test_a_stream_route_comes_moves_and_goes(live):
    async def answer():
        reader, writer = await asyncio.open_connection(live.kong.address, 9000)
        writer.write(b"hi")
        reply = await asyncio.gather(reader.read(100), return_exceptions=True)
        writer.close()
        return reply[0] if isinstance(reply[0], bytes) else b""

    async def answers():
        return set(await asyncio.gather(*(answer() for _ in range(8))))

    stream = named("routes", "db", protocols=["tcp"], destinations=[{"port": 9000}], service="db")
    async with StreamEcho("old") as old, StreamEcho("new") as new:
        await live.change(stream, *backend("db", old, protocol="tcp"))
        assert await answers() == {b"old:hi"}
        await live.change(target("db", new), deletes=[target("db", old)])
        assert await answers() == {b"new:hi"}
        await live.change(deletes=[stream])
        assert await answers() == {b""}


async def test_the_beacon_answers_for_the_stored_hash_before_any_global_plugin(live):
    async def asked(hash):
        return (await live.kong.request(host=f"{hash}.fleetgate.invalid")).status_code

    before = live.hash
    await live.change(
        named("routes", "beacon", hosts=["*.fleetgate.invalid"]),
        plugin("fleetgate", {"beacon": True}, route="beacon"),
        plugin("pre-function", {"access": ["kong.response.exit(403)"]}),
    )
    assert (await asked(live.hash), await asked(before)) == (308, 426)
