"""A real Kong with the plugin and no untrusted Lua, with its ports mapped as Kong's charts map them."""

import json
from dataclasses import replace

import httpx
import pytest

from controlplane.model.dialect import Listen
from tests.support.kong_entities import ROUTERS, Served, backend, rendered
from tests.support.kong_plugin import LiveKong
from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kong import WITHOUT_LUA, Kong

LISTENS = (Listen(8000, "http"), Listen(8080, "http"), Listen(8443, "https"), Listen(9443, "https"))


class ServedByDeltas(Served):
    async def change(self, *entities):
        """As `load`, but by a delta."""
        live, wanted = LiveKong(self.kong), rendered([*entities, *backend("echo", self.echo)], self.dialect)
        live.hash = self._held.hash
        before, after = _by_id(self._held), _by_id(wanted)
        upserts = [each for id_, each in after.items() if before.get(id_) != each]
        reply = await live.post_delta(
            *upserts, deletes=[before[id_] for id_ in before.keys() - after.keys()], hash=wanted.hash
        )
        assert reply.status_code == 200, reply.text
        await live.served()
        self._held = wanted

    async def load(self, *entities):
        self._held = await super().load(*entities)
        return self._held


def _by_id(config):
    sections = json.loads(bytes(config.body))
    del sections["_format_version"]
    return {(name, each["id"]): (name, each) for name, entities in sections.items() for each in entities}


@pytest.fixture(scope="package", params=[pytest.param(router, marks=pytest.mark.kong) for router in ROUTERS])
async def served(request):
    skip_unless_live()
    env = {
        "KONG_PORT_MAPS": "80:8000, 8000:8080, 443:8443",
        "KONG_TRUSTED_IPS": "0.0.0.0/0",
        "KONG_ALLOW_DEBUG_HEADER": "on",
    }
    ports = {"http_ports": [8000, 8080], "https_ports": [8443, 9443], "stream": {"tls": [9444]}}
    async with (
        Kong(request.param, env=env, **ports, **WITHOUT_LUA) as kong,
        Echo() as echo,
        httpx.AsyncClient(timeout=60) as client,
    ):
        opened = await ServedByDeltas.open(kong, echo, client)
        opened.dialect = replace(opened.dialect, listens=LISTENS)
        yield opened
        assert "stack traceback" not in kong.logs
