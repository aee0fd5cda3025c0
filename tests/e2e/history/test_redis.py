"""The history on a real Redis."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY
from redis.asyncio import Redis

from controlplane.history.log import Limits, Log
from controlplane.history.redis_format import Keys, Stored, decode
from controlplane.history.redis_options import RedisOptions, RedisUrl
from controlplane.history.replicator import RedisReplicator
from tests.support.history import contents, edit, log_of
from tests.support.sandbox import pki
from tests.support.sandbox.redis_server import RedisServer
from tests.support.sandbox.waiting import consistently, eventually

KEYS = Keys.under("test")
EDITS = ({"a": "/1", "b": "/1"}, {"a": "/2"}, {"b": None}, {"a": "/3"})


@asynccontextmanager
async def mirrored(log, url, leads=lambda: True, prefix="test", **options):
    options = RedisOptions(RedisUrl.parse(url), prefix, check_interval=0.02, **{"timeout": 5} | options)
    mirror = RedisReplicator(log, options, leads)
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(mirror.run())
        yield mirror
        task.cancel()


async def saved(server, log, **options):
    """Wait until Redis holds the log and nothing else."""

    async def check():
        async with Redis(host=server.address, **options) as redis:
            found = redis.pipeline().hgetall(KEYS.objects).hgetall(KEYS.tip).lrange(KEYS.log, 0, -1)
            stored = Stored(*await found.execute(raise_on_error=False))
        assert not any(isinstance(each, Exception) for each in stored)
        theirs, is_damaged = decode(stored, {}, Limits())
        assert not is_damaged and contents(theirs) == contents(log)
        assert stored.objects.keys() == {each.digest.encode() for each in log.versions()}

    await eventually(check, asserts=True)


def errors(cause):
    return REGISTRY.get_sample_value("fleetgate_redis_errors_total", {"cause": cause}) or 0


async def test_a_restarted_replica_has_the_history_and_what_changed_while_it_was_down(redis_server):
    async with mirrored(before := log_of(*EDITS), redis_server.url):
        await saved(redis_server, before)
    async with mirrored(after := log_of({"a": "/4"}, start=5000), redis_server.url):
        await eventually(lambda: len(after.entries) == 5)
        await saved(redis_server, after)
    assert contents(after) == contents(log_of(*EDITS, {"a": "/4"}))

    async with (
        mirrored(other := log_of({"z": "/"}), redis_server.url, prefix="another"),
        Redis(host=redis_server.address) as redis,
    ):
        await eventually(lambda: redis.exists("another:v1:log"))
    assert len(other.entries) == 1


async def test_a_standby_writes_nothing_and_on_failover_goes_on_from_the_leaders_history(redis_server):
    leader, standby, leads = log_of(*EDITS), log_of({"a": "/3"}, {"c": "/1"}, start=1003.2), False
    async with mirrored(standby, redis_server.url, lambda: leads):
        async with mirrored(leader, redis_server.url):
            await saved(redis_server, leader)
        await saved(redis_server, leader)
        leads = True
        await saved(redis_server, log_of(*EDITS, {"c": "/1"}))
    assert contents(standby) == contents(log_of(*EDITS, {"c": "/1"}))


async def test_redis_keeps_no_more_than_memory_does(redis_server):
    before, log = errors("corrupt"), log_of({"a": "/", "b": "/"}, limits=Limits(revisions=5))
    async with mirrored(log, redis_server.url) as mirror:
        for number in range(40):
            edit(log, 2000 + number, a=f"/{number % 7}", c=f"/{number}" if number % 3 else None)
            if number % 3 == 0:
                await saved(redis_server, log)
        await consistently(lambda: not mirror.notices(), duration=0.2)
    assert errors("corrupt") == before


async def test_it_stops_at_whatever_moment_it_is_cancelled(redis_server):
    options = RedisOptions(RedisUrl.parse(redis_server.url), "test", check_interval=0.02)
    for turns in range(60):
        task = asyncio.create_task(RedisReplicator(log_of(*EDITS), options, lambda: True).run())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        assert (await asyncio.wait([task], timeout=10))[0]


@pytest.mark.parametrize("fault", ["down", "hung"])
async def test_an_outage_is_reported_and_made_up_for(redis_server, fault):
    async with mirrored(log := log_of(*EDITS), redis_server.url, timeout=0.5) as mirror:
        await saved(redis_server, log)
        await redis_server.kill() if fault == "down" else redis_server.freeze()
        await eventually(lambda: any("unavailable" in each for each in mirror.notices()))
        edit(log, 2000, c="/1")
        assert REGISTRY.get_sample_value("fleetgate_redis_up") == 0
        assert REGISTRY.get_sample_value("fleetgate_redis_unsaved_revisions") == 1
        await redis_server.start() if fault == "down" else redis_server.thaw()
        await saved(redis_server, log)
        await eventually(lambda: REGISTRY.get_sample_value("fleetgate_redis_up") == 1)
    assert len(log.entries) == 5


async def test_whatever_is_lost_or_damaged_is_filled_again(redis_server):
    log = log_of(*EDITS)
    damages = [
        ("FLUSHALL",),
        ("SET", KEYS.log, "garbage"),
        ("SET", KEYS.objects, "garbage"),
        ("DEL", KEYS.tip),
        ("LSET", KEYS.log, 1, b"\xff{"),
        ("LSET", KEYS.log, -1, "[]"),
        ("HSET", KEYS.objects, next(iter(log.past)), "garbage"),
    ]
    async with mirrored(log, redis_server.url) as mirror, Redis(host=redis_server.address) as redis:
        for damage in damages:
            await saved(redis_server, log)
            before = errors("corrupt")
            await redis.execute_command(*damage)
            await eventually(lambda before=before: errors("corrupt") > before)
            await saved(redis_server, log)
        assert "filled again" in mirror.notices()[0]
    assert contents(log) == contents(log_of(*EDITS))


async def test_a_restart_on_a_damaged_entry_keeps_the_revisions_after_it(redis_server):
    async with mirrored(before := log_of(*EDITS), redis_server.url):
        await saved(redis_server, before)
    async with Redis(host=redis_server.address) as redis:
        await redis.lset(KEYS.log, 1, (await redis.lindex(KEYS.log, 1)).replace(b'"id":"', b'"id":"0'))
    async with mirrored(after := Log(Limits()), redis_server.url):
        await eventually(lambda: after.entries)
    assert contents(after) == contents(before)[2:]


async def test_tls_with_a_client_certificate_and_a_password_that_is_mended(tmp_path):
    server, client = RedisServer("--user", "gate", "on", ">s3cret", "~test:*", "+@all"), pki.issue("gate")
    identity = pki.issue(server.address)
    server.argv += ["--tls-port", "6380", "--tls-ca-cert-file", pki.ca_file()]
    server.argv += ["--tls-cert-file", identity.cert_file, "--tls-key-file", identity.key_file]
    (password := tmp_path / "password").write_text("mistaken\n")
    files = {"password_file": password, "cert_file": client.cert_file, "key_file": client.key_file}
    log, url = log_of(*EDITS), f"rediss://gate@{server.address}:6380"
    async with server:
        async with mirrored(log, url, **files) as mirror:
            assert "certificate verify failed" in (await eventually(mirror.notices))[0]
        async with mirrored(log, url, ca_file=pki.ca_file(), **files) as mirror:
            (notice,) = await eventually(mirror.notices)
            assert "password" in notice and "mistaken" not in notice
            password.write_text("s3cret\r\n")
            await saved(server, log)


async def test_sentinel_leads_to_the_master_and_to_the_next(tmp_path):
    async with RedisServer("--requirepass", "pw") as first, RedisServer("--requirepass", "pw") as second:
        (config := tmp_path / "sentinel.conf").write_text(
            f"requirepass watch\nsentinel monitor main {first.address} 6379 1\nsentinel auth-pass main pw\n"
        )
        (password := tmp_path / "password").write_text("watch")
        sentinel = RedisServer("--port", "26379", "--sentinel")
        sentinel.argv.insert(1, config)
        sentinel.ready_line = "+monitor"
        url = f"redis+sentinel://:pw@{first.address}:1,{sentinel.address}/main"
        async with sentinel, mirrored(log := log_of(*EDITS), url, sentinel_password_file=password):
            await saved(first, log, password="pw")
            async with Redis(host=sentinel.address, port=26379, password="watch") as redis:
                await redis.execute_command("SENTINEL", "REMOVE", "main")
                await redis.execute_command("SENTINEL", "MONITOR", "main", second.address, 6379, 1)
                await redis.execute_command("SENTINEL", "SET", "main", "auth-pass", "pw")
            await first.kill()
            edit(log, 2000, c="/1")
            await saved(second, log, password="pw")


@pytest.mark.parametrize(
    "url",
    ["http://a", "redis://:hush@", "redis://a,b", "redis://a:x", "redis://a/0?x=hush", "redis+sentinel://a"],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="redis") as error:
        RedisUrl.parse(url)
    assert "hush" not in str(error.value)
