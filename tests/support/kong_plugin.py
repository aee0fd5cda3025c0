"""Speaks the plugin's protocol to a real Kong, in Kong's own entities."""

import asyncio
import contextlib
import uuid

import psutil

from controlplane.model.ids import entity_id
from tests.support.sandbox.waiting import eventually

ASKED_OF_EACH_WORKER = 4


def named(section, name, /, **fields):
    return section, {"id": entity_id(section, name), "name": name, **fields}


def unnamed(section, key, /, **fields):
    return section, {"id": entity_id(section, key), **fields}


def route(name, **fields):
    return named("routes", name, **{"hosts": [f"{name}.test"], "service": "echo"} | fields)


def plugin(name, config=None, **scope):
    return unnamed("plugins", f"{name}{scope}", name=name, config=config or {}, **scope)


def target(upstream, server):
    address = f"{server.address}:{server.port}"
    return unnamed("targets", f"{upstream}:{address}", upstream=upstream, target=address)


def backend(name, server, upstream=None, **service):
    return [
        named("services", name, host=name, **service),
        named("upstreams", name, **upstream or {}),
        target(name, server),
    ]


def by_section(entities):
    sections = {}
    for section, entity in entities:
        sections.setdefault(section, []).append(entity)
    return sections


def new_hash():
    return uuid.uuid4().hex


@contextlib.asynccontextmanager
async def suspended(worker):
    worker.suspend()
    try:
        # Until it has stopped, it can be the one worker that the kernel wakes for a new connection.
        await eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        worker.resume()


class LiveKong:
    def __init__(self, kong):
        self.kong = kong
        self.hash = None

    async def state(self, **query):
        return (await self.kong.admin.get("/fleetgate/state", params=query)).raise_for_status().json()

    async def served(self):
        async def is_served():
            state = await self.state()
            return state["served"] and state

        return await eventually(is_served)

    async def post_config(self, *entities, hash, **query):
        config = {"_format_version": "3.0", **by_section(entities)}
        return await self.kong.admin.post("/fleetgate/config", params={"hash": hash, **query}, json=config)

    async def load(self, *entities):
        self.hash = new_hash()
        reply = await self.post_config(*entities, hash=self.hash)
        assert reply.status_code == 201, reply.text
        assert (await self.served())["hash"] == self.hash

    async def post_delta(self, *upserts, deletes=(), **fields):
        ids = by_section((section, entity["id"]) for section, entity in deletes)
        delta = {"base": self.hash, "hash": new_hash(), "upserts": by_section(upserts), "deletes": ids}
        reply = await self.kong.admin.post("/fleetgate/delta", json={"protocol": 1} | delta | fields)
        if reply.status_code == 200:
            self.hash = reply.json()["hash"]
        return reply

    async def change(self, *upserts, deletes=()):
        """Returns once the plugin says that every worker serves it."""
        reply = await self.post_delta(*upserts, deletes=deletes)
        assert reply.status_code == 200, reply.text
        if not reply.json()["served"]:
            await self.served()

    async def answers(self, name, path="/", **options):
        """What several new connections get at once: the backend's name, or else the status."""
        count = ASKED_OF_EACH_WORKER * self.kong.workers
        replies = await asyncio.gather(
            *(self.kong.request(path, host=f"{name}.test", **options) for _ in range(count))
        )
        return {each.json()["name"] if each.status_code == 200 else each.status_code for each in replies}

    def workers(self):
        family = psutil.Process(self.kong.pid).children(recursive=True)
        return [each for each in family if " ".join(each.cmdline()).strip() == "nginx: worker process"]
