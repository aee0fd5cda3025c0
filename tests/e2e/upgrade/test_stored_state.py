"""What the release stored, from samples: this needs no git history."""

import base64
import hashlib
import json

import pytest
from redis.asyncio import Redis

from tests.support.history import SAMPLES
from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_kong import SimulatedKongs

RECORD, BASE = "gate-serving", "cfb040303b5e"


async def store_samples(kube, redis_server, record):
    owner = hashlib.sha256(RECORD.encode()).hexdigest()[:16]
    labels = {"fleetgate.io/record": owner, "fleetgate.io/revision": BASE}
    part = base64.b64encode((SAMPLES / "revision-1.gz").read_bytes()).decode()
    await kube.apply(
        m.resource("v1", "ConfigMap", RECORD, data={"serving.json": (SAMPLES / record).read_text()}),
        m.resource("v1", "ConfigMap", f"{RECORD}-{BASE}-000", labels=labels, binaryData={"part": part}),
    )
    sample = json.loads((SAMPLES / "redis-1.json").read_text())
    async with Redis(host=redis_server.address) as redis:
        for name in ("objects", "tip"):
            await redis.hset(f"sample:v1:{name}", mapping=sample[name])
        await redis.rpush("sample:v1:log", *sample["log"])
    return [json.loads(entry)["id"] for entry in sample["log"]]


@pytest.mark.parametrize(
    ("record", "notice"),
    [
        ("pin-1.json", f"Pinned to revision {BASE} by ann at 2026-01-01"),
        ("rollout-1.json", "The rollout of revision 564da62ca0f2 was undone: pod-1 restarted"),
    ],
)
async def test_a_record_and_the_history_open_and_serve(
    kube, fleet, redis_server, start_fleetgate, record, notice
):
    ids = await store_samples(kube, redis_server, record)
    flags = ["--election-id=gate", f"--redis-url={redis_server.url}", "--redis-key-prefix=sample"]
    flags += ["--rollout-steps=1,100%", "--rollout-pause=1h"] * record.startswith("rollout")
    async with SimulatedKongs(2) as kongs:
        await fleet.publish(*kongs)
        gate = await start_fleetgate(*fleet.flags, *flags)
        # The cluster has no such route, so a new rollout may take it from one of the two.
        await gate.until(lambda: any(kong.holds("/first") for kong in kongs))

        await gate.until(lambda: gate.metric("fleetgate_redis_up"))
        assert notice in " ".join((await gate.cli("status", check=False)).stdout.split())
        listed = json.loads((await gate.cli("history", "-o", "json")).stdout)
        assert set(ids) <= {entry["id"] for entry in listed}

        await gate.cli("rollback", ids[1])
        await gate.until(lambda: all(kong.holds("/second") for kong in kongs))
