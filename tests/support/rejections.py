"""Manifests, and probes, for tests that run Fleetgate against real Kongs."""

import json

from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import consistently, eventually

ELECTION = "gate"
RECORD = f"{ELECTION}-broken-objects"
FLAGS = (
    f"--election-id={ELECTION}",
    "--proxy-poll-interval=200ms",
    "--election-retry-period=200ms",
)
KONG_API = "configuration.konghq.com/v1"
OUR_CLASS = {"kubernetes.io/ingress.class": "kong"}


def kong_plugin(name, plugin, config=None, **fields):
    return m.resource(KONG_API, "KongPlugin", name, plugin=plugin, config=config or {}, **fields)


def ingress(name, service="web", *, plugins=None, **options):
    annotations = {"konghq.com/plugins": plugins} if plugins else None
    return m.ingress(name, service, host=f"{name}.test", annotations=annotations, **options)


def regex_ingress(name, pattern, service="web"):
    return ingress(name, service, path=f"/~{pattern}", path_type="ImplementationSpecific")


async def answer(proxy, name, path="/", **options):
    """The backend's name, or else the status."""
    reply = await proxy.request(path, host=f"{name}.test", **options)
    return reply.json()["name"] if reply.status_code == 200 else reply.status_code


async def all_answer(proxies, expected, path="/", timeout=90):
    async def check():
        for proxy in proxies:
            assert {name: await answer(proxy, name, path) for name in expected} == expected

    await eventually(check, asserts=True, timeout=timeout)


async def pushes_stop(gate, proxies, duration=1):
    """Wait until every proxy is synced and several polls see no push. Returns how many were made."""

    async def all_synced():
        return await gate.metric("fleetgate_proxies", state="synced") == len(proxies)

    async def no_more():
        return await gate.metric("fleetgate_pushes_total") == made

    await eventually(all_synced, timeout=120)
    made = await gate.metric("fleetgate_pushes_total")
    await consistently(no_more, duration=duration)
    return made


async def wait_to_lead(gate):
    await eventually(lambda: gate.metric("fleetgate_leader"))


async def hashes(proxies):
    return [await proxy.config_hash() for proxy in proxies]


async def warnings_about(kube, name):
    events = await kube.list("Event")
    return " ".join(
        f"{event['reason']}: {event['message']}"
        for event in events
        if event["type"] == "Warning" and event["involvedObject"]["name"] == name
    )


async def stored_record(kube):
    found = await kube.find("ConfigMap", RECORD)
    return json.loads(found["data"]["broken-objects.json"]) if found else None


async def recorded(kube, **expected):
    """Wait until the record's lists name exactly these objects."""

    async def check():
        record = await stored_record(kube) or {}
        assert {name: {each["name"] for each in record.get(name, ())} for name in expected} == expected

    await eventually(check, asserts=True)
