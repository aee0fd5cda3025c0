"""The beacon on a real Kong, whose LuaJIT ranks some routes differently once it has compiled the ranking."""

import json
import os

import pytest

from controlplane.proxies.kong.render.beacon import beacon_routes
from dataplane_client import beacon
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

EDITS = int(os.environ.get("FLEETGATE_EDITS", 12))
ROUTES = 60


def catch_alls(router):
    """The highest that KIC's matching can make, answering as a beacon that serves would."""
    answer = {"protocols": ["https"], "https_redirect_status_code": beacon.SERVING}
    if router == "expressions":
        return [answer | {"expression": 'http.path ^= "/"', "priority": 2**46 - 2}]
    conditions = {"methods": ["GET"], "headers": {beacon.HEADER: [beacon.HEADER_VALUE]}}
    return [answer | conditions | {"paths": ["~/.*"], "regex_priority": each} for each in (0, 1000, 4090)]


async def test_the_beacon_is_above_catch_all_routes_of_any_priority(served):
    routes = [*catch_alls(served.dialect.router), *beacon_routes(served.dialect, "new")]
    reply = await served.kong.load(json.dumps({"_format_version": "3.0", "routes": routes}))
    assert reply.status_code == 201, reply.text

    async def only_its_digest_is_confirmed():
        assert (await served.request(host="any.test", headers={beacon.HEADER: "1"})).status_code == 308
        assert [await served.ask_beacon(digest) for digest in ("new", "old")] == [308, 426]

    await eventually(only_its_digest_is_confirmed, asserts=True)


@pytest.mark.kong
async def test_edits_in_a_row_are_each_confirmed(kube, fleet, start_kong, start_echo, start_fleetgate):
    kong, echo = await start_kong(flavour="traditional_compatible"), await start_echo("shop")
    await fleet.publish(kong)

    def shop(number, path):
        match = {"path": {"type": "PathPrefix", "value": path}} | ({"method": "GET"} if number % 3 else {})
        rule = {"matches": [match], "backendRefs": [{"name": "shop", "port": 80}]}
        return m.httproute(f"r{number}", hostnames=[f"h{number % 7}.test"], rules=[rule])

    routes = [shop(number, f"/first/{number}") for number in range(ROUTES)]
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("shop", echo), *routes)
    await start_fleetgate(*fleet.flags)
    for edit in range(EDITS):
        number = edit % ROUTES
        await kube.apply(shop(number, f"/edit/{edit}"))
        await kube.wait_for("HTTPRoute", f"r{number}", "Programmed")
        assert (await kong.request(f"/edit/{edit}", host=f"h{number % 7}.test")).status_code == 200, edit
