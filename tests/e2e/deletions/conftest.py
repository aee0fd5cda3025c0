"""A Gateway with enough routes for their loss to count as a mass deletion."""

import asyncio
import json
from dataclasses import dataclass, field

import pytest

from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually
from tests.support.traffic import ELECTION, PATIENCE

RECORD = "5b374a9e.konghq.com-deletions"


@dataclass
class Estate:
    kube: object
    fleet: object
    start_fleetgate: object
    size: int = 24
    replicas: list = field(default_factory=list)

    def routes(self, service="shop", gateway="gw", **meta):
        return [m.httproute(f"r{n}", service, gateway, [f"r{n}.test"], **meta) for n in range(self.size)]

    async def start(self, count, *flags, **options):
        flags = (*self.fleet.flags, *ELECTION, *flags)
        started = await asyncio.gather(*(self.start_fleetgate(*flags, **options) for _ in range(count)))
        self.replicas += started
        return started

    async def kill_replicas(self):
        await asyncio.gather(*(each.kill() for each in self.replicas))

    async def recorded(self, check):
        """Wait until the record, from which a new leader starts, passes the check."""

        async def passes():
            (text,) = ((await self.kube.find("ConfigMap", RECORD)) or {})["data"].values()
            return check(json.loads(text))

        await eventually(passes, PATIENCE)

    async def event(self, reason):
        async def messages():
            return [each["message"] for each in await self.kube.list("Event") if each["reason"] == reason]

        return (await eventually(messages, PATIENCE))[0]

    async def checked(self, gate):
        """The exit code and the words of `status --check`."""
        result = await gate.cli("status", "--check", check=False)
        return result.returncode, " ".join(result.stdout.split())


@pytest.fixture
def estate(kube, fleet, start_fleetgate):
    return Estate(kube, fleet, start_fleetgate)
