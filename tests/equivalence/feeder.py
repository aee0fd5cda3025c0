"""Gives one Kong each config as a delta, through the upsets that a delta can meet."""

import asyncio
import contextlib
import itertools
from collections import Counter, deque

from controlplane.proxies.kong.driver import KongDriver
from dataplane_client.errors import DeltaRefused, ProxyBusy, ProxyUnreachable
from tests.equivalence.watched_kong import PATIENCE
from tests.support.sandbox import process
from tests.support.sandbox.waiting import eventually


async def until_served(client):
    state = await client.read_state()
    async with asyncio.timeout(PATIENCE):
        while not state.served:
            state = await client.read_state(after=state.revision, wait=1)
    return state.hash


class Feeder:
    def __init__(self, kong, client, other_client, dialect, random):
        self.sent = Counter()  # Entities, by section and by what was done to them.
        self._kong, self._client, self._other_client = kong, client, other_client
        self._dialect, self._random = dialect, random
        self._recent, self._held = deque(maxlen=5), None

    def upsets(self):
        """One of each comes first. New workers take seconds to start, so the quick upsets are commoner."""
        quick = [self.lose_the_reply, self.race_a_whole_push]
        return itertools.cycle(
            [*quick, self.kill_a_worker, self.reload, *(quick * 4 + [self.kill_a_worker]) * 2]
        )

    async def start(self, config):
        await self._client.push_named(config.payload, config.version.hash)
        await until_served(self._client)
        self._recent.append(config)
        self._held = config

    async def change(self, config, upset=None):
        """Returns as soon as the plugin says that every worker serves the config."""
        self._recent.append(config)
        if upset:
            await upset(config)
            await eventually(lambda: self._has_recovered(config), timeout=PATIENCE)
        elif not (await self._push(self._delta(config))).served:
            await until_served(self._client)
        self._held = config

    async def lose_the_reply(self, config):
        delta = self._delta(config)
        head = f"POST /fleetgate/delta HTTP/1.1\r\nhost: kong\r\ncontent-length: {len(delta)}\r\n"
        _, writer = await asyncio.open_connection(self._kong.address, self._kong.admin_port)
        writer.write(f"{head}content-type: application/json\r\n\r\n".encode() + delta)
        await self._a_moment()
        writer.close()
        await self._try_delta(config)

    async def race_a_whole_push(self, config):
        rival = self._random.choice(self._recent)

        async def push():
            with contextlib.suppress(ProxyBusy):
                await self._other_client.push_named(rival.payload, rival.version.hash, force=True)

        await asyncio.gather(push(), self._try_delta(config, self._random.choice([0, 0.01, 0.03, 0.1])))

    async def kill_a_worker(self, config):
        victim = self._random.choice(self._kong.worker_processes())
        sending = asyncio.create_task(self._try_delta(config))
        await self._a_moment()
        victim.kill()
        await sending
        await self._change_until_gone([victim])

    async def reload(self, config):
        old = self._kong.worker_processes()
        await process.run("kong", "reload", env=self._kong.env, timeout=PATIENCE)
        await self._change_until_gone(old)

    async def _change_until_gone(self, workers):
        """So that their successors start among deltas."""

        async def are_gone():
            await self._has_recovered(self._random.choice(self._recent))
            return not any(each.is_running() for each in workers)

        await eventually(are_gone, timeout=PATIENCE)

    async def _has_recovered(self, config):
        with contextlib.suppress(ProxyUnreachable):
            state = await self._client.read_state()
            self._held = next((each for each in self._recent if each.version.hash == state.hash), self._held)
            if state.hash == config.version.hash:
                return state.served
            await self._try_delta(config)
        return False

    async def _push(self, delta):
        async with asyncio.timeout(PATIENCE):
            while True:
                with contextlib.suppress(ProxyBusy):  # The plugin waits only a second for its workers.
                    return await self._client.push_delta(delta)

    async def _try_delta(self, config, after=0):
        await asyncio.sleep(after)
        try:
            await self._client.push_delta(self._delta(config))
        except DeltaRefused as refusal:
            if refusal.reason != "base":
                raise
        except (ProxyBusy, ProxyUnreachable):
            pass

    async def _a_moment(self):
        await asyncio.sleep(self._random.choice([0, 0.002, 0.005, 0.02]))

    def _delta(self, config):
        diff = config.contents.diff(self._held.contents)
        self.sent.update((each.section, "upsert") for each in diff.upserts)
        self.sent.update((each.section, "delete") for each in diff.deletes)
        return KongDriver().delta(self._dialect, self._held.version.hash, config.version.hash, diff)
